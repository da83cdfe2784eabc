#include "core/fabric/region_cache.h"

#include "core/base/list.h"

struct region *region_cache_find(const struct region_cache *cache, const struct memory_range *range)
{
    for (unsigned access = range->access; access <= REGION_TARGET; access++) {
        struct range_node *node = range_tree_find(&cache->trees[range->on_device][access],
                                                  (uintptr_t)range->start, range->size);
        if (node)
            return owner_of(node, struct region, in_cache);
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
