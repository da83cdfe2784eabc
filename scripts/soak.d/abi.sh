# shellcheck shell=bash
# `abi --against` catches every generated slip that changes behaviour, and no seed raises an alarm.
source scripts/testing.sh

TIMEFORMAT='every version against its baseline: %R s, %U + %S s of processor time'
time expect_status 0 railyard abi --against conformance/abi/railyard.json
conformance/mutants/slips/hunt >"$scratch/hunt" || fail "$(grep '^MISSED' "$scratch/hunt")"
tail -n 1 "$scratch/hunt"
for seed in {2..101}; do
    expect_status 0 railyard abi --against conformance/abi/railyard.json --seed "$seed"
done
