#!/usr/bin/env bash
# shellcheck disable=SC2016
source scripts/testing.sh

# platform NAME LINE...
platform() { printf '%s\n' 'version = 2' "${@:2}" >"$scratch/$1"; }
predict() { expect_status 0 railyard predict "$@" --json "$scratch/out"; }
time_of() { predict "$@" && jq '.operations[-1].time_us' "$scratch/out"; }

railyard generate all_reduce --algorithm auto --ranks 16 --ranks-per-node 8 --bytes 1K --max-bytes 1G \
    -o "$scratch/sweep" >/dev/null

railyard generate all_reduce --algorithm auto --ranks 16 --ranks-per-node 8 --bytes 256M -o "$scratch/large" >/dev/null

# Twice the bytes never take much over twice the time, wherever NCCL changes its mind.
predict "$scratch/sweep" --platform p5 --plot "$scratch/plot.svg"
expect_json "$scratch/out" '[.operations[].time_us] as $t | all(range(1; $t | length); $t[.] < 2.1 * $t[. - 1])'
expect_json "$scratch/out" '.operations[0].limit == "latency" and .operations[-1].algorithm == "nvls_tree"'
expect_json "$scratch/out" 'all(.operations[]; .low_us < .time_us and .time_us < .high_us) and (has("median_error") | not)'
(($(grep -c '</title></circle>' "$scratch/plot.svg") == 21)) || fail "the plot lacks points"

# The limit is what it pays most to speed up.
while read -r limit figure; do
    platform tight 'base = p5' 'nccl_nic_gbps = 100' "$figure"
    predict "$scratch/large" --platform "$scratch/tight"
    expect_json "$scratch/out" ".operations[0].limit == \"$limit\""
done <<'FIGURES'
nvlink intra_gbps = 2000
kernel kernel_copy_gbps = 80
nic nic_gbps = 40
proxy proxy_us = 30
latency latency_us = 1000
FIGURES

# A ring of n ranks moves 2(n-1)/n times its bytes through each node's NICs: 400 Gbit/s on p4d, of
# which its rendezvous waste a little.
predict "$scratch/sweep" --platform p4d --nodes 4
expect_json "$scratch/out" '.ranks == 32 and (.operations[-1] | .limit == "nic" and
    (.time_us / (2 * 31 / 32 * .bytes * 8 / 400e3) | . > 1 and . < 1.1))'
healthy=$(jq '.operations[-1].time_us' "$scratch/out")
predict "$scratch/sweep" --platform p4d --nodes 4 --fault slow-rail:rank=9:factor=3
expect_json "$scratch/out" "(.operations[-1].time_us / $healthy / 3 - 1 | fabs) < 0.1"
expect_status 2 railyard predict "$scratch/sweep" --platform p4d --fault rail-down:rank=9
expect_output 'no way between'
railyard generate all_gather --ranks 2 --bytes 64 --max-bytes 64M --factor 1024 -o "$scratch/pair" >/dev/null
expect_status 2 railyard predict "$scratch/pair" --platform p5en --fault rail-down:rank=0:rail=0 --fault rail-down:rank=1:rail=1
expect_output 'no way between'
small=$(predict "$scratch/pair" --platform p5en && jq '.operations[0].time_us' "$scratch/out")
for rail in 0 1; do
    predict "$scratch/pair" --platform p5en --fault rail-down:rail=$rail
    expect_json "$scratch/out" "(.operations[0].time_us / $small - 1 | fabs) < 0.02"
done
expect_status 2 railyard predict "$scratch/sweep" --platform p4d --fault reorder
expect_output 'use replay'
expect_status 2 railyard predict "$scratch/sweep" --platform p4d --nodes 20000
expect_output 'over the limit of 131072 ranks'

# LL waits for no empty message, so back to back a ring with one chunk takes one lap and not two.
railyard generate all_reduce --ranks 8 --bytes 8 --max-bytes 128 --factor 16 --protocol ll -o "$scratch/few" >/dev/null
predict "$scratch/few" --platform p6 --iterations 20
expect_json "$scratch/out" '.operations | .[0].time_us / .[1].time_us | . > 0.55 and . < 0.7'

# With 8 hosts below each of 4 leaves, 3/4 of an all-to-all crosses uplinks a quarter as wide.
railyard generate all_to_all --ranks 256 --ranks-per-node 8 --bytes 4G -o "$scratch/all" >/dev/null
platform tree 'base = p6' 'topology = fat-tree' 'leaf_hosts = 8' 'oversubscription = 4'
flat=$(time_of "$scratch/all" --platform p6)
predict "$scratch/all" --platform "$scratch/tree"
expect_json "$scratch/out" ".operations[0] | .limit == \"leaf-uplinks\" and (.time_us / $flat / (4 * 24 / 31) - 1 | fabs) < 0.05"
predict "$scratch/all" --platform "$scratch/tree" --fault uplink-down:leaf=1:percent=50
expect_json "$scratch/out" "(.operations[0].time_us / $flat / (8 * 24 / 31) - 1 | fabs) < 0.05"
expect_status 2 railyard predict "$scratch/all" --platform "$scratch/tree" --fault slow-switch:leaf=4
expect_output 'leaf=4, but they are 0 to 3'
expect_status 2 railyard predict "$scratch/all" --platform p6 --fault slow-uplink
expect_output 'no topology'

