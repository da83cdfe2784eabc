#include "core/fabric/region_cache.h"

#include "core/base/numbers.h"

#include <stdlib.h>
#include <string.h>

/* How many regions start at or before `start`. */
static size_t count_up_to(const struct region_cache *cache, const void *start)
{
    size_t low = 0, high = cache->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uintptr_t)cache->sorted[middle]->range.start <= (uintptr_t)start)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct region *region_cache_find(const struct region_cache *cache, const struct memory_range *range)
{
    for (size_t i = count_up_to(cache, range->start); i-- > 0;) {
        const struct memory_range *held = &cache->sorted[i]->range;
        if ((uintptr_t)range->start - (uintptr_t)held->start > cache->longest)
            break;
        if (held->on_device == range->on_device && held->access >= range->access &&
            range_covers(held->start, held->size, range->start, range->size))
            return cache->sorted[i];
    }
    return NULL;
}

void region_cache_add(struct region_cache *cache, struct region *region)
{
    if (cache->count == cache->capacity) {
        size_t capacity = larger(2 * cache->capacity, 16);
        struct region **sorted = realloc(cache->sorted, capacity * sizeof *sorted);
        if (!sorted)
            return;
        cache->sorted = sorted;
        cache->capacity = capacity;
    }
    size_t place = count_up_to(cache, region->range.start);
    memmove(&cache->sorted[place + 1], &cache->sorted[place],
            (cache->count++ - place) * sizeof *cache->sorted);
    cache->sorted[place] = region;
    cache->longest = larger(cache->longest, region->range.size);
}

void region_cache_remove(struct region_cache *cache, const struct region *region)
{
    for (size_t i = count_up_to(cache, region->range.start); i-- > 0;) {
        if (cache->sorted[i] != region)
            continue;
        memmove(&cache->sorted[i], &cache->sorted[i + 1],
                (--cache->count - i) * sizeof *cache->sorted);
        break;
    }
    if (cache->count == 0)
        cache->longest = 0;
}

void region_cache_destroy(struct region_cache *cache)
{
    free(cache->sorted);
    *cache = (struct region_cache){0};
}
