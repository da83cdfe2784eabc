#!/usr/bin/env bash
# The suite passes the sound specimen, and catches each of its mutants under the right rule.
source scripts/testing.sh

table=conformance/mutants/mutants.tsv
specimen=$BUILD/test/libnccl-net-mutant.so
column() { tail -n +2 "$table" | cut -f "$1" | grep . | sort -u; }

# Sanitisers would report the mutants' memory errors before the suite could.
if [[ ${SANITIZED:-} ]]; then
    expect_status 0 railyard check "$specimen" --abi 12 --brief --own-cases --rule VER-1 --rule GRP --rule CLOSE
    exit 0
fi

# A mutant is caught only if the same cases have nothing to say of the specimen.
mapfile -t live_rules < <(awk -F '\t' '$4 == "--on live" { print "--rule"; print $2 }' "$table")
expect_status 0 railyard check "$specimen" --no-shrink --json "$scratch/sound.json"
expect_status 0 railyard check "$specimen" --on live --abi 12 --own-cases "${live_rules[@]}" --json "$scratch/live.json"
jq -r '.results[] | select(.status == "pass") | "\(.rule)\t\(.abi)"' "$scratch"/{sound,live}.json |
    sort -u >"$scratch/passed"
# REQ-9 is about a slot that only its mutant fills.
unproven=$(column 2,3 | grep -v '^REQ-9' | comm -23 - "$scratch/passed")
[[ -z $unproven ]] || fail "the specimen does not pass: $unproven"

uncovered=$(jq -r '.results[] | select(.level == "MUST") | .rule' "$scratch/sound.json" | sort -u |
    comm -23 - <(column 2))
[[ -z $uncovered ]] || fail "no mutant breaks: $uncovered"
(($(column 5 | wc -l) == 24)) || fail "not all 24 classes of field bug have a mutant"

conformance/mutants/hunt >"$scratch/hunt" || fail "$(grep -v '^caught' "$scratch/hunt")"
