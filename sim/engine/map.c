#include "sim/engine/map.h"

#include "sim/engine/keep.h"

#define uthash_malloc(size) keep(size)
#define uthash_free(memory, size) ((void)0)
#define HASH_FUNCTION(key, size, hash) ((hash) = *(const uint64_t *)(key)*0x9e3779b97f4a7c15 >> 32)
#include <uthash.h>

struct map_item {
    uint64_t key;
    void *value;
    UT_hash_handle hh;
};

static struct map_item *find(const struct map *map, uint64_t key)
{
    struct map_item *item;
    HASH_FIND(hh, map->items, &key, sizeof key, item);
    return item;
}

void *map_get(const struct map *map, uint64_t key)
{
    const struct map_item *item = find(map, key);
    return item ? item->value : NULL;
}

void map_put(struct map *map, uint64_t key, void *value)
{
    struct map_item *item = find(map, key);
    if (!item) {
        item = keep(sizeof *item);
        item->key = key;
        HASH_ADD(hh, map->items, key, sizeof key, item);
    }
    item->value = value;
}
