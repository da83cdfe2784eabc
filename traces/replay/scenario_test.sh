#!/usr/bin/env bash
# Scenarios play in both worlds, bad ones are refused, and seeds find and shrink a failure.
source scripts/testing.sh

trace=traces/library/scenarios/abort-and-reconnect.jsonl json=$scratch/out.json
for manner in --on=sim --on=live --abi=4 --memory=gpu --seeds=5; do
    expect_status 0 railyard replay $trace "${manner%=*}" "${manner#*=}" --json "$json"
    expect_json "$json" '.bytes == 40100 or .bytes == 4040100'
done
[[ -z ${SANITIZED:-} ]] || exit 0

# edited STATUS SED-SCRIPT MESSAGE ARGUMENT...
edited() {
    sed "$2" $trace >"$scratch/edited"
    expect_status "$1" railyard replay "$scratch/edited" "${@:4}"
    expect_output "$3"
}
edited 2 '/"id":4,"op":"connect"/d' 'edited:9: a register on a connection that is not connected'
edited 2 's/"abort","connection":0/"connect","connection":0/' 'a connect on a connection that is connected'
edited 2 's/"offset":4096/"offset":40960/' 'ends beyond the 65536 bytes'
edited 2 's/"bytes":100,"region":5/"bytes":100,"region":2/' 'region 2 is not registered'
edited 2 's/"bytes":65536/&,"memory":"disk"/' 'host or gpu'
edited 2 's/"op":"abort","connection":0/"op":"fault","text":"nonsense"/' 'edited:8: .*nonsense'
edited 2 '/"rank":1,"id":[4-7]/d' 'the other end of it has none'
edited 2 '' 'need the simulator' --seeds 2 --on live
# An abort excuses errors on its own connection only.
edited 1 's/"op":"deregister".*5/"op":"fault","text":"error:count=all"/' 'gave nccl|hung' \
    --plugin "$BUILD/test/libnccl-net-mutant.so"

mutant=(--plugin "$BUILD/test/libnccl-net-mutant.so")
export NCCL_NET_MUTANT=refused-hello-dropped
expect_status 0 railyard replay $trace "${mutant[@]}"
expect_status 1 railyard replay $trace "${mutant[@]}" --seeds 100 --shrunk "$scratch/shrunk"
expect_output '^Seed [0-9]+ fails. It needs (eagain|small-queue)[^,]*, and [2-6] of 16 calls'
expect_status 1 bash -c "PATH=$BUILD/bin:\$PATH; $(sed -n 's/^  repeat *//p' "$scratch/output")"
NCCL_NET_MUTANT='' expect_status 0 railyard replay "$scratch/shrunk" "${mutant[@]}" --seeds 5
