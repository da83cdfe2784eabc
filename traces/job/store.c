#include "traces/job/store.h"

#include "common/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct index_cell {
    struct index_key key;
    uint32_t position;
    bool used;
};

static void *granted(void *memory)
{
    if (!memory) {
        fputs("railyard: the trace does not fit in memory\n", stderr);
        exit(2);
    }
    return memory;
}

void *store_zeroed(size_t count, size_t size)
{
    return granted(calloc(count ? count : 1, size));
}

void *store_grown(void *items, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;
    return full ? granted(reallocarray(items, count ? 2 * count : 1, size)) : items;
}

static struct index_cell *cell_for(const struct index *index, struct index_key key)
{
    size_t at = random_mix(random_mix(key.parts[0], key.parts[1]), key.parts[2]);
    for (;; at++) {
        struct index_cell *cell = &index->cells[at & (index->capacity - 1)];
        if (!cell->used || memcmp(&cell->key, &key, sizeof key) == 0)
            return cell;
    }
}

static void enlarge(struct index *index)
{
    struct index old = *index;
    index->capacity = old.capacity ? 2 * old.capacity : 16;
    NEW_ARRAY(index->cells, index->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.cells[i].used)
            *cell_for(index, old.cells[i].key) = old.cells[i];
    free(old.cells);
}

uint32_t *index_at(struct index *index, struct index_key key)
{
    if (4 * index->count >= 3 * index->capacity)
        enlarge(index);
    struct index_cell *cell = cell_for(index, key);
    if (!cell->used) {
        *cell = (struct index_cell){key, NO_INDEX, true};
        index->count++;
    }
    return &cell->position;
}

uint32_t index_find(const struct index *index, struct index_key key)
{
    if (!index->count)
        return NO_INDEX;
    const struct index_cell *cell = cell_for(index, key);
    return cell->used ? cell->position : NO_INDEX;
}

void index_free(struct index *index)
{
    free(index->cells);
    *index = (struct index){0};
}
