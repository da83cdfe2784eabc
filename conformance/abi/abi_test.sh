#!/usr/bin/env bash
# railyard abi: our plugin against its committed baseline, then a plugin with planted shim faults.
source scripts/testing.sh

specimen=$BUILD/test/libnccl-net-mutant.so later=$BUILD/test/libnccl-net-later.so
saved=$scratch/saved.json json=$scratch/out.json

expect_status 0 railyard abi "$BUILD/lib/libnccl-net-railyard.so" --json "$json" \
    --against conformance/abi/railyard.json
expect_json "$json" '.findings == [] and .changes == [] and (.versions | length) == 11'
[[ -z ${SANITIZED:-} ]] || exit 0

expect_status 0 railyard abi "$specimen" --save "$saved" --json "$json"
expect_output '^  handle bytes written +64 +88 \.+$'
expect_json "$json" '.findings == [] and .versions["8"]["regMr past 2^32"] == "ok"'

# flagged MUTANT ROW: without a baseline the row is flagged, and with one it has changed.
flagged() {
    NCCL_NET_MUTANT=$1 expect_status 1 railyard abi "$specimen" --against "$saved" --json "$json"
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
expect_json "$json" '[.changes[].abi] == [8]'
NCCL_NET_MUTANT=v8-speed-in-gigabits expect_status 1 railyard abi "$specimen"

# A change to all versions alike is no finding, but it is a change.
NCCL_NET_MUTANT=no-host-memory expect_status 1 railyard abi "$specimen" --against "$saved" \
    --save "$scratch/unwritten.json" --json "$json"
expect_json "$json" '.findings == [] and (.changes | length) == 3'
[[ ! -e $scratch/unwritten.json ]] || fail "a failed comparison saved a baseline"

# Another host: other names, devices and memory.
expect_status 0 railyard abi "$specimen" --on live --against "$saved"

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
refused '.version = 2' 'only version 1'
refused '.abi = {}' 'must hold 1 to'
refused '.abi["8"] = {}' 'v8 has no rows'
refused '.abi.v8 = null' 'must be version numbers'
refused '.abi["8"].speed = 1' 'not a string'
expect_status 2 railyard abi "$specimen" --against "$scratch/absent"
expect_status 2 railyard abi "$specimen" --save "$scratch/absent/baseline"
expect_status 2 railyard abi "$saved"
