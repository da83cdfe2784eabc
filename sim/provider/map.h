/* A hash table from numbers to pointers. A zeroed one is empty. */
#ifndef RAILYARD_SIM_PROVIDER_MAP_H
#define RAILYARD_SIM_PROVIDER_MAP_H

#include <stddef.h>
#include <stdint.h>

struct map {
    struct map_slot {
        uint64_t key;
        void *value;
    } * slots;
    size_t capacity, count;
};

void *map_get(const struct map *map, uint64_t key);
/* Adds or replaces. The value is not null. */
void map_put(struct map *map, uint64_t key, void *value);

#endif
