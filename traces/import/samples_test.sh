#!/usr/bin/env bash
# Real files from other people's jobs, against the answers that their sources give.
source scripts/testing.sh
source traces/import/testing.bash

samples=../shared/samples
[[ -d $samples ]] || skip "no samples in $samples"

imports "$samples/nccl-tests-v100-2rank.log"
shows '.ranks == 2 and .operations == {all_reduce: 29}'
holds '[.[] | select(.type == "collective")] | .[0].duration_ns == 53450 and .[-1].bytes == 2147483648'
holds 'any(.[]; .channels == 4 and .nccl_version == 20604)'

imports "$samples/nccl-tests-p4d-2node.log"
shows '.ranks == 16 and .operations == {all_reduce: 30} and ([.by_rank[].host] | unique | length) == 2'
holds '[.[] | select(.type == "ring")] | length == 8 and .[1].members[:4] == [0, 3, 10, 15]'
holds 'any(.[]; .type == "connection" and .rank == 3 and .peer == 10 and .channel == 1 and .device == 3)'
refuses 'ranks is 8, but the table is of 16' "$samples/nccl-tests-p4d-2node.log" --ranks 8

imports "$samples/nccl-tests-p5-2node.txt" --ranks-per-node 8
shows '.ranks == 16 and .operations == {all_reduce: 32} and .by_rank[8].host == "node1"'
holds '[.[] | select(.type == "collective")] | .[0].duration_ns == 69120 and .[-1].bytes == 17179869184'

imports "$samples/nccl-debug-coll-rank0.log"
shows '.ranks == 2 and .operations == {all_reduce: 11} and .operation_bytes.all_reduce == 440
    and .stalled_ranks == []'
holds '.[-1] | .seq == 10 and .algorithm == "ring" and .protocol == "ll"'

gzip <"$samples/kineto-2rank-rank0.json" >"$scratch/profile.json.gz"
imports "$scratch/profile.json.gz"
shows '.ranks == 2 and .operations == {all_reduce: 15, broadcast: 6} and .stalled_ranks == []'
holds 'any(.[]; .bytes == 6637568 * 4 and .duration_ns == 2636669)'

dumps=$samples/flight-recorder-16rank
culprits='.ranks == 16 and .stalled_ranks == [9, 14] and .waits[0] != null
    and any(.waits[]; .op == "all_to_all" and (.group | startswith("72")) and .absent == [9, 14])'
imports "$dumps"
shows "$culprits"
# The same without the culprits' files, or without a bystander's.
imports "$dumps"/_dump_{{0..8},{10..13},15}
shows "$culprits"
imports "$dumps"/_dump_{{0..2},{4..15}}
shows "$culprits"
