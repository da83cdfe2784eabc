#include "traces/job/store.h"

#include <stdlib.h>

void *store_zeroed(size_t count, size_t size)
{
    return must_have(calloc(count ? count : 1, size));
}

void *store_grown(void *items, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;
    return full ? must_have(reallocarray(items, count ? 2 * count : 1, size)) : items;
}

uint32_t *index_at(struct table *index, const int64_t *key, size_t length)
{
    bool added;
    index->value_size = sizeof(uint32_t);
    uint32_t *position = table_get(index, key, length, &added);
    if (added)
        *position = NO_INDEX;
    return position;
}

uint32_t index_find(const struct table *index, const int64_t *key, size_t length)
{
    const uint32_t *position = table_find(index, key, length);
    return position ? *position : NO_INDEX;
}
