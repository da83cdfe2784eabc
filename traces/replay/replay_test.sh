#!/usr/bin/env bash
source scripts/testing.sh

trace=$scratch/trace
result=$scratch/result.json

# passes TRACE OPTIONS...: leaves the report in $result.
passes() { expect_status 0 railyard replay "$@" --json "$result"; }
counts() { jq -c '[.messages, .bytes]' "$result"; }
# write RANKS: a trace of the lines on standard input.
write() { { echo "{\"format\":\"railyard-trace\",\"version\":1,\"ranks\":$1}" && cat; } >"$trace"; }

# A ring of N sends 2(N-1) chunks from each rank, LL doubles them, and one seed gives one run.
railyard generate all_reduce --ranks 8 --channels 1 --bytes 64K --protocol ll -o "$trace"
passes "$trace" --timeline "$scratch/timeline.json"
expect_json "$result" '.ranks == 8 and .messages == 8 * 14 and .bytes == 14 * 2 * 65536'
expect_json "$result" '.operations[0] | (.busbw / .algbw - 1.75 | fabs) < 1e-9 and .time_us > 14 * 10'
expect_json "$result" '(.rails | map(.bytes) | add) >= .bytes and (has("median_error") | not)'
expect_json "$scratch/timeline.json" \
    '[.traceEvents[].args.name | strings] | index("collectives") and any(startswith("rail "))'
cp "$result" "$scratch/first.json"
passes "$trace" --against "$scratch/first.json"
expect_output '^  all_reduce +65536 .* 1\.00 '
expect_json "$result" '.digest == .against.digest'
passes "$trace" --platform p4d --against "$scratch/first.json"
expect_json "$result" '.digest != .against.digest and .messages == .against.messages'

# A slow rail takes longer over its bytes, and is seen on its host; it carries no more of them.
railyard generate all_reduce --ranks 3 --bytes 8M --protocol simple -o "$scratch/slow"
passes "$scratch/slow" --fault slow-rail:rank=1:rail=2:factor=10
# shellcheck disable=SC2016 # it is jq's variable
expect_json "$result" '(.rails | map(.bytes) | add) as $sent | $sent < 1.05 * .bytes and
    ([.rails_by_host[].rails[].bytes] | add) == $sent and all(.rails[], .rails_by_host[].rails[]; .busy <= 1) and
    (.rails_by_host[1].rails | map(.busy / .bytes) | .[2] > 5 * .[0]) and
    (.rails_by_host[2].rails | map(.busy / .bytes) | .[2] < 2 * .[0])'

# Every collective, on uneven nodes, sends the same in both worlds and with GPU buffers.
{
    echo '{"type":"comm","comm":0,"size":5}'
    for rank in 0 1 2 3 4; do echo "{\"type\":\"rank\",\"rank\":$rank,\"host\":\"h$((rank % 3))\"}"; done
    for op in all_reduce all_gather reduce_scatter broadcast reduce all_to_all gather scatter send_recv barrier; do
        for bytes in 0 20 700001; do
            echo "{\"type\":\"collective\",\"comm\":0,\"op\":\"$op\",\"bytes\":$bytes,\"root\":3}"
        done
    done
    for manner in {ring,tree}\",\"protocol\":\"{ll,ll128,simple}; do
        echo "{\"type\":\"collective\",\"comm\":0,\"op\":\"all_reduce\",\"bytes\":900000,\"algorithm\":\"$manner\"}"
    done
} | write 5
passes "$trace" --memory gpu --fault random --seed 7
expect_json "$result" '.nodes == 3 and (.operations | length) == 36'
simulated=$(counts)
passes "$trace" --on live
[[ $(counts) == "$simulated" ]] || fail "live sent $(counts), the simulator $simulated"

# Inside a node nothing uses the plugin, and the platform's figures decide the time.
railyard generate all_gather --ranks 4 --ranks-per-node 4 --bytes 64M -o "$trace"
printf 'version = 1\nbase = p5\nintra_gbps = 80\n' >"$scratch/slow"
passes "$trace" --platform "$scratch/slow"
expect_json "$result" '.messages == 0 and (.operations[0].busbw | . > 9 and . <= 10)'

