#include "traces/replay/pattern.h"

#include "common/payload.h"
#include "traces/job/store.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

_Static_assert(PATTERN_PERIOD + PATTERN_STRETCH <= PATTERN_BYTES, "a stretch never wraps");

void pattern_init(struct pattern *pattern)
{
    NEW_ARRAY(pattern->bytes, PATTERN_BYTES);
    for (size_t at = 0; at < PATTERN_BYTES; at += PATTERN_PERIOD)
        payload_fill(pattern->bytes + at, MIN(PATTERN_PERIOD, PATTERN_BYTES - at), 1, 0);
}

void pattern_free(struct pattern *pattern)
{
    free(pattern->bytes);
}

char *pattern_at(const struct pattern *pattern, uint64_t key, uint64_t offset)
{
    return pattern->bytes + (128 * (key % PATTERN_STARTS) + offset) % PATTERN_PERIOD;
}

void painter_open(struct painter *painter, const struct pattern *pattern, struct rank *rank,
                  bool on_gpu)
{
    if (on_gpu && !rank_has_device(rank))
        rank_skip(rank, "GPU buffers need a GPU, and this rank has none");
    *painter = (struct painter){pattern, rank, on_gpu ? RANK_DEVICE : RANK_HOST, NULL, false};
    if (on_gpu)
        NEW_ARRAY(painter->scratch, PATTERN_STRETCH);
}

void painter_close(struct painter *painter)
{
    free(painter->scratch);
}

void painter_fill(const struct painter *painter, char *buffer, uint64_t size, uint64_t key,
                  uint64_t offset)
{
    for (uint64_t at = 0; at < size; at += PATTERN_STRETCH)
        rank_write(painter->rank, painter->memory, buffer + at,
                   pattern_at(painter->pattern, key, offset + at), MIN(size - at, PATTERN_STRETCH));
}

uint64_t painter_check(const struct painter *painter, const char *buffer, uint64_t size,
                       uint64_t key, uint64_t offset)
{
    for (uint64_t at = 0; at < size; at += PATTERN_STRETCH) {
        size_t length = MIN(size - at, PATTERN_STRETCH), same = 0;
        const char *got = buffer + at, *wanted = pattern_at(painter->pattern, key, offset + at);
        if (painter->scratch) {
            (painter->patient ? rank_read : rank_peek)(painter->rank, painter->memory,
                                                       painter->scratch, got, length);
            got = painter->scratch;
        }
        if (memcmp(got, wanted, length) == 0)
            continue;
        while (same + 1 < length && got[same] == wanted[same])
            same++;
        return at + same;
    }
    return size;
}
