#!/usr/bin/env bash
# A check's verdict never misleads, and its defects can be told apart and waived one by one.
source scripts/testing.sh
[[ -z ${SANITIZED:-} ]] || skip "a sanitiser would report the planted crashes first"

wrapper=$BUILD/test/libnccl-net-wrapper.so
json=$scratch/check.json xml=$scratch/check.xml html=$scratch/check.html

# check STATUS MISDEEDS ARGUMENT...
check() {
    WRAPPER_DOES=$2 expect_status "$1" "$BUILD/bin/railyard" check "${plugin:-$wrapper}" --brief \
        --json "$json" --junit "$xml" --html "$html" "${@:3}"
}

no_verdict() {
    expect_output "$1"
    expect_json "$json" '.verdict == "no verdict"'
    grep -q '<error message="no verdict' "$xml" || fail "JUnit hides that there is no verdict"
    grep -q 'no verdict' "$html" || fail "the page hides that there is no verdict"
}

check 0 '' --rule PROP-1 --case every-field
expect_json "$json" '.verdict == "passed" and .defects == []'
! grep -q '<testsuites [^>]*skipped=' "$xml" || fail "Jenkins allows no skipped= on testsuites"
check 2 socket --case every-field --case listen-alone
no_verdict 'no verdict: the simulator cannot carry this code: it calls socket'
check 2 kill-simulator --case listen-alone
no_verdict 'no verdict: the simulator was ended by signal 9'
for world in sim live; do
    plugin=$BUILD/test/libnccl-net-unloadable.so check 2 '' --on "$world"
    no_verdict 'cannot load .*undefined symbol: renamed_away'
done

plugin=$BUILD/test/libnccl-net-sanitized.so
check 2 '' --case listen-alone
no_verdict 'LD_PRELOAD=.*libasan'
LD_PRELOAD=$(cc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 \
    check 1 tell-addresses --case listen-alone --no-shrink
expect_output '^  observed .* AddressSanitizer: heap-use-after-free .*wrapper.c:[0-9]+'
expect_output '^  repeat .*LD_PRELOAD='
plugin=

# A rule that binds nobody excuses neither a crash nor a call that never returns.
check 1 crash-in-second-init --rule VER-6
expect_json "$json" '[.defects[] | [.rules, .where]] | tostring | test("^..\\[\"VER-6\"\\],\"first_bug \\(wrapper.c:[0-9]+")'
expect_output '^  repeat +WRAPPER_DOES=crash-in-second-init '
check 1 hang-in-second-init --rule VER-6 --no-shrink
expect_output "in the plugin's init, which does not return"
NCCL_NET_MUTANT=accept-blocks check 1 '' --case to-itself --case listen-alone --no-shrink \
    --fault error:count=all
expect_output "in the plugin's accept, which does not return"

# A rule alone gets the verdict that a whole check gives it.
check 0 one-size-wrong --rule SIZE-2 --own-cases
check 1 one-size-wrong --rule SIZE-2 --no-shrink --fail-fast
expect_json "$json" '[.results[] | [.rule, .status]] == [["SIZE-2", "fail"]]'

# So does a copy of our plugin.
cp "$BUILD/lib/libnccl-net-railyard.so" "$scratch/copy.so"
for plugin in "$BUILD/lib/libnccl-net-railyard.so" "$scratch/copy.so"; do
    check 0 '' --case other-transport --abi 12
    expect_json "$json" '[.results[] | [.transport, .status]] == [["rdma", "pass"], ["sendrecv", "pass"]]'
done
plugin=

# Addresses and the heap's leftovers depend on the seed alone.
told() {
    check 1 tell-addresses --case listen-alone "$@"
    jq -r '.defects[0].observed' "$json"
}
first=$(told --no-shrink)
[[ $(ONE_MORE=variable told --case every-field --jobs 2) == "$first" ]] || fail "a seed has two outcomes"
[[ $(ONE=more AND=another told --no-shrink) == "$first" ]] || fail "the environment moves the heap"
[[ $(told --no-shrink 7</dev/null 8</dev/null) == "$first" ]] || fail "open files change a run"
[[ $(told --seed 2) != "$first" ]] || fail "every seed has the same addresses"

# What passed before may not be skipped.
check 0 '' --case flush-each --case every-field
cp "$json" "$scratch/earlier.json"
check 0 no-gpu --case flush-each --case every-field
check 0 '' --case flush-each --against "$scratch/earlier.json"
check 1 no-gpu --case flush-each --case every-field --against "$scratch/earlier.json"
expect_output '^  observed +it is skipped: the plugin does not advertise GPU memory'
check 2 '' --case flush-each --against README.md
check 2 '' --case flush-each --on live --against "$scratch/earlier.json"

# One defect hides no other: random traffic is steered around it.
signatures() { jq -r '[.defects[].signature | sub("-[0-9a-f]+$"; "")] | sort | join(" ")' "$json"; }
check 1 first-bug,second-bug --rule SEQ-1 --no-shrink
[[ $(signatures) == 'crash-first_bug crash-second_bug' ]] || fail "the defects are: $(signatures)"
while read -r signature repeat; do
    expect_status 1 bash -c "$repeat --no-shrink"
    expect_output "^  defect +$signature"
done < <(jq -r '.defects[] | "\(.signature) \(.repeat)"' "$json")
# And a sweep goes on after a round that fails.
check 1 second-bug --case each-fault --no-shrink
expect_json "$json" '.results[0].cases[0].failures == 3 and (.defects | length) == 1'

# A waiver by signature accepts one defect, under any seed, and no other.
waivers=$scratch/waivers
printf 'railyard-waivers 1\r\n# ours\r\nPROP-2 an old one\r\n' >"$waivers"
check 0 first-bug --rule SEQ-1 --write-waivers "$waivers"
[[ $(cut -c 1-35 "$waivers") == $'railyard-waivers 2\n# ours\nPROP-2 an old one\n*        signature=crash-first_bug-' ]] ||
    fail "the waivers are: $(cat "$waivers")"
check 0 first-bug --rule SEQ-1 --seeds 5 --waive "$waivers"
expect_json "$json" '[.defects[].status] == ["waived"]'
check 1 second-bug --rule SEQ-1 --seeds 8 --waive "$waivers" --no-shrink
check 0 second-bug --rule SEQ-1 --seeds 8 --waive "$waivers" --write-waivers "$waivers"
expect_output '^Added 1 waiver '
echo 'PROP-1 other' >"$scratch/other"
check 2 '' --rule SEQ-1 --waive "$waivers" --write-waivers "$scratch/other"
