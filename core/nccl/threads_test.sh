# shellcheck shell=bash
# The plugin under ThreadSanitizer, driven by NCCL's threads. RULES='THR CLOSE PROG' does more.
source scripts/testing.sh

[[ -z ${SANITIZED:-} ]] || skip "two sanitisers do not mix"

# This is also the one build for a node that lacks LTTng's headers.
tree=$(realpath --relative-to=. "$BUILD")/tsan-untraced
make -s -j"$(nproc)" plugin BUILD="$tree" SANITIZE=thread CFLAGS='-O0 -g1' TRACEPOINTS=no
! grep -rl lttng "$tree" || fail "TRACEPOINTS=no still uses LTTng"
setarch -R true || skip "ThreadSanitizer needs address randomisation turned off"

# Three of the four lanes get a worker, however few processors there are.
# The command is not instrumented, so its atomic flag around rank_waiting goes unseen. And
# region_match watches a buffer while it fills, as a GPU does.
printf 'race:%s\n' rank_waiting region_match >"$scratch/suppressions"
for rule in ${RULES:-THR}; do
    expect_status 0 setarch -R env LD_PRELOAD="$(cc -print-file-name=libtsan.so)" \
        TSAN_OPTIONS="log_path=$scratch/race:suppressions=$scratch/suppressions" \
        RAILYARD_WORKERS=3 "$BUILD/bin/railyard" check "$tree/lib/libnccl-net-railyard.so" --abi 12 --on live --rule "$rule"
    ! compgen -G "$scratch/race.*" >/dev/null || fail "$(head -q -n 50 "$scratch"/race.*)"
done
