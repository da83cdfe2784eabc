#!/usr/bin/env bash
# The native API's rows, on the simulator, where no figure depends on the machine's load.
source scripts/testing.sh

expect_status 0 railyard bench --on sim --with native --without railyard --without bare \
    --only latency,rate --json "$scratch/rows.json"
expect_json "$scratch/rows.json" '.problems == [] and
    ["latency", "rate", "put_rate", "unordered_put_rate"] - [.results[] | select(.median > 0).metric] == []'
expect_json "$scratch/rows.json" '.results[] | select(.metric == "unordered_gain").median >= 2.5'

expect_status 2 railyard bench --with mpi=/no/such/mpirun --without railyard --without bare
expect_output 'cannot run /no/such/mpirun'
