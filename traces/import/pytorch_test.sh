#!/usr/bin/env bash
source scripts/testing.sh
source traces/import/testing.bash

fixtures=traces/import/fixtures dumps=$scratch/dumps

imports "$fixtures/dump_0.json"
holds '[.[] | select(.type == "collective") | [.op, .seq, .bytes, .state, .duration_ns]] == [
    ["all_reduce", 1, 128, null, 1500000], ["send", null, 128, null, null], ["all_reduce", 2, 128, null, null]]'
mv "$scratch/trace" "$scratch/from-json"
for protocol in 2 5; do
    imports "$fixtures/protocol${protocol}_rank0.pickle"
    cmp -s "$scratch/trace" "$scratch/from-json" || fail "pickle protocol $protocol differs from JSON"
done

mkdir "$dumps"
for rank in 0 1 2; do cp "$fixtures/dump_0.json" "$dumps/rank_$rank.json"; done
echo 'notes on the incident' >"$dumps/README"
imports "$dumps"
reports '.skipped.foreign_files == 1'
shows '.ranks == 3 and .stalled_ranks == [] and .operations.all_reduce == 2'

for rank in 0 2; do jq '.entries[3].state = "started"' "$fixtures/dump_0.json" >"$dumps/rank_$rank.json"; done
jq 'del(.entries[3])' "$fixtures/dump_0.json" >"$dumps/rank_1.json"
echo 'gpu-c:5:5 [0] NCCL INFO comm 0x1 rank 1 nranks 3 cudaDev 0 busId 10 - Init COMPLETE' >"$dumps/log"
imports "$dumps"
shows '.stalled_ranks == [1] and .stalled_hosts == ["gpu-c"] and .waits[0].seq == 2'
# A dump of unfinished entries only: pg_status shows that rank 1 is past the collective.
jq '.entries = []' "$fixtures/dump_0.json" >"$dumps/rank_1.json"
imports "$dumps"
shows '.stalled_ranks == []'
head -c 600 "$fixtures/protocol2_rank0.pickle" >"$dumps/rank_1.json"
imports "$dumps"
reports '.skipped.cut_files == 1 and .missing_ranks == 1'
refuses 'rank_1.json: byte [0-9]+: the pickle is cut short' "$dumps/rank_1.json"
refuses 'both of rank 0' "$fixtures/dump_0.json" "$dumps/rank_0.json"

# Old dumps list no members, so a subgroup is those that show it.
mkdir "$scratch/old"
for rank in 0 2; do
    echo '{"version": "1.0", "entries": [{"pg_id": 3, "seq_id": 9, "profiling_name": "nccl:all_reduce",
        "state": "started", "input_sizes": [[5]], "output_sizes": [[5]]}]}' >"$scratch/old/dump$rank"
done
imports "$scratch/old"
shows '.ranks == 3 and .stalled_ranks == [] and .operation_bytes.all_reduce == 20'

# A pickle of an object, collections.OrderedDict().
printf '\x80\x02ccollections\nOrderedDict\n)R.' >"$dumps/rank_1.json"
refuses 'opcode 0x63 would import or call' "$dumps"

imports "$fixtures/profile.json"
holds '.[0].ranks == 8 and any(.[]; .members == [1, 3, 5, 7])
    and [.[] | select(.type == "collective") | [.rank, .op, .bytes, .peer, .time_ns, .duration_ns]] ==
    [[3, "all_gather", 128, null, 100000, 12500], [3, "send", 16, 5, 120000, null]]'
grep -v 'Collective name' "$fixtures/profile.json" >"$scratch/old.json"
imports "$scratch/old.json"
shows '.operations == {all_gather: 1} and .operation_bytes.all_gather == 256'
head -c -60 "$fixtures/profile.json" >"$scratch/cut.json"
imports "$scratch/cut.json"
reports '.collectives == 2 and (.notes | test("cut short at line"))'
sed '4s/"ts"/ts/' "$fixtures/profile.json" >"$scratch/damaged.json"
refuses 'damaged.json:4: bad JSON' "$scratch/damaged.json"
printf '{"traceEvents": %0100d' 0 | tr 0 '[' >"$scratch/deep.json"
refuses 'nested more than 64' "$scratch/deep.json"
