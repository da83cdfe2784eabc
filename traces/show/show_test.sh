#!/usr/bin/env bash
source scripts/testing.sh

trace=$scratch/trace

# job ENTRY...: four ranks, with comms 0 (all), 1 (0, 1) and 2 (2, 3).
# An entry is "RANK COMM SEQ OP STATE", and may end with more JSON.
job() {
    local entry rank comm seq op state more
    {
        echo '{"format":"railyard-trace","version":1,"ranks":4}'
        echo '{"type":"comm","comm":0,"size":4}'
        echo '{"type":"comm","comm":1,"size":2,"members":[0,1]}'
        echo '{"type":"comm","comm":2,"size":2,"members":[2,3]}'
        for entry in "$@"; do
            read -r rank comm seq op state more <<<"$entry"
            printf '{"type":"collective","rank":%d,"comm":%d,"seq":%d,"op":"%s","state":"%s"%s}\n' \
                "$rank" "$comm" "$seq" "$op" "$state" "${more:+,$more}"
        done
    } >"$trace"
}

stalled() {
    expect_status 0 railyard show "$trace" --json "$scratch/show.json"
    expect_json "$scratch/show.json" ".stalled_ranks == $1 and ${2:-true}"
}

job {0..3}' 0 7 all_reduce finished'
stalled '[]' '.operations == {all_reduce: 1}'
job {0..3}' 0 7 all_reduce started'
stalled '[]'
expect_output 'No rank is missing'
job {0..3}' 0 7 all_reduce finished' {0,1,3}' 0 8 all_gather scheduled'
stalled '[2]' '.waits == [{op: "all_gather", comm: 0, group: null, seq: 8, bytes: null,
    entered: [0, 1, 3], absent: [2], mismatched: []}]'
# A member that finished an all-reduce shows that everybody came.
job '0 0 7 all_reduce finished' '1 0 7 all_reduce started'
stalled '[]'
# Rank 3's dump was taken earlier than the others'.
job '3 0 5 all_reduce finished' {0..2}' 0 7 all_reduce finished' {0..2}' 0 8 all_reduce started'
stalled '[]'
# Rank 2 is late only because it waits for rank 3.
job {0,1}' 0 1 all_reduce started' '2 2 5 all_reduce started'
stalled '[3]'
# Rank 0 waits in a collective that rank 1 has issued, but behind a receive from rank 3.
job '1 0 0 recv started "peer":3' {0,1}' 1 4 all_reduce scheduled' '2 0 0 recv started "peer":0'
stalled '[3]'
job '0 1 3 send started "peer":1' '1 1 3 recv finished "peer":0'
stalled '[]'
job {0,1,2}' 0 1 all_reduce started' '3 2 1 all_reduce started'
stalled '[3]' '.deadlock'
job {0,2,3}' 0 1 all_reduce started "bytes":8' '1 0 1 all_reduce started "bytes":4'
stalled '[1]' '.waits[0].mismatched == [1]'

# Without collectives, calls tell.
call() { printf '{"type":"call","rank":%d,"id":1,"op":"recv","peer":%d,"time_ns":5}\n' "$@"; }
job
{ call 0 1 && call 1 3; } >>"$trace"
stalled '[3]'

# Text from a trace stays text; overlapping spans get a lane each.
job {0,0}' 0 1 all_reduce finished "time_ns":1700000000000000000,"duration_ns":1500'
printf '%s\n' '{"type":"rank","rank":0,"host":"a\"}\u001b[2J"}' >>"$trace"
expect_status 0 railyard show "$trace" --timeline "$scratch/timeline.json"
! grep -q $'\033' "$scratch/output" || fail "an escape reached the terminal"
expect_json "$scratch/timeline.json" '[.traceEvents[] | select(.ph == "X")]
    | (map(.tid) | unique | length) == 2 and all(.[]; .ts == 0 and .dur == 1.5)'

refused() {
    expect_status 2 railyard show "$trace" --timeline "$scratch/refused"
    expect_output "trace:$1"
    [[ ! -e $scratch/refused ]] || fail "a refused trace left a timeline"
}
bad_line() { job && echo "$1" >>"$trace" && refused "5: $2"; }
bad_line '{"type":"collective","comm":0,"op":"all_red' 'the line is cut short'
bad_line '{"type":"collective","comm":9,"op":"reduce"}' 'comm 9 is not declared'
bad_line '{"type":"collective","comm":0}' 'a collective needs "op"'
bad_line '{"type":"rank","rank":4}' '"rank" must be a whole number from 0 to 3'
bad_line '{"type":"comm","comm":3,"size":2,"members":[1,1]}' 'member 1 is listed twice'
bad_line '{"type":"call","rank":0,"id":2,"op":"send","after":[2]}' '"after" names call 2'
bad_line 'hello' 'bad JSON'
echo '{"format":"railyard-trace","version":4,"ranks":1}' >"$trace"
refused '1: trace version 4 is too new'
echo 'hello' >"$trace"
refused '1: not a Railyard trace'

# Few lines can stand for very many waiting ranks.
{
    echo '{"format":"railyard-trace","version":1,"ranks":1048576}'
    for comm in {0..999}; do
        echo "{\"type\":\"comm\",\"comm\":$comm,\"size\":1048576}"
        echo "{\"type\":\"collective\",\"comm\":$comm,\"rank\":0,\"op\":\"barrier\",\"state\":\"started\"}"
    done
} >"$trace"
refused ' its unfinished collectives lack more than 4194304 members'

# Later releases may add fields.
job '0 0 1 reduce finished "colour":{"a":[1]}'
sed -i 's/$/\r\n/' "$trace"
stalled '[]' '.operations == {reduce: 1}'
