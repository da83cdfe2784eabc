#!/usr/bin/env bash
# The rules for GIN, RMA and tuner tables: each has a mutant, and ours keep them live.
# conformance/railyard_test.sh checks ours on the simulator.
source scripts/testing.sh

mutant=$BUILD/test/libnccl-gin-mutant.so tuner=$BUILD/test/libnccl-tuner-mutant.so json=$scratch/out.json
table=conformance/gin/mutants/mutants.tsv

expect_status 0 railyard check --on live --provider tcp --brief --case gin-random-accesses --abi 11 --abi 16
expect_output '^4 passed, 0 failed, 0 skipped'
if [[ ${SANITIZED:-} ]]; then
    RAILYARD_TRANSPORT=rdma expect_status 0 railyard check --brief --abi 16 --rule GIN-3 --rule GIN-9 \
        --rule GIN-24 --rule GIN-26 --rule GIN-32
    exit 0
fi

# A library with only a tuner is checked by a tuner's rules alone.
expect_status 0 railyard check "$tuner" --json "$json" --html "$scratch/page"
expect_json "$json" '[.results[] | [.interface, .status]] | length == 15 and unique == [["tuner", "pass"]]'
grep -q 'The tuner tables' "$scratch/page" || fail "the page has no table for the tuner"
expect_status 2 railyard check --abi 16
expect_output 'With --rule GIN'

echo 'char ncclRmaPlugin_v17[256];' | cc -shared -x c - -x none -Wl,--no-as-needed \
    "$(realpath "$tuner")" -o "$scratch/newer.so"
expect_status 0 railyard check "$scratch/newer.so" --rule GIN-27
expect_output 'also exports ncclRmaPlugin_v17, which goes unchecked'

# The plugin declines when told to, and that is no pass.
RAILYARD_GIN=0 expect_status 0 railyard check --case gin-one-way
expect_output 'the plugin declines GIN here'

expect_status 0 railyard check --list --rule GIN --json "$json"
uncovered=$(jq -r '.rules[].rule' "$json" | sort | comm -23 - <(cut -f 2 "$table" | sort -u))
[[ -z $uncovered ]] || fail "no mutant breaks: $uncovered"
# One for each thing that the driver watches; scripts/soak hunts them all.
conformance/gin/mutants/hunt '^(signal-(in|bef|on)|done-at|unpins|handles-kept|tuner-re)' >"$scratch/hunt" ||
    fail "$(grep -v '^caught' "$scratch/hunt")"

# railyard abi names the table, the version and the call.
expect_status 0 railyard abi "$tuner" --save "$scratch/tuner.json"
GIN_MUTANT=tuner-v3-narrows-size expect_status 1 railyard abi "$tuner" --against "$scratch/tuner.json" \
    --json "$json" --junit "$scratch/junit"
expect_json "$json" '([.tuner.changes[].abi] | unique) == [3] and .tuner.findings != []'
grep -q 'tuner v3 is as in the baseline"><failure' "$scratch/junit" || fail "JUnit lacks the change"
GIN_MUTANT=v14-swaps-offsets expect_status 1 railyard abi "$mutant" --table gin --abi 13 --abi 14 \
    --against conformance/abi/railyard.json
expect_output '^  v14 changed in iput'
