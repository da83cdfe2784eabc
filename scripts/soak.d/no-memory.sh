# shellcheck shell=bash
# A rank whose every allocation fails from some point on, for each point of a first connection.
# Whoever cannot go on gets an error.
source scripts/testing.sh

for machines in "--provider efa-direct" "--platform tcp"; do
    for rank in 0 1; do
        for after in {0..120}; do
            # shellcheck disable=SC2086 # the machines are two words
            railyard check --abi 12 --rule CONN-3 $machines --no-shrink \
                --fault "fail:call=memory:rank=$rank:after=$after:count=all" >"$scratch/output"
            expect_output ' 0 failed'
        done
    done
done
