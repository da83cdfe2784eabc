#!/usr/bin/env bash
# Holds the quick model to the full simulation. scripts/soak.d/quick-model.sh does so more widely.
source scripts/testing.sh
source traces/predict/testing.bash

[[ -z ${SANITIZED:-} ]] || { echo "the same replays run without the sanitizers" && exit 77; }

platform slow-proxy 'base = p4d' 'gpus = 4' 'nics = 2' 'pci_switches = 2' 'latency_us = 2' \
    'proxy_us = 2' 'proxy_ll_gbps = 20' 'kernel_ll_us = 0.8' 'host_launch_us = 40'
platform fitted 'base = p5' 'nic_gbps = 73.2' 'stream_gbps = 61.7' 'latency_us = 25' 'proxy_us = 0.481'
platform tree 'base = p6' 'topology = fat-tree' 'leaf_hosts = 2' 'oversubscription = 4' 'hop_latency_us = 1'

compare p5 all_reduce 8 8 512 32M
compare "$scratch/fitted" all_reduce 16 8 512K 8M
compare p4d all_reduce 12 4 1K 4M
compare p4d all_gather 8 4 2K 8M
compare p3dn reduce_scatter 4 2 1K 4M 0
compare p6 all_gather 6 1 512 2M
compare p4d broadcast 8 4 1K 1M
compare p6 send_recv 4 2 512 2M
compare ib all_to_all 8 4 2K 8M
compare "$scratch/slow-proxy" all_reduce 16 4 2K 2M
compare "$scratch/slow-proxy" all_to_all 8 4 2K 2M
compare "$scratch/tree" all_reduce 8 2 512 512K
judge '.median < 0.02 and .within_5 > 0.95 and .worst < 0.1'

# A switch's faults reach a replay too.
railyard generate all_gather --ranks 4 --bytes 16M -o "$scratch/ring" >/dev/null
for fault in slow-uplink:leaf=1:factor=8 uplink-down:percent=90 slow-switch:leaf=0:factor=4; do
    expect_status 0 railyard replay "$scratch/ring" --platform "$scratch/tree" --warm-up --fault $fault --json "$scratch/full"
    expect_status 0 railyard predict "$scratch/ring" --platform "$scratch/tree" --fault $fault --json "$scratch/quick"
    expect_json "$scratch/quick" "(.operations[0].time_us / $(jq .time_us "$scratch/full") - 1 | fabs) < 0.05"
done
expect_status 1 railyard replay "$scratch/ring" --platform "$scratch/tree" --fault switch-down:leaf=1:at=300us --timeout 100ms
expect_output 'first fault or error.*switch-down'
