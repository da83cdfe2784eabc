#!/usr/bin/env bash
# Our own plugin and native API keep every rule: on the simulator, under fault seeds, and live.
source scripts/testing.sh

if [[ ${SANITIZED:-} ]]; then
    simulated=(--abi 12 --brief --own-cases --rule SEQ --rule GRP --rule CLOSE --rule ERR --rule RES-3 --rule THR)
    live=(--abi 12 --brief --rule SEQ --rule CLOSE-2)
    seeds=5
else
    simulated=()
    live=(--abi 4 --abi 12 --brief --jobs 6)
    seeds=150
fi

# passes NAME ARGUMENT...: no failure, no missed SHOULD, no case without a verdict, both transports.
passes() {
    local json=$scratch/$1.json
    shift
    railyard check "$@" --json "$json" >"$json.text" 2>&1 ||
        fail "railyard check $*: $(grep -A 40 -m 1 '^FAIL' "$json.text" || tail "$json.text")"
    expect_json "$json" '.passed > 0 and .failed == 0'
    expect_json "$json" '[.results[].cases[] | select(.missed)] == []'
    expect_json "$json" '[.results[].cases[].reason // "" | select(test("cannot carry|could not start"))] == []'
    expect_json "$json" '[.results[] | select(.status == "pass").transport] | unique == ["rdma", "sendrecv"]'
}

# The live checks mostly wait, so they run beside the simulated ones. They take turns with each
# other, since one could be given the port of a rank that the other has just killed.
for provider in tcp sockets; do
    passes "$provider" --on live --provider "$provider" "${live[@]}"
done &
live_checks=$!
passes simulated "${simulated[@]}"
passes seeds --abi all --brief --case random-calls --seeds "$seeds"
passes survival --abi 12 --brief --case lose-rail-anywhere --case abort-anywhere --case one-error \
    --seeds $((seeds / 5))
passes fatal --abi 12 --brief --case random-calls --fault random,random-fatal --seeds $((seeds / 5 + 4))
passes load --abi 12 --brief --platform tcp --case random-load --case random-native-load \
    --fault random,random-load --seeds $((seeds / 10 + 1))
RAILYARD_WORKERS=4 passes workers --abi 12 --brief --platform tcp --case random-load --case abort-anywhere \
    --fault random --seeds $((seeds / 25 + 1))
wait "$live_checks"

expect_json "$scratch/seeds.json" ".runs >= 2 * $seeds"
[[ ${SANITIZED:-} ]] && exit

for profile in tcp efa; do
    passes "$profile-profile" --provider "$profile" --abi 12 --brief --own-cases --rule ORD --rule GRP --rule LL \
        --rule PROG --rule CLOSE --rule ERR-1 --rule FA --rule SEQ --rule SURV-3 --rule SURV-7 \
        --rule LOAD
done
expect_json "$scratch/simulated.json" \
    '[.results[] | select(.rule == "ORD-1" and .status == "pass").abi] | unique == [range(2; 13)]'
# The only MUSTs that never pass are for optional slots which the plugin leaves empty.
expect_json "$scratch/simulated.json" '[.results[] | select(.level | test("MUST|PROMISE"))] |
    group_by(.rule) | map(select(all(.status != "pass"))[0].rule) - ["REQ-9", "VDEV-1", "SIZE-8"] == []'
