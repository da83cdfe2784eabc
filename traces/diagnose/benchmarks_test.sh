#!/usr/bin/env bash
# Findings from nccl-tests, and comparisons of its runs.
source scripts/testing.sh
source traces/diagnose/testing.bash

table 40 a b >"$input"; finds ''
{ heading all_reduce_perf a b && rows 40; } >"$input"; finds ''
{ heading all_reduce_perf a b && rows 40 2; } >"$input"; finds 'cut-short - -'
expect_output 'stopped after 4 MiB, short of its 16 MiB'
echo "b: Test CUDA failure common.cu:9 'out of memory'" >>"$input"; finds 'cut-short - b; cut-short - -'
{ table 40 a b && heading sendrecv_perf a b; } >"$input"; finds 'cut-short - -'
expect_output 'sendrecv run on a and b began'
{ heading all_reduce_perf a b && rows 40 3 96 && echo '# Out of bounds values : 4 FAILED' && echo ' .. a pid 7: Test failure common.cu:1'; } >"$input"
finds 'wrong-values - -'
expect_output 'from 4 MiB'
table 40 a b | sed -E 's/( 0)( [0-9]+\.00 40)/\1[1,0]<stdout>: \2/; /Out of/d' >"$input"; finds ''

paste -d '\n' <(table 40 a) <(table 50 b) | sed -E 's/ [45]0.00 0/ 0.00 0/g' >"$input"; finds 'separate-jobs - -'
expect_json "$scratch/show.json" '[.by_rank[].host] == ["a", "b"] and (.findings[0].text | test("without MPI"))'
{ table 40 a && table 40 b; } >"$input"; finds 'separate-jobs - -'
{ table 40 a b && table 40 c d; } >"$input"; finds 'separate-jobs - -'
{ table 40 a b && table 41 a b; } >"$input"; finds ''

# pairs PAIR:SPEED...
pairs() {
    rm -rf "$scratch/runs" && mkdir "$scratch/runs"
    for pair; do table "${pair#*:}" "${pair:0:1}" "${pair:1:1}" >"$scratch/runs/$pair"; done
}
pairs ab:40 ac:38 bd:41 cd:37; finds '' "$scratch/runs"
pairs ab:40 ac:10 bd:41 cd:10; finds 'slow-host - c' "$scratch/runs"
pairs ab:40 ac:40 ad:40 bc:40 bd:12 cd:40; finds 'slow-host - -' "$scratch/runs"
expect_output 'link between b and d'
pairs ab:40 cd:40 ef:12; finds 'slow-host - -' "$scratch/runs"
expect_json "$scratch/show.json" '.findings[0].suspect_hosts == ["e", "f"]'

{ informs 0 'NCCL version 2.21.5' && starts 4 Socket && informs 0 'NCCL_ALGO set by environment to Tree' && table 10 h0 h0 h1 h1; } >"$input"
{ informs 0 'NCCL version 2.27.5' && starts 4 && table 40 h0 h0 h1 h1; } >"$scratch/vendor"
finds 'socket-fallback - h0,h1' "$input" --against "$scratch/vendor" --html "$scratch/page"
expect_json "$scratch/show.json" '.against | (.operations | length == 3 and all(.ratio > 3.9 and .ratio < 4.1)) and
    (.differences | map([.name, .value, .against]) ==
        [["NCCL", "2.21.5", "2.27.5"], ["network", "Socket", "IB"], ["NCCL_ALGO", "Tree", "not set"]])'
grep -q 'the other run' "$scratch/page" || fail "the page lacks the other run"
starts 4 >"$scratch/vendor"
expect_status 2 railyard show "$input" --against "$scratch/vendor"
expect_output 'compares measured times'

# Users' text stays text, and the page needs no other file.
table 40 '<script>a' b >"$input"; finds '' "$input" --html "$scratch/page"
! grep -qE '<script|https?:|src=' "$scratch/page" || fail "the page has a script or a link"
grep -qE '&(lt|#60);script' "$scratch/page" || fail "the page lacks the host"

# Many failed runs are one finding, which names a host only if it is in them all.
for host in b c d; do heading sendrecv_perf a "$host"; done >"$input"; finds 'cut-short 0 a'
heading sendrecv_perf b c >>"$input"; finds 'cut-short - -'
expect_output '4 runs stopped or failed, 3 with a'
