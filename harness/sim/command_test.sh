#!/usr/bin/env bash
# Our plugin in the simulated world, through the command.
source scripts/testing.sh

trace=$scratch/ring.trace
railyard generate all_reduce --ranks 4 --ranks-per-node 1 --bytes 1MiB --channels 2 -o "$trace" >/dev/null

digest() {
    "$1/bin/railyard" replay "$trace" --json - "${@:2}" 2>"$scratch/table" | jq -er .digest
}

for platform in p3dn p4d p4de p5 p5en p6 tcp loopback; do
    expect_status 0 railyard replay "$trace" --platform "$platform"
done

# The seed decides the run, and the environment's provider has no say.
options=(--fault random --memory gpu)
first=$(digest "$BUILD" "${options[@]}" --seed 7)
again=$(FI_PROVIDER=sockets digest "$BUILD" "${options[@]}" --seed 7)
other=$(digest "$BUILD" "${options[@]}" --seed 8)
[[ $first == "$again" ]] || fail "one seed gave the digests $first and $again"
[[ $first != "$other" ]] || fail "two seeds gave the digest $first"
if [[ ${SANITIZED:-} && -x $BUILD/../bin/railyard ]]; then
    optimised=$(digest "$BUILD/.." "${options[@]}" --seed 7)
    [[ $first == "$optimised" ]] || fail "sanitised gives $first, and optimised $optimised"
elif [[ ${SANITIZED:-} ]]; then
    echo "skip: no optimised build above $BUILD to compare digests with"
fi

# Hosts that run ahead see every event at the time that it has when a fault keeps them in order.
railyard generate all_reduce --algorithm ring --ranks 32 --ranks-per-node 1 --bytes 32KiB --channels 1 \
    -o "$scratch/wide" >/dev/null
expect_status 0 railyard replay "$scratch/wide" --json "$scratch/ahead.json"
expect_json "$scratch/ahead.json" '.lookahead_us > .time_us / 2'
expect_status 0 railyard replay "$scratch/wide" --fault delay:after=999999999 --json "$scratch/held.json"
expect_json "$scratch/held.json" ".lookahead_us == 0 and .digest == $(jq .digest "$scratch/ahead.json")"

# A user's platform shapes the run.
printf 'version = 1\nbase = p5\nlatency_us = 1000\n' >"$scratch/far.platform"
expect_status 0 railyard replay "$trace" --platform "$scratch/far.platform" --json "$scratch/far.json"
expect_json "$scratch/far.json" '.time_us > 6000'
echo 'nics = many' >>"$scratch/far.platform"
expect_status 2 railyard replay "$trace" --platform "$scratch/far.platform"
expect_output "far.platform:4: nics is 'many'"

# Every rank of the ring ends up waiting, and the report leads to the one that stopped.
expect_status 1 railyard replay "$trace" --fault stall:rank=2:after=100:for=100s --timeout 1s
expect_output 'waits for rank 2'
expect_output 'first fault or error.* rank 2: stall'
expect_output 'last fabric events between it and rank 2'
expect_output '^ +[0-9]{3}\.[0-9]+ us  rank 2: ' # from when it stopped, not the keep-alives since
grep -A1 'rank 2, on host 2' "$scratch/output" | grep -q 'is stalled' || fail "rank 2 is not shown"
