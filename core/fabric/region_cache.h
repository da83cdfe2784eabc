/* Finds the live registration that covers a range. */
#ifndef RAILYARD_CORE_FABRIC_REGION_CACHE_H
#define RAILYARD_CORE_FABRIC_REGION_CACHE_H

#include "core/fabric/region.h"

/* Empty when zeroed. It allocates nothing. */
struct region_cache {
    struct range_tree trees[2][REGION_WINDOW + 1]; /* by on_device and access */
    size_t count;
};

/* Prefers the one with the least access. */
struct region *region_cache_find(const struct region_cache *cache,
                                 const struct memory_range *range);
void region_cache_add(struct region_cache *cache, struct region *region);
void region_cache_remove(struct region_cache *cache, struct region *region);

#endif
