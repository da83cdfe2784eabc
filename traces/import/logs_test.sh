#!/usr/bin/env bash
source scripts/testing.sh
source traces/import/testing.bash

log=traces/import/fixtures/nccl.log table=traces/import/fixtures/nccl-tests.txt input=$scratch/input

imports "$log"
reports '.skipped.foreign_lines == 1'
shows '.ranks == 4 and .operations == {all_reduce: 1, all_gather: 1, broadcast: 2, send: 1, recv: 1}
    and .operation_bytes.all_gather == 2048 and .stalled_ranks == [] and .by_rank[2].host == "gpu-b"'
holds '[.[] | select(.type == "comm") | .members] == [null, [0, 2], [1, 3]]
    and any(.[]; .op == "send" and .rank == 1 and .peer == 3 and .bytes == 40)
    and any(.[]; .op == "broadcast" and .rank == 0 and .root == 2)
    and any(.[]; .protocol == "ll128" and .channels == 2) and any(.[]; .members == [0, 1, 3, 2])'

# same_from FILE COMMAND...: the filter changes nothing in the trace.
same_from() {
    imports "$1"
    mv "$scratch/trace" "$scratch/clean"
    "${@:2}" <"$1" >"$input"
    imports "$input"
    cmp -s "$scratch/clean" "$scratch/trace" || fail "'${*:2}' changed the trace of $1"
}
for file in "$log" "$table"; do
    same_from "$file" sed 's/$/\r/'
    same_from "$file" tr '\n' '\r'
    same_from "$file" iconv -t UTF-16
    same_from "$file" gzip
    same_from "$file" sed 's/ /\xc2\xa0/g'
    same_from "$file" sed 's/^\(\[1,.]<stdout>:\)\?/ 7: /; G'
    same_from "$file" sed 's/^\(\[1,.]<stdout>:\)\?/\x1b[36m2025-01-02T03:04:05.678Z pod\/a-1\x1b[0m /'
done

grep -v 'gpu-b:700.*AllReduce' "$log" >"$input"
imports "$input"
shows '.stalled_ranks == [2] and .stalled_hosts == ["gpu-b"] and .waits[0].op == "all_reduce"'
# Neither a rank without a log, nor a log that is cut off, is a stall.
grep -v 'gpu-b:700' "$log" >"$input"
imports "$input"
shows '.ranks == 4 and .stalled_ranks == [] and .by_rank[2].missing'
head -c -40 "$log" >"$input"
imports "$input"
reports '.skipped.damaged_lines == 1'
shows '.stalled_ranks == []'
# Without INIT lines, the launcher's prefix gives the rank.
grep 'AllGather' "$log" | sed 's/gpu-a/gpu-z/' >"$input"
imports "$input"
shows '.by_rank[0].host == "gpu-z" and .operations == {all_gather: 1}'

grep -v opCount "$log" >"$input"
refuses 'input:1: .*NCCL_DEBUG_SUBSYS=INIT,COLL' "$input"

imports "$table"
holds '[.[] | select(.type == "collective") | [.op, .root, .bytes, .duration_ns]] ==
    [["reduce", 1, 1024, 20500], ["reduce", 1, 1048576, 100000], ["reduce", 1, 1073741824, 25000000]]'

# Older tables do not name their operation.
table_is() {
    echo "$3" >"$input"
    imports "$input" "${@:4}"
    shows ".operations == {$1: 1} and .ranks == $2"
}
table_is all_reduce 8 '1073741824 268435456 float sum 10000 107.37 187.90 2e-07 10000 107.37 187.90 2e-07'
table_is all_gather 4 '4096 256 float 10.24 0.40 0.30 0e+00 10.24 0.40 0.30 0e+00'
table_is reduce_scatter 4 '4096 256 float sum -1 10.24 0.40 0.30 0 10.24 0.40 0.30 0'
table_is all_to_all 4 '4096 256 float none -1 10.24 0.40 0.30 0 10.24 0.40 0.30 N/A'
table_is broadcast 3 '4096 1024 float 0 10.24 0.40 0.40 0e+00 10.24 0.40 0.40 0e+00' --ranks 3
refuses 'input:1: .*give --ranks' "$input"
table_is scatter 4 '4096 256 float none 0 10.24 0.40 0.30 0 10.24 0.40 0.30 0' --operation scatter
refuses 'input:1: .*give --operation' "$input"

refuses 'Makefile:1: no line is from NCCL' Makefile
refuses 'cannot read .*absent' "$scratch/absent"
: >"$input"
refuses 'the file is empty' "$input"
cp "$log" "$input"
expect_status 2 railyard import "$input" -o "$input"
cmp -s "$log" "$input" || fail "the input was overwritten"
