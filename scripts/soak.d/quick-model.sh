#!/usr/bin/env bash
# The quick model against the full simulation, on every algorithm and topology. Prints the figures
# of docs/calibrate.md.
source scripts/testing.sh
source traces/predict/testing.bash

platform slow-proxy 'base = p4d' 'gpus = 4' 'nics = 2' 'pci_switches = 2' 'latency_us = 2' \
    'proxy_us = 2' 'proxy_ll_gbps = 20' 'kernel_ll_us = 0.8'
platform fat-tree 'base = p6' 'topology = fat-tree' 'leaf_hosts = 2' 'pod_hosts = 4' \
    'oversubscription = 4' 'hop_latency_us = 1'
platform rail 'base = p6' 'topology = rail' 'leaf_hosts = 2' 'oversubscription = 2' 'hop_latency_us = 1'
platform dragonfly 'base = p6' 'gpus = 2' 'nics = 2' 'pci_switches = 2' 'topology = dragonfly' \
    'leaf_hosts = 2' 'pod_hosts = 4' 'pod_oversubscription = 4' 'hop_latency_us = 1' \
    'placement = random' 'cluster_hosts = 16'

# hold CONDITION: compares the cases on its input.
hold() {
    local name words
    while read -r name words; do
        [[ ! -e $scratch/$name ]] || name=$scratch/$name
        # shellcheck disable=SC2086
        compare "$name" $words
    done
    judge "$1"
    jq -c '.cases[], del(.cases)' "$scratch/verdict"
    rm "$scratch/errors"
}

hold '.median < 0.02 and .within_5 > 0.9 and all(.cases[]; .median < 0.05)' <<'CASES'
p5 all_reduce 8 8 512 32M
p5 all_reduce 8 1 512 32M
p5 all_reduce 16 8 1K 64M
p5 all_reduce 16 8 1K 256M 0
p5en all_reduce 32 8 2K 32M
p4d all_reduce 32 8 2K 32M
p4d all_reduce 16 8 1K 256M 0
p3dn all_reduce 16 8 1K 64M
p6 all_reduce 12 4 768 32M
p6 all_reduce 64 8 4K 4M
ib all_reduce 32 8 2K 64M 0
tcp all_reduce 4 1 256 32M
loopback all_reduce 2 1 128 32M
p5 all_gather 12 1 768 32M
p4d all_gather 16 8 1K 32M
p4d all_gather 32 8 2K 256M 0
p3dn all_gather 16 8 1K 64M
tcp all_gather 16 8 1K 16M
p6 reduce_scatter 32 8 2K 32M
roce reduce_scatter 16 1 1K 64M
p4d broadcast 16 8 1K 32M
p5 broadcast 6 1 384 32M
ib broadcast 32 8 2K 64M 0
p4d reduce 16 4 1K 8M
p6 all_to_all 12 4 768 8M
p5en all_to_all 16 8 1K 64M
p4d all_to_all 16 8 1K 64M
p3dn all_to_all 16 8 1K 16M
ib all_to_all 32 8 2K 16M 0
p5 send_recv 4 2 256 32M
p4d send_recv 16 8 1K 16M
p5 gather 16 8 1K 16M
p5 scatter 16 8 1K 16M
slow-proxy all_reduce 64 4 4K 8M
slow-proxy all_gather 16 4 1K 32M
slow-proxy all_to_all 12 4 768 8M
slow-proxy broadcast 16 4 1K 32M
fat-tree all_reduce 32 8 2K 32M
fat-tree all_to_all 32 8 2K 8M
rail all_gather 16 4 1K 16M
rail all_to_all 16 4 1K 16M
dragonfly all_reduce 16 2 1K 32M
dragonfly all_gather 16 2 1K 32M
p5 all_reduce 16 8 1M 64M 20 --fault slow-rail:rank=3:rail=0:factor=4
p6 all_reduce 16 8 1M 64M 20 --fault slow-rail:rank=3:factor=4
fat-tree all_gather 16 4 1M 64M 20 --fault slow-uplink:leaf=1:factor=4
CASES

# On so many nodes the quick model cuts most of these down.
hold '.median < 0.05 and .within_10 > 0.7' <<'CASES'
p4d broadcast 128 4 32K 8M
fat-tree all_gather 128 4 1M 16M 0
p6 all_gather 256 8 256K 16M 0
p4d all_reduce 256 4 1M 16M
p6 all_reduce 128 1 256K 4M
p6 all_to_all 128 4 32K 2M
CASES
