#!/usr/bin/env bash
# What each kind of input gives, across its program's releases.
source scripts/testing.sh
source traces/import/testing.bash
source traces/diagnose/testing.bash

comms='[.[] | select(.type == "comm") | .members // [range(.size)]]'
hosts='[.[] | select(.type == "rank") | .host]'
collectives='[.[] | select(.type == "collective")]'

table 40 a a b b | sed -E '/Rank  [13]/{s/Group  0/Group  1/; s/device  0/device  1/}' >"$input"
imports "$input"
holds "$comms == [[0, 2], [1, 3]] and ($collectives | length == 6 and all(.iterations == 30))"

table 40 a b | sed -E '/Rank  1/{s/Rank  1/Rank 15/; s/device  0/device  3/; s/^/...\n/}; s/ 40.00 40.00/ 40.00 75.00/g' >"$input"
imports "$input"
holds "$hosts | length == 16 and unique == [\"a\", \"b\", \"node1\", \"node2\"] and .[3] == \"a\" and .[12] == \"b\""
imports "$input" --ranks-per-node 8
holds "$hosts | unique == [\"a\", \"b\"]"

{ table 40 a b && table 10 a c; } >"$input"
imports "$input"
holds "$comms == [[0, 1], [0, 2]] and $hosts == [\"a\", \"b\", \"c\"]"

jq -n '{args: ["/x/broadcast_perf"], env: ["NCCL_ALGO=Ring", "AWS_SECRET=x"], nccl_version: 22809,
    config: {maximum_bytes: 8, step_factor: 2, devices: [range(2) | {rank: ., group: 0, pid: 7, hostname: "h\(.)", device: 0}]},
    results: [{size: 8, count: 2, type: "float", redop: "none", root: "     1", out_of_place: {time: 31.5, nwrong: 0},
        in_place: {time: 30, nwrong: 3}}], out_of_bounds: {count: 1, okay: false}}' >"$input"
imports "$input"
holds "($collectives | map([.op, .root, .duration_ns])) == [[\"broadcast\", 1, 31500]] and $hosts == [\"h0\", \"h1\"]
    and map(select(.name == \"setting\").value) == [\"NCCL_ALGO=Ring\"] and any(.nccl_version == 22809)"
finds 'wrong-values - -'

# Rank 2 has no part in the first split, so only the count tells which split is its first.
splits() { informs "$1" "ncclCommSplit comm 0xb$3 rank $2 nranks 2 cudaDev $(($1 % 2)) parent 0xa0 childCount $3 color 0 - Init COMPLETE"; }
{
    starts 4; splits 0 0 1; splits 1 1 1; splits 1 0 2; splits 2 1 2
    issues 0 0 AllGather 1024
    informs 0 'AllGather: 4096 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..3}'
    issues 0 1 PutSignal 1024
} >"$input"
imports "$input"
holds "${comms}[1:] == [[0, 1], [1, 2]] and ($collectives | map([.bytes, .algorithm, .protocol, .channels])) == [[16384, \"ring\", \"ll\", 4]]"
reports '.notes | test("PutSignal")'

# Inspector numbers each kind apart, gives an all-gather's share, and has dropped one of rank 0's.
jq -nc '[0, "AllReduce", 0, 1], [0, "AllReduce", 1, 3], [1, "AllReduce", 0, 901], [1, "AllGather", 0, 902], [1, "AllReduce", 1, 903] |
    {header: {id: "0x3f", rank: .[0], n_ranks: 2}, metadata: {inspector_output_format_version: "v4.0", dump_timestamp_us: .[3],
    hostname: "h\(.[0])", pid: 4}, coll_perf: {coll: .[1], coll_sn: .[2], coll_msg_size_bytes: 64, coll_exec_time_us: 60}}' >"$input"
imports "$input"
holds "($collectives | map([.rank, .seq, .bytes])) == [[0, 0, 64], [0, 2, 64], [1, 0, 64], [1, 1, 128], [1, 2, 64]]
    and ($collectives | all(.duration_ns == 60000))"
finds ''

for layout in '.' '.input_types = .inputs.types | .inputs |= .values | .outputs |= .values'; do
    jq -n "{schema: \"1.1.1-chakra.0.0.4\", nodes: [{id: 9, name: \"record_param_comms\",
        inputs: {values: [[5, 6, 0, 16, 2, \"cuda:0\"], [14, false], [\"3\", \"tp\"], 1, \"_allgather_base\", [], [], 2, 4, 2], types: [\"Tensor(c10::BFloat16)\"]},
        outputs: {values: [[7, 8, 0, 32, 2, \"cuda:0\"]]}} | $layout]}" >"$input"
    imports "$input"
    holds "$comms == [[2, 6]] and ($collectives | map([.rank, .op, .bytes, .datatype])) == [[6, \"all_gather\", 64, \"bfloat16\"]]"
done

# In an old profile, a kernel's external id is its launch's, and here another call's too.
jq -n 'def event(cat; name; ts; args): {ph: "X", cat: cat, name: name, ts: ts, dur: 40, args: args};
    {distributedInfo: {rank: 5, world_size: 16}, traceEvents: [
    event("cpu_op"; "c10d::_allgather_base_"; 10; {"Input Dims": [[64], [16]]}),
    event("user_annotation"; "nccl:_all_gather_base"; 11; {"External id": 3, "Input Dims": [[16]], "Input type": ["float"]}),
    event("cuda_runtime"; "cudaLaunchKernel"; 12; {correlation: 4}),
    event("user_annotation"; "nccl:all_reduce"; 100; {"External id": 4, "Input Dims": [[2]], "Input type": ["float"]}),
    (event("kernel"; "ncclKernel_AllGather_RING_LL"; 200; {"External id": 4, correlation: 4}) | .dur = 120)]}' >"$input"
imports "$input"
holds "${comms}[0] == [4, 5, 6, 7] and ($collectives | map([.bytes, .start_ns, .duration_ns])) == [[256, 200000, 120000], [8, null, null]]"

# Tables that name no operation, from runs with -c 0.
unchecked() { heading x "${@:2}" | tail -n +2 && echo "1048576 $1 -1 100.0 10.49 10.49 N/A 100.0 10.49 10.49 N/A"; }
unchecked '262144 float sum' a b c >"$input"
imports "$input"
holds "$collectives | all(.op == \"send_recv\")"
unchecked '131072 float none' a b >"$input"
expect_status 2 railyard import "$input" -o "$scratch/refused"
expect_output 'all_gather or of all_to_all: give --operation'
