/* From numbers to pointers, in kept memory. A zeroed map is empty. */
#ifndef RAILYARD_SIM_ENGINE_MAP_H
#define RAILYARD_SIM_ENGINE_MAP_H

#include <stdint.h>

struct map {
    struct map_item *items;
    uint32_t count, capacity;
};

void *map_get(const struct map *map, uint64_t key);
/* Adds or replaces. */
void map_put(struct map *map, uint64_t key, void *value);

#endif
