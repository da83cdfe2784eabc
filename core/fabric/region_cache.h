/* Finds the live registration that covers a range. */
#ifndef RAILYARD_CORE_FABRIC_REGION_CACHE_H
#define RAILYARD_CORE_FABRIC_REGION_CACHE_H

#include "core/fabric/region.h"

struct region_cache {
    struct region **sorted; /* by start */
    size_t count, capacity;
    size_t longest; /* bounds how far back a covering region can start */
};

struct region *region_cache_find(const struct region_cache *cache,
                                 const struct memory_range *range);
/* Without memory for it, the region simply stays out of the cache. */
void region_cache_add(struct region_cache *cache, struct region *region);
void region_cache_remove(struct region_cache *cache, const struct region *region);
void region_cache_destroy(struct region_cache *cache);

#endif
