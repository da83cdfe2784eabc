/* Arrays and an index for a trace held in memory. Running out of memory ends the process. */
#ifndef RAILYARD_TRACES_JOB_STORE_H
#define RAILYARD_TRACES_JOB_STORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

__attribute__((returns_nonnull)) void *store_zeroed(size_t count, size_t size);
/* Makes room for item number `count` in an array that has only ever grown this way. */
__attribute__((returns_nonnull)) void *store_grown(void *items, size_t count, size_t size);

#define NEW_ARRAY(pointer, count) ((pointer) = store_zeroed(count, sizeof *(pointer)))
/* Gives the address of a new last item, which the caller sets. */
#define PUSH(items, count)                                                                         \
    ((items) = store_grown(items, count, sizeof *(items)), &(items)[(count)++])

#define NO_INDEX UINT32_MAX

struct index_key {
    int64_t parts[3];
};

#define KEY(...) ((struct index_key){{__VA_ARGS__}})

/* From keys to array positions. Zeroed is empty. */
struct index {
    struct index_cell *cells;
    size_t capacity, count;
};

/* The key's position, NO_INDEX at first. The address lasts until the next call. */
uint32_t *index_at(struct index *index, struct index_key key);
uint32_t index_find(const struct index *index, struct index_key key);
void index_free(struct index *index);

static inline uint64_t divide_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return divide_up(value, unit) * unit;
}

#endif
