#!/usr/bin/env bash
# railyard plan, and what our plugin tells NCCL, with a specimen in NCCL's place. The real releases
# are in scripts/soak.d/plan.sh.
source scripts/testing.sh
[[ -e $BUILD/lib/railyard/librailyard-sim.so ]] || skip "this build has no simulator"
plugin=$BUILD/lib/libnccl-net-railyard.so json=$scratch/plan.json log=$scratch/log

plan() {
    railyard plan --nccl "$BUILD/test/traces/nccl/libspecimen.so" --op all_reduce --bytes 2K \
        --max-bytes 8K --ranks-per-node 2 --json "$json" --log "$log" "$@"
}
logged() { grep -qaE -- "$1" "$log" || fail "no '$1' in: $(head -n 60 "$log")"; }
topology() { sed -n '/<system/,/<\/system/{p;/<\/system/q}' "$log" | tr -d '\n'; }

expect_status 0 plan --plugin "$plugin"
expect_json "$json" '.gpu_direct and .channels == 4 and .net_gbps == 400 and .p2p_channels_per_peer == 2'
expect_json "$json" '[.choices[] | [.bytes, .algorithm, .protocol, .channels]] ==
    [[2048, "tree", "ll", 1], [4096, "ring", "simple", 4], [8192, "ring", "simple", 4]]'
expect_json "$json" '.variables.NCCL_BUFFSIZE == "8388608" and .variables.NCCL_PROTO == null'
logged 'sm 9, latency 75, guid [0-9a-f]{8,}0000$'
# Four NICs of 8 lanes, under their switch, under the platform's own kind of processor.
[[ $(topology) == *'AuthenticAMD'*'<pci busid="0000:11:00.0"><pci busid="0000:13:00.0" link_width="32"/></pci>'* ]] ||
    fail "p5's topology is $(topology)"

expect_status 0 plan --plugin "$plugin" --platform p4d
[[ $(topology | grep -oP '<pci busid="ffff[^>]*>(<pci [^>]*/>){3}</pci>' | wc -l) == 4 ]] ||
    fail "p4d's topology is $(topology)"
logged 'sendrecv transport on provider efa'

expect_status 0 plan --plugin "$plugin" --platform p5en
expect_json "$json" '.variables.NCCL_PROTO == null and .variables.NCCL_NETDEVS_POLICY == "max:1"'

echo '<system version="1" name="mine"></system>' >"$scratch/mine.xml"
NCCL_TOPO_FILE=$scratch/mine.xml NCCL_BUFFSIZE=1048576 expect_status 0 plan --plugin "$plugin"
expect_json "$json" '.variables | has("NCCL_NVLS_CHUNKSIZE") and (has("NCCL_BUFFSIZE") or has("NCCL_TOPO_FILE") | not)'
logged 'name="mine"'
# A parent's file is not the user's.
NCCL_TOPO_FILE=/proc/self/task/1/fd/9 expect_status 0 plan --plugin "$plugin"
logged 'link_width="32"'

# A container that was given one GPU's NICs, and one that was given a NIC of each GPU.
RAILYARD_INTERFACES=rdmap19s0-rdm,rdmap20s0-rdm,rdmap21s0-rdm,rdmap22s0-rdm expect_status 0 plan --plugin "$plugin"
logged '1 device .* of 4 rails'
RAILYARD_INTERFACES=rdmap19s0-rdm,rdmap27s0-rdm,rdmap35s0-rdm,rdmap43s0-rdm expect_status 0 plan --plugin "$plugin"
logged '4 devices .* of 1 rail'

printf 'version = 2\nbase = p5\ngpu_direct = no\n' >"$scratch/host-only"
expect_status 0 plan --plugin "$plugin" --platform "$scratch/host-only"
expect_output 'no: the network Railyard does not take GPU memory'
expect_json "$json" '(.gpu_direct | not) and (.warnings | length == 1 and (.[0] | test("copied through the host")))'

# predict takes the specimen's choices, which no NCCL would make, and beyond its reach the model's.
railyard generate all_reduce --ranks 4 --ranks-per-node 2 --bytes 64K -o "$scratch/job" >/dev/null
printf 'version = 2\nbase = p5\ngpus = 2\nnics = 8\npci_switches = 2\n' >"$scratch/small"
predict() {
    expect_status 0 railyard predict "$scratch/job" --platform "$scratch/small" --json "$json" \
        --nccl "$BUILD/test/traces/nccl/libspecimen.so" "$@"
}
predict
expect_json "$json" '.operations[0] | [.algorithm, .protocol, .channels] == ["ring", "simple", 4]'
predict --nodes 200
expect_json "$json" '.operations[0].algorithm == "tree" and (.notes | any(test("our model of it chose")))'

RAILYARD_RAILS=9 expect_status 1 plan --plugin "$plugin"
expect_output 'NCCL did without'
NCCL_SPECIMEN_FAILS=1 expect_status 1 plan
expect_output "ncclCommInitRank fails: the specimen's error"
expect_status 2 plan --op reduce
expect_output 'has no ncclReduce'
expect_status 2 railyard plan --nccl "$plugin"
expect_output 'is not NCCL'
expect_status 2 plan --platform tcp
expect_output 'what kind of GPU'
expect_status 2 plan --nodes 100
expect_output '2 to 128 ranks'
