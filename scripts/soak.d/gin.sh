# shellcheck shell=bash
# Every GIN and tuner mutant is caught, and our tables keep the rules under seeds, on each fabric.
source scripts/testing.sh

expect_status 0 railyard check "$BUILD/test/libnccl-gin-mutant.so" --rule GIN --brief
conformance/gin/mutants/hunt >"$scratch/hunt" || fail "$(grep '^MISSED' "$scratch/hunt")"
tail -n 1 "$scratch/hunt"

expect_status 0 railyard check --rule GIN --long
expect_status 0 railyard check --rule GIN --brief --on live --provider tcp
expect_status 0 railyard check --rule GIN --brief --seeds 20
expect_status 0 railyard check --case gin-random-accesses --seeds 200
expect_status 0 railyard check --case gin-random-accesses --fault random,random-fatal --seeds 100
