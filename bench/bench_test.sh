# shellcheck shell=bash
source scripts/testing.sh

# holds METRIC COMPARISON: of the first subject's median, in the last JSON.
holds() {
    expect_json "$scratch/json" "first(.results[] | select(.metric == \"$1\")) | .median $2"
}

# The guard on our transport's costs. They are counts, so they do not depend on the machine.
expect_status 0 railyard bench --platform p5 --json "$scratch/json"
expect_output '^Simulated'
expect_json "$scratch/json" '.simulated and .problems == []'
holds rate_provider_calls '| . > 0 and . < 1'
holds rate_wire_messages '| . > 0 and . < 0.3'
holds bandwidth_provider_calls '| . > 8 and . < 22'
holds bandwidth_wire_messages '| . >= 2 and . < 6.5'
holds bandwidth_1048576 '| . > 45 and . < 50'
holds rails '== 4'
holds rail_share '| . >= 0.95 and . <= 1'
[[ -n ${SANITIZED:-} ]] || {
    expect_status 0 railyard bench --platform p5 --only instructions --json "$scratch/json"
    jq -e '.problems[0].verdict == "skipped"' "$scratch/json" >/dev/null || {
        holds rate_instructions '| . > 100 and . < 1600'
        holds bandwidth_instructions '| . > 1000 and . < 10500'
    }
}

# With one rail at half speed, 350 of 400 Gbit/s are left, and they must still be filled.
expect_status 0 railyard bench --platform p5 --fault slow-rail:rail=1 --only bandwidth --json "$scratch/json"
holds bandwidth '| . > 41.5 and . < 43.75'
holds rail_share '| . >= 0.95 and . <= 1'

# One rail is a quarter of four, and the ratio says so.
expect_status 0 railyard bench --platform p5 --only bandwidth --rounds 2 --large 512K \
    RAILYARD_RAILS=1 'NAME=<b>' railyard --json "$scratch/json" --html "$scratch/page"
expect_json "$scratch/json" '.results[1] | .subject == "railyard RAILYARD_RAILS=1 NAME=<b>"
    and .baseline == "railyard" and (.samples | length == 2) and .ratio > 3.5 and .ratio < 4.2'
grep -q 'NAME=&#60;b&#62;' "$scratch/page" || fail "the page does not escape a subject's name"

# A plugin that is fast because it is wrong gets no figure.
NCCL_NET_MUTANT=receives-swapped expect_status 1 railyard bench --on sim --only bandwidth \
    --without railyard "$BUILD/test/libnccl-net-mutant.so"
expect_output 'messages arrive whole and in order'

# What names a real interface means nothing on the simulator.
NCCL_SOCKET_IFNAME=lo expect_status 0 railyard bench --on sim --provider tcp --only latency

# Live, only the shape is checked: times depend on the machine. A broken subject spoils no other.
expect_status 1 railyard bench --rounds 1 --time 1ms --large 64K --connections 30 \
    RAILYARD_RAILS=many railyard --json "$scratch/json"
expect_output '^FAIL railyard RAILYARD_RAILS=many: start-up'
expect_output 'RAILYARD_RAILS is .many.'
expect_json "$scratch/json" '(.simulated | not) and (.problems | length == 1)'
# shellcheck disable=SC2016 # it is jq's variable
expect_json "$scratch/json" '[.results[] | select(.subject == "bare provider" and .ratio > 0)
    | .metric] == ["latency", "rate", "bandwidth"] + [("latency", "bandwidth") as $test
    | (256, 1024, 4096, 16384, 65536) | "\($test)_\(.)"]'
for metric in connect connect_beside idle_latency; do holds $metric '> 0'; done

expect_status 2 railyard bench --only latncy
expect_output "did you mean 'latency'"
expect_status 2 railyard bench --on sim --only idle
expect_status 2 railyard bench railyard A=b
expect_output 'must come before'
