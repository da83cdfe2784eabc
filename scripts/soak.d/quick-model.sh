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

while read -r name operation ranks ranks_per_node largest; do
    [[ ! -e $scratch/$name ]] || name=$scratch/$name
    compare "$name" "$operation" "$ranks" "$ranks_per_node" "$largest"
done <<'CASES'
p5 all_reduce 8 8 32M
p5 all_reduce 8 1 32M
p5 all_reduce 16 8 64M
p5en all_reduce 32 8 32M
p4d all_reduce 32 8 32M
p6 all_reduce 12 4 32M
p6 all_reduce 64 8 4M
tcp all_reduce 4 1 32M
loopback all_reduce 2 1 32M
p5 all_gather 12 1 32M
p4d all_gather 16 8 32M
p6 reduce_scatter 32 8 32M
p4d broadcast 16 8 32M
p5 broadcast 6 1 32M
p4d reduce 16 4 8M
p6 all_to_all 12 4 8M
p5 send_recv 4 2 32M
slow-proxy all_reduce 64 4 8M
slow-proxy all_gather 16 4 32M
slow-proxy all_to_all 12 4 8M
slow-proxy broadcast 16 4 32M
fat-tree all_reduce 32 8 32M
fat-tree all_to_all 32 8 8M
rail all_gather 16 4 16M
rail all_to_all 16 4 16M
dragonfly all_reduce 16 2 32M
dragonfly all_gather 16 2 32M
CASES
judge '.median < 0.05 and .within_10 > 0.7'
jq -c '.cases[], del(.cases)' "$scratch/verdict"
