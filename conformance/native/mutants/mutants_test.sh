#!/usr/bin/env bash
# Every MUST of the native API has a mutant, and its case catches it.
source scripts/testing.sh
table=conformance/native/mutants/mutants.tsv
[[ -z ${SANITIZED:-} ]] || skip "the mutants are hunted in the optimised build"
export RAILYARD_TRANSPORT=rdma RAILYARD_NATIVE_LIBRARY=$BUILD/test/librailyard-mutant.so

rules=$(grep -ohE '"[A-Z]+-[0-9]+", RULE_MUST' conformance/native/*.c | cut -d '"' -f 2)
for rule in $rules; do
    grep -q $'\t'"$rule"$'\t' "$table" || fail "$rule has no mutant"
done

mkdir "$scratch/include"
cp "$BUILD"/include/*.h "$scratch/include"
echo '#include <rdma/fabric.h>' >>"$scratch/include/railyard.h"

# With no defect awake, this build passes: what follows is the defects' doing.
expect_status 0 railyard check --rule MSG --rule RMA --rule STREAM

hunt() {
    local name=$1 rule=$2 case=$3 headers=$BUILD/include
    [[ $name != header-* ]] || headers=$scratch/include
    # shellcheck disable=SC2016 # jq expands it
    NATIVE_MUTANT=$name RAILYARD_NATIVE_HEADERS=$headers "$BUILD/bin/railyard" check --case "$case" \
        --no-shrink --json - 2>/dev/null |
        "${JQ:-jq}" -r --arg name "$name" --arg rule "$rule" '[.results[] | select(.rule == $rule and .status == "fail")] |
            if . == [] then "MISSED \($name)" else "caught \($name): \(.[0].observed)" end'
}
export -f hunt
export BUILD scratch
# shellcheck disable=SC2016 # the inner shell expands it
tail -n +2 "$table" | cut -f 1-3 | xargs -P "$(nproc)" -L 1 bash -c 'hunt "$@"' - | tee "$scratch/hunt"
(($(grep -c '^caught' "$scratch/hunt") == $(wc -l <"$table") - 1)) || fail "a mutant got away"
