#!/usr/bin/env bash
# Replays under mpirun on several hosts, and cuts a link under a running replay.
source scripts/hosts.sh

make_hosts 3
export RAILYARD_INTERFACES=rail0,rail1 RAILYARD_RAILS=2

sent_on() {
    ip -n host1 -json -statistics link show dev "$1" | jq '.[0].stats64.tx.bytes'
}

# Three hosts send what the simulator sends, over both rails, and two ranks of a host share memory.
railyard generate expert --ranks 5 --ranks-per-node 2 --bytes 4M -o "$scratch/expert"
expect_status 0 on_hosts host1:2,host2:2,host3:1 replay "$scratch/expert" --on live \
    --json "$scratch/live.json" --timeline "$scratch/timeline.json"
(($(grep -c '^# Sent' "$scratch/output") == 1)) || fail "more than the leader reported"
(unset RAILYARD_INTERFACES RAILYARD_RAILS && expect_status 0 railyard replay "$scratch/expert" --json "$scratch/sim.json")
expect_json "$scratch/live.json" "$(jq -c '[.messages, .bytes]' "$scratch/sim.json") == [.messages, .bytes]"
(($(sent_on rail0) > 1 << 20 && $(sent_on rail1) > 1 << 20)) || fail "a rail was left idle"

[[ -z ${SANITIZED:-} ]] || exit 0

expect_status 2 on_hosts host1:1,host2:2,host3:2 replay "$scratch/expert" --on live
expect_output 'share a node in the trace, but not in this run'

# The links are slowed, so that the run is still going when the first megabytes have been seen,
# and when the warning is due.
railyard generate all_reduce --ranks 2 --bytes 4M --protocol simple --steps 12 -o "$scratch/long"
limit() {
    for each in rail0 rail1; do
        tc qdisc replace dev "host1-$each" root tbf rate "$1" burst 256k latency 50ms
    done
}
for rail in rail0 rail1; do
    limit 40mbit
    before=$(sent_on $rail)
    RAILYARD_RAIL_TIMEOUT_MS=400 on_hosts host1:1,host2:1 replay "$scratch/long" --on live -v \
        --json "$scratch/cut.json" >"$scratch/output" 2>&1 &
    while (($(sent_on $rail) < before + (2 << 20))) && kill -0 $! 2>/dev/null; do sleep 0.01; done
    ip link set dev "host2-$rail" nomaster
    while ! grep -q 'has failed' "$scratch/output" && kill -0 $! 2>/dev/null; do sleep 0.05; done
    limit 2gbit
    wait $! || fail "the replay did not survive the loss of $rail: $(cat "$scratch/output")"
    expect_json "$scratch/cut.json" '.bytes == 12 * 2 * 4194304'
    expect_json "$scratch/cut.json" ".warnings | length > 0 and all(contains(\"$rail\"))"
    expect_json "$scratch/cut.json" '.warnings | map(split(":")[0]) | length == (unique | length)'
    ip link set dev "host2-$rail" master "switch-$rail"
done
