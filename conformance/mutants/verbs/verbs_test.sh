#!/usr/bin/env bash
# The verbs specimen passes on the simulated device, repeats, and has each of its mutants caught.
source scripts/testing.sh

specimen=$BUILD/test/libnccl-net-verbs.so
nccl=$BUILD/test/libnccl.so.2

expect_status 0 railyard check "$specimen" --brief --own-cases --rule VERBS --rule SOCK --rule CLOSE-1 \
    --json "$scratch/sound.json"
expect_output 'simulated ib, ib, 8 rails'
expect_json "$scratch/sound.json" '[.results[] | select(.status != "pass").rule] == ["SOCK-3"]'

seeds() {
    railyard check "$specimen" --case random-calls --messages 20 --platform roce --seeds 8 --json - \
        2>/dev/null | jq -c '.results[0] | .status, .cases[0].digest_of_all'
}
first=$(seeds)
[[ $first == '"pass"'* && $first == "$(seeds)" ]] || fail "the seeds gave $first, and then $(seeds)"

# NCCL's own tables are found by the symbol table, and their version by the release.
expect_status 0 railyard check "$nccl" --case close-null
expect_output 'at v9: simulated ib'
strip -o "$scratch/stripped.so" "$nccl"
expect_status 2 railyard check "$scratch/stripped.so"
expect_output 'is NCCL 2.24.3 without the symbols'
LC_ALL=C sed 's/version 2.24.3/version 2.28.9/' "$nccl" >"$scratch/other.so"
expect_status 2 railyard check "$scratch/other.so"
expect_output 'an interface unknown here'
expect_status 2 railyard check "$nccl" --net ofi
expect_output 'takes IB or Socket'
expect_status 2 railyard check "$specimen" --net Socket
expect_output '--net chooses a transport of libnccl'
expect_status 2 railyard check "$specimen" --provider tcp
expect_output 'ib or roce'

[[ ${SANITIZED:-} ]] || TABLE=conformance/mutants/verbs/mutants.tsv SPECIMEN=$specimen \
    conformance/mutants/hunt >"$scratch/hunt" || fail "$(grep -v '^caught' "$scratch/hunt")"
