# shellcheck shell=bash
# SEEDS seeds on the InfiniBand transport of the libnccl.so.2 that NCCL names, twice: once on one
# worker and once on two. Every run has to repeat, whatever its verdict.
source scripts/testing.sh
[[ ${NCCL:-} ]] || skip "set NCCL to the path of a libnccl.so.2"

for jobs in 1 2; do
    railyard check "$NCCL" --case random-calls --messages 20 --seeds "${SEEDS:-1000}" --no-shrink \
        --jobs "$jobs" --json "$scratch/all.json" | tail -n 2 || (($? == 1))
    jq -S '[.results[] | [.rule, (.cases[] | .runs, .failures, .digest_of_all)]]' "$scratch/all.json" \
        >"$scratch/$jobs.json"
done
expect_json "$scratch/1.json" 'any(.[0] == "SEQ-1" and .[3] != null)'
diff "$scratch"/{1,2}.json || fail "the seeds did not repeat"
