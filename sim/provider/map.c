#include "sim/provider/map.h"

#include "sim/provider/keep.h"

static struct map_slot *slot_for(const struct map *map, uint64_t key)
{
    size_t index = (key ^ key >> 32) * 0x9e3779b97f4a7c15 >> 32;
    for (;; index++) {
        struct map_slot *slot = &map->slots[index & (map->capacity - 1)];
        if (!slot->value || slot->key == key)
            return slot;
    }
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? slot_for(map, key)->value : NULL;
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 4;
    map->slots = keep(map->capacity * sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *slot_for(map, old.slots[i].key) = old.slots[i];
}

void map_put(struct map *map, uint64_t key, void *value)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    struct map_slot *slot = slot_for(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
}
