#!/usr/bin/env bash
# The promises about load and failure each catch a defect that is planted in our own transport.
source scripts/testing.sh
[[ -z ${SANITIZED:-} ]] || skip "the mutants are hunted in the optimised build"
plugin=$BUILD/test/libnccl-net-railyard-mutant.so
export RAILYARD_TRANSPORT=rdma RAILYARD_NATIVE_LIBRARY=$BUILD/test/librailyard-mutant.so

rows=$(tail -n +2 conformance/native/mutants/transport.tsv)
while IFS=$'\t' read -r name rule words _; do
    read -ra options <<<"$words"
    [[ $rule == LOAD-[67] ]] || options+=("$plugin" --abi 12)
    # A mutant is caught only if the same run passes while it sleeps.
    expect_status 0 railyard check "${options[@]}" --jobs 1
    NATIVE_MUTANT=$name expect_status 1 railyard check "${options[@]}" --jobs 1 --no-shrink --fail-fast \
        --json "$scratch/hunt.json"
    expect_json "$scratch/hunt.json" "any(.results[]; .rule == \"$rule\" and .status == \"fail\")"
    jq -r --arg name "$name" '"caught \($name): \(first(.results[] | select(.status == "fail")).observed)"' \
        "$scratch/hunt.json"
done <<<"$rows"

"$BUILD/test/backwards-copy-mutant" >"$scratch/output" || true
grep -a '^skip' "$scratch/output" || expect_output 'no_flag_is_stored_before_its_data \.\.\.FAILED'
expect_output 'copies_exactly_its_range_at_any_alignment \.\.\.passed'
