#!/usr/bin/env bash
# railyard abi: our plugin against its committed baseline, then a plugin with planted shim faults.
source scripts/testing.sh

specimen=$BUILD/test/libnccl-net-mutant.so later=$BUILD/test/libnccl-net-later.so
saved=$scratch/saved.json json=$scratch/out.json

if [[ ${SANITIZED:-} ]]; then
    expect_status 0 railyard abi --abi 4 --abi 12 --against conformance/abi/railyard.json
    exit 0
fi
expect_status 0 railyard abi "$BUILD/lib/libnccl-net-railyard.so" --json "$json" \
    --against conformance/abi/railyard.json
expect_json "$json" '.findings == [] and .changes == [] and (.versions | length) == 11'

expect_status 0 railyard abi "$specimen" --save "$saved" --json "$json"
expect_output '^  handle bytes written +64 +88 \.+$'
expect_json "$json" '.findings == [] and .versions["8"]["regMr past 2^32"] == "ok"'

# flagged MUTANT ROW: without a baseline the row is flagged, and with one it has changed.
flagged() {
    NCCL_NET_MUTANT=$1 expect_status 1 railyard abi "$specimen" --against "$saved" --fail-fast --json "$json"
    expect_json "$json" "any(.findings[]; .row == \"$2\") and any(.changes[]; .row == \"$2\")"
}
flagged v4-handle-too-long 'handle bytes written'
expect_output '^    \+ broken: 88 of 64 allowed$'
flagged v4-writes-v6-properties getProperties
flagged v8-length-through-int 'regMr past 2^31'
flagged v8-length-through-unsigned 'regMr past 2^32'
flagged latency-unwritten latency
flagged accept-blocks 'accept with no peer'
flagged v8-speed-in-gigabits speed
expect_output '^! speed: 100000 in v4; 100 in v8; 100000 in v12$'
expect_json "$json" '[.changes[].abi] | unique == [8]'
NCCL_NET_MUTANT=v8-speed-in-gigabits expect_status 1 railyard abi "$specimen"

# A change to all versions alike is no finding, but it is a change.
NCCL_NET_MUTANT=no-host-memory expect_status 1 railyard abi "$specimen" --against "$saved" \
    --save "$scratch/unwritten.json" --json "$json"
expect_json "$json" '.findings == [] and ([.changes[].abi] | unique) == [4, 8, 12]'
[[ ! -e $scratch/unwritten.json ]] || fail "a failed comparison saved a baseline"

# Another host: other names, devices and memory.
expect_status 0 railyard abi "$specimen" --on live --abi 8 --against "$saved"
expect_output 'saved in another world'

# The baseline's own platform is used, whatever the built-in one of that name has become.
jq '.platform.file |= map(sub("^nic_gbps = .*"; "nic_gbps = 50"))' "$saved" >"$scratch/slower"
expect_status 1 railyard abi "$specimen" --abi 8 --platform p5 --against "$scratch/slower"
expect_output '^    \+ 50000$'

# Junk is flagged, and not saved.
wrapper=$BUILD/test/libnccl-net-wrapper.so
WRAPPER_DOES=junk-port expect_status 0 railyard abi "$wrapper" --save "$scratch/junk"
expect_output '^! port: unstable: '
expect_json "$scratch/junk" '.abi["8"] | has("port") and .port == null'
WRAPPER_DOES=junk-port expect_status 0 railyard abi "$wrapper" --against "$scratch/junk" --seed 7

# A plugin that loses GPU memory at every version has changed.
WRAPPER_DOES=no-gpu expect_status 1 railyard abi "$wrapper" --against "$scratch/junk" \
    --junit "$scratch/abi.xml" --html "$scratch/abi.html"
[[ $(sed -n 4p "$scratch/output") == '  v8 changed in getProperties, ptrSupport' ]] || fail "no cause first"
expect_output '^The plugin.s variables were: WRAPPER_DOES=junk-port$'
grep -q '<testsuite tests="2" failures="1"' "$scratch/abi.xml" || fail "wrong JUnit totals"
grep -q 'GPU memory</th><td class="fail">no<' "$scratch/abi.html" || fail "no changed cell in the page"

# A bisect has to skip a commit that does not load.
for world in sim live; do
    expect_status 2 railyard abi "$BUILD/test/libnccl-net-unloadable.so" --on "$world" --against "$saved" \
        --junit "$scratch/abi.xml"
    expect_output 'undefined symbol: renamed_away'
    grep -q 'no verdict' "$scratch/abi.xml" || fail "the earlier report still stands"
done

# Some of the generated slips, each with the cause that has to lead. scripts/soak tries them all.
slips=$BUILD/test/libnccl-net-slips.so
export SLIP_CORE=$specimen
while read -r slip cause; do
    SLIP=$slip expect_status 1 railyard abi "$slips" --abi "${slip%%:*}" --fail-fast --against "$saved"
    [[ $(sed -n 4p "$scratch/output") == "  ${slip%%:*} changed in $cause" ]] ||
        fail "$slip: $(head "$scratch/output")"
done <<'END'
v8:listen:dev:dropped listen, dev
v8:connect:dev:dropped connect, dev
v8:irecv:sizes:read-as-size_t irecv, sizes
v8:irecv:sizes:narrowed-to-24-bits irecv, sizes
v8:isend:size:narrowed-to-24-bits isend, size
v8:iflush:call:dropped iflush
v8:iflush:data:from-element-0 iflush, n or an array
v8:regMr:result:dropped regMr, its result
v8:closeListen:call:dropped closeListen, listenComm
v12:isend:size:narrowed-to-unsigned isend, size
END

expect_status 1 railyard abi "$later" --against "$saved"
expect_output '^v19 unchecked'
expect_output '^  v4 removed$'
{ printf '\xef\xbb\xbf' && jq 'del(.abi["4"], .abi["12"])' "$saved" | sed 's/$/\r/'; } >"$scratch/v8"
expect_status 0 railyard abi "$later" --against "$scratch/v8" --json "$json"
expect_json "$json" '.unchecked == [19] and .changes == [{abi: 12, kind: "added"}, {abi: 19, kind: "added"}]'

# refused FILTER MESSAGE: the baseline, so edited, is bad input.
refused() {
    jq -r "$1" "$saved" >"$scratch/bad"
    expect_status 2 railyard abi "$specimen" --against "$scratch/bad"
    expect_output "$2"
}
refused 'tojson | .[:100]' 'bad:[0-9]+: no ABI baseline'
refused '.abi' 'no ABI baseline'
refused '.version = 3' 'only versions 1 to 2'
refused '.platform.file = ["nics = none"]' 'platform is damaged'
refused '.abi = {}' 'must hold 1 to'
refused '.abi["8"] = {}' 'v8 has no rows'
refused '.abi.v8 = null' 'must be version numbers'
refused '.abi["8"].speed = 1' 'not a string'
expect_status 2 railyard abi "$specimen" --against "$scratch/absent"
expect_status 2 railyard abi "$specimen" --save "$scratch/absent/baseline"
expect_status 2 railyard abi "$saved"
