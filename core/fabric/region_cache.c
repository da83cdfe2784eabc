#include "core/fabric/region_cache.h"

#include "core/base/list.h"
#include "core/base/numbers.h"

struct region *region_cache_find(const struct region_cache *cache, const struct memory_range *range)
{
    bool window = range->access == REGION_WINDOW;
    for (unsigned access = range->access; access <= larger(range->access, REGION_TARGET);
         access++) {
        struct range_node *node = range_tree_find(&cache->trees[range->on_device][access],
                                                  (uintptr_t)range->start, range->size);
        struct region *region = node ? owner_of(node, struct region, in_cache) : NULL;
        if (region && (!window || region->range.size == range->size))
            return region;
    }
    return NULL;
}

void region_cache_add(struct region_cache *cache, struct region *region)
{
    const struct memory_range *range = &region->range;
    range_tree_insert(&cache->trees[range->on_device][range->access], &region->in_cache,
                      (uintptr_t)range->start, range->size);
    cache->count++;
}

void region_cache_remove(struct region_cache *cache, struct region *region)
{
    const struct memory_range *range = &region->range;
    range_tree_remove(&cache->trees[range->on_device][range->access], &region->in_cache);
    cache->count--;
}
