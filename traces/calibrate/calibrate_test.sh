#!/usr/bin/env bash
# shellcheck disable=SC2016
source scripts/testing.sh

# Times simulated on a known platform give its figures back, and predict another node count.
printf 'version = 1\nbase = p4d\nnic_gbps = 30\nlatency_us = 40\n' >"$scratch/truth"
for ranks in 2 5; do
    railyard generate all_reduce --ranks $ranks --bytes 64 --max-bytes 4M -o "$scratch/sizes"
    expect_status 0 railyard replay "$scratch/sizes" --platform "$scratch/truth" --warm-up -o "$scratch/on$ranks"
done
expect_status 0 railyard calibrate "$scratch/on2" --platform p4d -o "$scratch/fitted" \
    --json "$scratch/fit.json" --plot "$scratch/plot.svg"
expect_json "$scratch/fit.json" '.held_out_error < 0.03 and ([.operations[] | select(.held_out)] | length) == 8'
expect_json "$scratch/fit.json" '.figures | (.nic_gbps / 30 - 1 | fabs) < 0.1 and (.latency_us / 40 - 1 | fabs) < 0.1'
(($(grep -c '</title></circle>' "$scratch/plot.svg") == 17)) || fail "the plot lacks points"
expect_status 0 railyard replay "$scratch/on5" --platform "$scratch/fitted" --json "$scratch/fitted.json"
expect_json "$scratch/fitted.json" '.median_error < 0.05'
expect_status 0 railyard replay "$scratch/on5" --platform p4d --json "$scratch/unfitted.json"
expect_json "$scratch/unfitted.json" '.median_error > 0.3'

expect_status 0 railyard predict "$scratch/on5" --platform "$scratch/fitted" --json "$scratch/fitted.json"
expect_json "$scratch/fitted.json" '.median_error < 0.05 and .in_range > 0.8'

# Several runs make one fit, which the file records, and a plugin's replay can judge it.
expect_status 0 railyard calibrate "$scratch/on2" "$scratch/on5" --platform p4d -o "$scratch/both" \
    --plugin "$BUILD/lib/libnccl-net-railyard.so" --json "$scratch/fit.json"
expect_json "$scratch/fit.json" '.fitted_error < 0.03 and all(.operations[]; (.estimated or .held_out) | not)'
grep -qx 'fitted_to = all_reduce on 5 x 1 ranks, 64 to 4194304 bytes' "$scratch/both" || fail "the runs are not recorded"

# One process that drives eight GPUs launches slowly, which hides their latency and does not add to it.
printf 'version = 2\nbase = ib\nhost_launch_us = 35\n' >"$scratch/truth"
railyard generate all_reduce --algorithm auto --ranks 8 --ranks-per-node 8 --bytes 64 --max-bytes 16M --factor 4 -o - |
    jq -c 'if .type == "collective" then .iterations = 20 else . end' >"$scratch/local"
expect_status 0 railyard replay "$scratch/local" --platform "$scratch/truth" --json "$scratch/local.json"
jq -c --slurpfile run "$scratch/local.json" 'if .type != "collective" then . else .bytes as $bytes |
    .duration_ns = ($run[0].operations[] | select(.bytes == $bytes) | .time_us * 1000 | round) end' \
    "$scratch/local" >"$scratch/on1"
expect_status 0 railyard calibrate "$scratch/on1" -o "$scratch/slow" --json "$scratch/fit.json"
expect_json "$scratch/fit.json" '.figures | (.host_launch_us / 35 - 1 | fabs) < 0.05 and .kernel_launch_us < 10'

expect_status 2 railyard calibrate "$scratch/sizes" --platform p4d -o "$scratch/never"
expect_output 'no measured times'
[[ ! -e $scratch/never ]] || fail "a refused command left a file"

[[ -z ${SANITIZED:-} ]] || exit 0

# The times that are held out have no say in the fit.
jq -c 'if .bytes == 128 or .bytes == 2097152 then .duration_ns *= 9 else . end' "$scratch/on2" >"$scratch/spoilt"
expect_status 0 railyard calibrate "$scratch/spoilt" --platform p4d -o "$scratch/again"
cmp <(grep -Ev '^(#|fit_error)' "$scratch/fitted") <(grep -Ev '^(#|fit_error)' "$scratch/again") || fail "held-out times changed the fit"

# Published logs: sizes held out of one run, and node counts left out of a series.
samples=../shared/samples
[[ -d $samples ]] || { echo "skipped the real logs: $samples is absent" && exit 0; }
while read -r log platform; do
    expect_status 0 railyard calibrate "$samples/$log" --platform "$platform" -o "$scratch/fitted" --json "$scratch/fit.json"
    expect_json "$scratch/fit.json" '.held_out_error <= 0.1'
done <<'LOGS'
nccl-tests-v100-2rank.log p3dn
nccl-tests-p4d-2node.log p4d
LOGS
series=$samples/timing/polaris-a100
mkdir "$scratch/logs" && cp $series/n[28]-all_* $series/start.platform "$scratch/logs"
expect_status 0 railyard calibrate "$scratch/logs" --platform $series/start.platform -o "$scratch/fitted"
expect_status 0 railyard predict $series/n540-all_reduce.txt.gz --platform "$scratch/fitted" --json "$scratch/far.json"
expect_json "$scratch/far.json" '.ranks == 2160 and .median_error < 0.25'

# With no platform named, the logs give the node.
expect_status 0 railyard calibrate $samples/timing/h100-ib/nccl_N2_G4_* -o "$scratch/fitted"
expect_output 'gpus = 4, nics = 4'
expect_status 0 railyard predict $samples/timing/h100-ib/nccl_N10_G4.log --platform "$scratch/fitted" --json "$scratch/far.json"
expect_json "$scratch/far.json" '.median_error < 0.1 and .in_range > 0.8 and (.operations[-1] | .high_us < 1.6 * .low_us)'

# A benchmark is replayed back to back, and its empty rows stay out of the error.
jobs=../shared/faults/jobs
expect_status 0 railyard import $jobs/broadcast-time.txt -o "$scratch/real"
expect_status 0 railyard replay "$scratch/real" --platform $jobs/broadcast-time.platform --json "$scratch/real.json"
expect_json "$scratch/real.json" '.median_error < 0.5'
expect_status 0 railyard import $jobs/zero-rows.txt -o "$scratch/real"
expect_status 0 railyard replay "$scratch/real" --json "$scratch/real.json"
expect_json "$scratch/real.json" '.worst_error < 2'