# PXN keeps a rail fabric's traffic off its spines; a ring feels only where its hosts are placed.
platform rails 'base = p6' 'topology = rail' 'leaf_hosts = 32' 'oversubscription = 4'
platform crossing 'base = p6' 'topology = rail' 'leaf_hosts = 32' 'oversubscription = 4' 'nccl_pxn = no'
predict "$scratch/all" --platform "$scratch/rails"
expect_json "$scratch/out" '.operations[0].limit == "nic"'
predict "$scratch/all" --platform "$scratch/crossing"
expect_json "$scratch/out" '.operations[0].limit == "leaf-uplinks"'
railyard generate all_gather --ranks 256 --ranks-per-node 8 --bytes 4G -o "$scratch/ring" >/dev/null
predict "$scratch/ring" --platform "$scratch/tree"
expect_json "$scratch/out" '.operations[0].limit != "leaf-uplinks"'
echo 'placement = spread' >>"$scratch/tree"
predict "$scratch/ring" --platform "$scratch/tree"
expect_json "$scratch/out" '.operations[0].limit == "leaf-uplinks"'

# A range widens with the distance from what was fitted.
platform fitted 'base = p4d' 'fitted_to = all_reduce on 2 x 8 ranks, 8 to 1073741824 bytes'
railyard generate all_reduce --algorithm auto --ranks 16 --ranks-per-node 8 --bytes 1K -o "$scratch/small" >/dev/null
width=1
for nodes in 2 8 128; do
    predict "$scratch/small" --platform "$scratch/fitted" --nodes $nodes
    expect_json "$scratch/out" ".operations[0] | .high_us / .low_us > 1.05 * $width"
    width=$(jq '.operations[0] | .high_us / .low_us' "$scratch/out")
done

# Two steps. Each computes for 30 ms, reduces a bucket after 10 and one after 30, and then takes 5 ms
# to update. On the recorded network a bucket took 4 ms.
profile() {
    jq -n --argjson rank "$1" '
        def event($cat; $name; $ms; $length; $args): {ph: "X", cat: $cat, name: $name, ts: ($ms * 1000), dur: ($length * 1000), args: $args};
        def kernel($id; $launch; $ms; $length; $name; $args):
            event("cuda_runtime"; "cudaLaunchKernel"; $launch; 0.001; {correlation: $id}),
            event("kernel"; $name; $ms; $length; $args + {correlation: $id});
        def bucket($id; $launch; $ms):
            {"Collective name": "allreduce", "In msg nelems": 6250000, dtype: "Float", "Process Group Name": "0",
             "Group size": 2, "External id": $id} as $args |
            event("cpu_op"; "record_param_comms"; $launch - 0.01; 0.02; $args),
            kernel($id; $launch; $ms; 4; "ncclDevKernel_AllReduce"; $args);
        {distributedInfo: {rank: $rank, world_size: 2}, traceEvents: [range(2) | (100 + . * 39) as $t | (. * 10) as $id |
            event("user_annotation"; "ProfilerStep#\(.)"; $t; 39; {}),
            kernel($id + 1; $t; $t; 10; "gemm"; {}), bucket($id + 2; $t + 1; $t + 10),
            kernel($id + 3; $t + 2; $t + 10; 20; "gemm"; {}), bucket($id + 4; $t + 3; $t + 30),
            kernel($id + 5; $t + 4; $t + 34; 5; "update"; {})]}' >"$scratch/profiles/rank$1.json"
}
mkdir "$scratch/profiles" && profile 0 && profile 1
# step_for GBPS STEP_MS: a bucket of 25 MB takes 200 / GBPS ms.
step_for() {
    platform link "nic_gbps = $1" 'latency_us = 1' 'kernel_copy_gbps = 10000'
    predict "$scratch/profiles" --ranks-per-node 1 --platform "$scratch/link" "${@:3}"
    expect_json "$scratch/out" ".steps == 2 and .recorded_step_us == 39000 and
        (.step_time_us / 1000 / $2 - 1 | fabs) < 0.01 and (.exposed_communication - (1 - 35 / $2) | fabs) < 0.01"
}
step_for 50 39
step_for 20 45 # the first bucket is still hidden
step_for 5 95  # and now the second queues behind it
step_for 20 50 --nodes 4

# A short trace that asks for too much is refused before the memory is taken.
{
    echo '{"format":"railyard-trace","version":1,"ranks":16384}'
    echo '{"type":"comm","comm":0,"size":16384}'
    printf '{"type":"collective","comm":0,"op":"all_reduce","bytes":%d}\n' {1..4097}
} >"$scratch/huge"
(
    [[ -n ${SANITIZED:-} ]] || ulimit -v 400000
    expect_status 2 railyard predict "$scratch/huge" --platform p5
    expect_output 'over 67108864 operations'
)
head -3 "$scratch/huge" | sed 's/"size"/"channels":65,&/' >"$scratch/wide"
expect_status 2 railyard predict "$scratch/wide" --platform p5
expect_output '65 channels is over the limit of 64'

[[ -d ../shared/faults/jobs ]] || { echo "skipped the real logs: ../shared is absent" && exit 0; }
jobs=../shared/faults/jobs
predict $jobs/zero-rows.txt --platform $jobs/topology.xml
expect_json "$scratch/out" 'all(.operations[]; .bytes > 0) and .worst_error < 2'
