#!/usr/bin/env bash
# The check finds defects that need a setting, a machine or one failed call, without being told.
source scripts/testing.sh
[[ -z ${SANITIZED:-} ]] || skip "a sanitiser would report the planted crashes first"

json=$scratch/check.json

# check STATUS MISDEEDS ARGUMENT...
check() {
    WRAPPER_DOES=$2 expect_status "$1" "$BUILD/bin/railyard" check \
        "$BUILD/test/libnccl-net-wrapper.so" --json "$json" "${@:3}"
}

repeats() {
    expect_status 1 bash -c "$(jq -r '.defects[0].repeat' "$json") --no-shrink"
    expect_output "^  defect +$(jq -r '.defects[0].signature' "$json")"
}

# The words of a setting are learnt from what the plugin compares it with.
check 1 modes --rule SET-1
expect_json "$json" '(.settings | index("WRAPPER_MODE")) and (.defects | length) == 1'
expect_output '^  repeat .*WRAPPER_MODE=broken '
repeats
# A value that is refused is no failure, and one that is named binds.
check 0 modes --case shuffled-groups --brief --vary 'WRAPPER_MODE=plain, nonsense'
check 1 modes --case wide-tags --brief --vary WRAPPER_MODE=plain,narrow
expect_output '^FAIL GRP-3 .*with WRAPPER_MODE=narrow$'
for bad in MODE =1 platform=nowhere MY_TOKEN=hunter2; do
    check 2 '' --case wide-tags --vary "$bad"
done

# A search takes every case through a setting that opens new code.
check 0 only-narrow-modes --rule SET-1 --rule GRP-3 --brief
check 1 only-narrow-modes --rule SET-1 --rule GRP-3 --brief --explore 5s --cpu-time --fail-fast
expect_output '^FAIL SET-1 .*with WRAPPER_MODE=narrow$'
repeats

# It also fails each call that only such a setting makes.
check 1 only-narrow-modes,trusting --rule SET-1 --explore 20s --cpu-time --fail-fast
expect_output '^  repeat .*WRAPPER_MODE=narrow .*--fault fail:call=getinfo:caller=1 '
repeats
check 2 '' --rule SET-1 --cpu-time

# A garbled message excuses all but a crash, which is a note.
check 0 '' --case reused-buffers --brief --fault garble:call=send+write:byte=7:after=9:count=all
expect_json "$json" '.defects == [] and any(.results[]; .rule == "ERR-5" and .status == "pass")'
check 0 first-bug --case garbled-message
expect_json "$json" '[.defects[].rules[]] == ["ERR-5"]'

# A warning that an earlier call survived does not change an error's signature.
check 1 tell-addresses --case listen-alone --no-shrink
signature=$(jq -r '.defects[0].signature' "$json")
check 1 tell-addresses,chatty --case listen-alone --no-shrink
expect_json "$json" ".defects[0].signature == \"$signature\""

# Seeds choose among machines, unless one is named.
check 1 needs-p5 --rule PROP-1 --seeds 40 --fail-fast
expect_output '^  repeat .* --(platform p5en|provider cxi) '
check 0 needs-p5 --rule PROP-1 --seeds 10 --platform p5

# The specimen trusts malloc.
check 1 '' --case starve-each-caller --fail-fast
expect_output '^  struck +call=memory was made to fail on rank ., in [a-z_]+ \([a-z]+.c:[0-9]+'
repeats

# A send's size and leaked objects are looked at in every case.
NCCL_NET_MUTANT=send-size-from-completion check 0 leaks-fabric --case shuffled-groups --brief
expect_json "$json" '[.defects[].rules[]] | sort == ["RES-5", "SIZE-4"]'

# Lines are told apart in a plugin that is not instrumented.
check 0 '' --case listen-alone --coverage "$scratch/lcov"
expect_output '^  wrapper.c: [0-9]+ of [0-9]+, such as'
for line in 'logger = given:1' 'raise(SIGBUS):0'; do
    number=$(grep -nF "${line%:*}" conformance/fixtures/wrapper.c | cut -d: -f1)
    grep -qx "DA:$number,${line##*:}" "$scratch/lcov" || fail "line $number is not ${line##*:}"
done

# A failure is saved as a scenario, which fails on this plugin in both worlds, and on no sound one.
check 1 second-bug --case random-calls --without small --brief --traces "$scratch/traces"
trace=$(echo "$scratch"/traces/crash-second_bug-*.jsonl)
[[ $(jq -sc '[.[] | select(.type == "call").op] - ["register"] | unique' "$trace") == '["connect",'*'"send"]' ]] ||
    fail "the scenario is: $(cat "$trace")"
(($(grep -c '"call"' "$trace") <= 6)) || fail "the scenario is not shrunk: $(cat "$trace")"
expect_status 1 bash -c "$(jq -r '.defects[0].trace' "$json")"
WRAPPER_DOES=second-bug expect_status 1 railyard replay "$trace" --on live --memory host \
    --plugin "$BUILD/test/libnccl-net-wrapper.so"
expect_output 'SIGBUS'
expect_status 0 railyard replay "$trace"
echo edited >"$trace"
check 1 second-bug --case random-calls --without small --brief --no-shrink --traces "$scratch/traces"
[[ $(cat "$trace") == edited ]] || fail "a saved scenario was overwritten"

# A plugin that insists on CUDA starts live without it, whether it opens the runtime or holds one.
if ! ldconfig -p | grep libcuda.so.1 >/dev/null; then
    check 0 needs-cuda --case listen-alone --on live
    expect_output 'a stand-in tells it that there is no GPU'
fi
