#!/usr/bin/env bash
# Every trace of the library plays. A regression's note ends with the options that once failed it.
source scripts/testing.sh

for trace in traces/library/*.jsonl; do
    [[ -z ${SANITIZED:-} || $(head -n 1 "$trace") == *'"library"'* ]] || continue
    expect_status 0 railyard replay "$trace" --json "$scratch/sim.json"
    expect_json "$scratch/sim.json" '.messages > 0 and .notes == []'
    [[ $trace != *data-parallel* ]] || continue # sixteen processes would take most of the time
    expect_status 0 railyard replay "$trace" --on live --json "$scratch/live.json"
    expect_json "$scratch/live.json" "[.messages, .bytes] == $(jq -c '[.messages, .bytes]' "$scratch/sim.json")"
done

for trace in traces/library/regressions/*.jsonl; do
    note=$(head -n 1 "$trace" | jq -er '.note | split("Replay with: ")[1]')
    read -ra options <<<"$note"
    expect_status 0 railyard replay "$trace" "${options[@]}" --json "$scratch/faulty.json"
    expect_json "$scratch/faulty.json" '.faults | length > 0'
done

# What real NCCL sent is sent again in both worlds, and is what its collectives expand to.
recording=traces/library/pytorch-training.jsonl.gz
sent=$(gzip -dc $recording | jq -sc 'map(select(.type == "call" and .op == "send").bytes) | [length, add]')
for manner in --level=collectives --on=sim --on=live; do
    [[ -z ${SANITIZED:-} || $manner != --on=live ]] || continue
    expect_status 0 railyard replay $recording "${manner%=*}" "${manner#*=}" --json "$scratch/again.json"
    expect_json "$scratch/again.json" "[.messages, .bytes] == $sent"
done
