# shellcheck shell=bash
# Every rule on the Slingshot profile, and then under random faults.
source scripts/testing.sh

expect_status 0 railyard check --provider cxi
tail -n 1 "$scratch/output"
expect_status 0 railyard check --provider cxi --abi 12 --seeds 20
tail -n 1 "$scratch/output"
