# shellcheck shell=bash
# Every byte of every put is checked, also where a window is too small to hold them all.
source scripts/testing.sh

# Ranks 0 and 2 put 160 MiB each to rank 1, which answers with a little. Rank 2 puts in groups.
put() { echo "{\"type\":\"call\",\"rank\":$1,\"id\":$2,\"op\":\"put\",\"peer\":$3,\"bytes\":$4,\"after\":[${5:-}]}"; }
{
    echo '{"format":"railyard-trace","version":1,"ranks":3}'
    put 1 0 0 100
    after=
    for id in {0..19}; do
        put 0 "$id" 1 $((8 << 20)) "$after"
        ((id % 5 != 0)) || echo '{"type":"group_start","rank":2}'
        put 2 "$id" 1 $((8 << 20))
        ((id % 5 != 4)) || echo '{"type":"group_end","rank":2}'
        after=$id
    done
} >"$scratch/trace"

expect_status 0 railyard replay "$scratch/trace" --json "$scratch/result"
expect_json "$scratch/result" '.messages == 41 and (.notes[0] | test("^pauses.*: 2$"))'

# The second put of a ring is overwritten later; the last is not.
for lost in 1:1 19:2; do
    RAILYARD_NATIVE_LIBRARY=$BUILD/test/traces/replay/liblost-put.so LOST_PUT=${lost%:*} \
        expect_status 1 railyard replay "$scratch/trace" --on live
    expect_output "to rank 1 are wrong from byte .* in lap ${lost#*:}"
done
