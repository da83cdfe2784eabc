/* Open addressing, since a lookup in chains costs three cache misses where this costs one. */
#include "sim/engine/map.h"

#include "sim/engine/keep.h"

#include <stddef.h>

struct map_item {
    uint64_t key;
    void *value; /* null in a free place */
};

/* Stands for a null value, so that its key keeps its place. */
static char nothing;

static struct map_item *place_of(const struct map *map, uint64_t key)
{
    for (uint32_t at = key * 0x9e3779b97f4a7c15 >> 32;; at++) {
        struct map_item *item = &map->items[at & (map->capacity - 1)];
        if (item->key == key || !item->value)
            return item;
    }
}

void *map_get(const struct map *map, uint64_t key)
{
    void *value = map->count ? place_of(map, key)->value : NULL;
    return value == &nothing ? NULL : value;
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 4;
    map->items = keep(map->capacity * sizeof *map->items);
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.items[i].value)
            *place_of(map, old.items[i].key) = old.items[i];
}

void map_put(struct map *map, uint64_t key, void *value)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    struct map_item *item = place_of(map, key);
    map->count += !item->value;
    *item = (struct map_item){key, value ?: &nothing};
}
