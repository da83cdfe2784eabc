#!/usr/bin/env bash
source scripts/testing.sh

export NCCL_SOCKET_IFNAME=lo LD_LIBRARY_PATH=$BUILD/lib
export NCCL_NET_PLUGIN=$BUILD/lib/libnccl-net-railyard.so
job=$BUILD/test/traces/record/ring-job
wrapper=$BUILD/lib/railyard/record/libnccl-net-railyard-record.so
trace=$scratch/job.trace

shown() {
    railyard show "$trace" --json "$scratch/show.json" >"$scratch/output" 2>&1 &&
        jq -e "$1" "$scratch/show.json" >/dev/null
}
expect_shown() { shown "$1" || fail "'$1' is not true of: $(cat "$scratch/output")"; }
expect_lines() { jq -s . "$trace" >"$scratch/lines.json" && expect_json "$scratch/lines.json" "$1"; }

profilers=(1 2 3 4 5) abis=(2 3 4 5 6 7 8 9 10 11 12)
[[ -z ${SANITIZED:-} ]] || profilers=(5) abis=(12)

for version in "${profilers[@]}"; do
    old=()
    ((version > 1)) || old=(--old-nccl)
    expect_status 0 railyard record "${old[@]}" -o "$trace" -- "$job" "$version" 3 10
    [[ ! -e $trace.parts ]] || fail "the parts of a whole recording were left"
    expect_shown '.ranks == 3 and .operations == {all_reduce: 10} and .stalled_ranks == []
        and .operation_bytes.all_reduce == 40000 and .calls == {send: 30, recv: 30}'
    expect_lines 'all(.[] | select(.type == "collective");
            .algorithm == "ring" and .protocol == "simple" and .state == null)
        and all(.[] | select(.type == "connection" and .op == "send"); .peer == (.rank + 1) % 3)
        and ([.[] | select(.type == "connection") | .link] | sort) == [0, 0, 1, 1, 2, 2]
        and [.[] | select(.type == "call" and .rank == 1 and .op == "send") | .seq] == [range(10)]
        and any(.[]; .after | length == 2)'
done
expect_status 0 railyard replay "$trace" --json "$scratch/replay.json"
expect_json "$scratch/replay.json" '.messages == 30'
expect_status 0 railyard show "$trace" --timeline "$scratch/timeline.json"
expect_json "$scratch/timeline.json" '[.traceEvents[] | select(.name == "thread_name") | [.pid, .args.name]]
    | unique == [range(1; 4) | [., "collectives"], [., "rail 0"]]'

# A job that hangs can be read while it does, and after SIGKILL has ended it and the recorder.
rm "$trace"
# shellcheck disable=SC2016
"$BUILD/bin/railyard" record -o "$trace" -- sh -c 'echo $$ >"$0"; exec "$@"' "$scratch/pid" "$job" 5 3 4 1 &
recorder=$!
stuck='.stalled_ranks == [1] and .waits[0].seq == 3 and .waits[0].entered == [0, 2]'
eventually shown "$stuck"
kill -KILL "$recorder" "$(cat "$scratch/pid")"
expect_status 137 wait "$recorder"
expect_shown "$stuck"
expect_output "rank 1 on $(uname -n)"
cp -r "$trace.parts" "$scratch/parts"
expect_status 0 railyard import "$scratch/parts" -o "$trace"

# Tasks that each run `railyard record` make one trace, without the parts of the job before.
railyard generate all_reduce --ranks 2 --bytes 64K -o "$scratch/traffic" >/dev/null
tasks=()
for rank in 0 1; do
    RAILYARD_RANK=$rank RAILYARD_RANKS=2 RAILYARD_RENDEZVOUS=$scratch \
        railyard record -o "$trace" -- "$BUILD/examples/halo" >"$scratch/task$rank" 2>&1 &
    tasks+=($!)
done
for rank in 0 1; do wait "${tasks[rank]}" || fail "task $rank: $(cat "$scratch/task$rank")"; done
expect_shown '.ranks == 2 and .calls.send > 0 and .calls.send == .calls.recv and .stalled_ranks == []'
sent=$(jq .calls.send "$scratch/show.json")
expect_status 0 railyard replay "$trace" --json "$scratch/replay.json"
expect_json "$scratch/replay.json" ".messages == $sent"

expect_status 0 railyard record -o "$trace" -- "$BUILD/bin/railyard" run --ranks 2 -- \
    "$BUILD/test/traces/record/native-job"
expect_lines '[.[] | select(.rank == 0 and .type != "rank" and .type != "done") | .op // .state // .type]
        == ["recv", "cancelled", "group_start", "send", "recv", "group_end", "barrier"]
    and any(.[]; .type == "done" and .rank == 0 and .peer == 1 and .tag == 7 and .bytes == 8)
    and any(.[]; .type == "done" and .rank == 0 and .state == "cancelled")
    and any(.[]; .op == "barrier" and (.after | length) >= 2)'
expect_status 0 railyard replay "$trace"

for abi in "${abis[@]}"; do
    expect_status 0 railyard record -o "$trace" -- "$BUILD/bin/railyard" replay "$scratch/traffic" \
        --on live --plugin "$wrapper" --abi "$abi" --json "$scratch/replay.json"
    expect_shown ".ranks == 2 and .calls.send == $(jq .messages "$scratch/replay.json")"
    expect_lines '([.[] | select(.type == "call")] | length) == ([.[] | select(.type == "done")] | length)
        and all(.[] | select(.type == "connection"); .peer == 1 - .rank)'
done

# A process that reaches the limit runs on, and its trace accuses nobody.
RAILYARD_RECORD_LIMIT=1 expect_status 0 railyard record -o "$trace" -- "$job" 5 2 700
expect_output 'goes on unrecorded'
expect_shown '.operations.all_reduce < 700 and .stalled_ranks == []'

# The wrapper has no version that the real plugin lacks.
expect_status 1 railyard record -o "$trace" --plugin "$BUILD/lib/librailyard.so" -- \
    "$BUILD/bin/railyard" replay "$scratch/traffic" --on live --plugin "$wrapper"
expect_output 'ncclNetPlugin'

expect_status 1 railyard record -o "$scratch/none" -- true
expect_output 'nothing was recorded'
expect_status 2 railyard record -o "$scratch/none" -- "$scratch/no-such-program"
expect_status 2 railyard record -o "$scratch/none" --plugin "$scratch/no-such.so" -- true
[[ -z $(find "$scratch" -name 'none*') ]] || fail "a failed recording left files"
