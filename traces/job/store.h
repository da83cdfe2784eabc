/* Arrays and an index for a trace held in memory. Running out of memory ends the process. */
#ifndef RAILYARD_TRACES_JOB_STORE_H
#define RAILYARD_TRACES_JOB_STORE_H

#include "traces/text/table.h"

__attribute__((returns_nonnull)) void *store_zeroed(size_t count, size_t size);
/* Makes room for item number `count` in an array that has only ever grown this way. */
__attribute__((returns_nonnull)) void *store_grown(void *items, size_t count, size_t size);

#define NEW_ARRAY(pointer, count) ((pointer) = store_zeroed(count, sizeof *(pointer)))
/* Gives the address of a new last item, which the caller sets. */
#define PUSH(items, count)                                                                         \
    ((items) = store_grown(items, count, sizeof *(items)), &(items)[(count)++])

#define NO_INDEX UINT32_MAX

/* An index is a table, zeroed at first, from a KEY to a position. A new key's is NO_INDEX. */
uint32_t *index_at(struct table *index, const int64_t *key, size_t length);
uint32_t index_find(const struct table *index, const int64_t *key, size_t length);

static inline uint64_t divide_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return divide_up(value, unit) * unit;
}

#endif