# Absent ranks take part, and comms used in opposite orders do not deadlock.
write 3 <<'LINES'
{"type":"comm","comm":0,"size":2}
{"type":"comm","comm":1,"size":3}
{"type":"collective","rank":0,"comm":0,"seq":1,"op":"all_reduce","bytes":4096,"time_ns":0}
{"type":"collective","rank":0,"comm":1,"seq":1,"op":"broadcast","bytes":4096,"time_ns":0}
{"type":"collective","rank":0,"comm":1,"op":"send","peer":2,"bytes":100,"time_ns":5000000}
{"type":"collective","rank":1,"comm":1,"seq":1,"op":"broadcast","bytes":4096}
{"type":"collective","rank":1,"comm":0,"seq":1,"op":"all_reduce","bytes":4096}
LINES
passes "$trace"
expect_output 'trace lacks, played all the same: 2'
expect_output 'to avoid a deadlock: 1'
expect_json "$result" '.messages == 4 + 2 + 1 and .time_us < 5000'
passes "$trace" --pace
expect_json "$result" '.time_us > 5000'

# A call waits for what it waited for, and one without its other half is left out.
calls() {
    write 2 <<LINES
{"type":"connection","rank":0,"connection":0,"op":"send","peer":1}
{"type":"connection","rank":1,"connection":0,"op":"recv","peer":0}
{"type":"connection","rank":0,"connection":1,"op":"recv","peer":1}
{"type":"connection","rank":1,"connection":1,"op":"send","peer":0}
{"type":"call","rank":0,"id":0,"op":"send","connection":0,"bytes":$1}
{"type":"call","rank":0,"id":1,"op":"recv","connection":1,"bytes":64}
{"type":"call","rank":0,"id":2,"op":"recv","connection":1,"bytes":64}
{"type":"call","rank":1,"id":0,"op":"recv","connection":0,"bytes":64}
{"type":"call","rank":1,"id":1,"op":"send","connection":1,"bytes":8,"after":[$2]}
LINES
}
printf 'version = 1\nbase = p5\nlatency_us = 20\n' >"$scratch/far.platform"
calls 8 ''; passes "$trace" --platform "$scratch/far.platform"
expect_output 'lacks their other half: 1'
apart=$(jq .time_us "$result")
calls 8 0; passes "$trace" --platform "$scratch/far.platform"
expect_json "$result" ".messages == 2 and .time_us > $apart + 10"

# Bad input.
calls 65 0
expect_status 2 railyard replay "$trace"
expect_output 'send 0 of rank 0 has 65 bytes, but receive 0 of rank 1 holds 64'
write 3 <<'LINES'
{"type":"comm","comm":0,"size":2}
{"type":"collective","rank":2,"comm":0,"op":"all_reduce","bytes":8}
LINES
expect_status 2 railyard replay "$trace" --timeline "$scratch/never"
expect_output 'trace:3: rank 2 is no member of comm 0'
expect_status 2 railyard replay traces/library/pipeline.jsonl --against "$trace"
expect_status 2 railyard replay traces/library/pipeline.jsonl --protocol ll,fast
expect_status 2 railyard generate all_gather --ranks 2 --bytes 8 --algorithm tree -o "$scratch/never"
expect_status 2 railyard generate all_reduse --ranks 2 --bytes 8 -o "$scratch/never"
expect_output 'did you mean all_reduce'
[[ ! -e $scratch/never ]] || fail "a refused command left a file"

# Each check catches a plugin with the matching defect, and the printed command repeats it.
railyard generate all_reduce --ranks 3 --bytes 64K --max-bytes 4M --factor 64 --protocol simple -o "$trace"
mutant=(railyard replay "$trace" --plugin "$BUILD/test/libnccl-net-mutant.so" --memory gpu)
expect_status 0 "${mutant[@]}"
while read -r defect symptom; do
    NCCL_NET_MUTANT=$defect expect_status 1 "${mutant[@]}"
    expect_output "$symptom"
done <<'DEFECTS'
receives-swapped is wrong from byte
flush-does-nothing is wrong from byte
receive-done-at-first-stripe is wrong from byte
empty-send-skipped is wrong from byte
short-send-is-error gave nccl
DEFECTS
observed=$(grep observed "$scratch/output")
expect_status 1 eval "$(sed -n 's/^  repeat *//p' "$scratch/output")"
[[ $(grep observed "$scratch/output") == "$observed" ]] || fail "the repeat command saw something else"

# A lost peer is reported, not waited for.
expect_status 1 railyard replay "$trace" --fault kill:rank=1:at=600us
expect_output 'rank 1'
railyard generate all_reduce --ranks 2 --ranks-per-node 2 --bytes 1G -o "$trace"
expect_status 1 railyard replay "$trace" --fault kill:rank=1:at=2ms
expect_output 'rank 1 was killed'
