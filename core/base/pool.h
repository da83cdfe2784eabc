/* Objects of one size for the data path. A pool grows to its busiest moment and stays there. */
#ifndef RAILYARD_CORE_BASE_POOL_H
#define RAILYARD_CORE_BASE_POOL_H

#include <stdbool.h>
#include <stddef.h>

struct pool_link {
    struct pool_link *next;
};

struct pool {
    struct pool_link *free;
    struct pool_link *chunks;
    size_t item_size;
};

void pool_init(struct pool *pool, size_t item_size);
/* Frees every item, returned or not. */
void pool_destroy(struct pool *pool);
bool pool_grow(struct pool *pool);

/* An uninitialised item, or NULL when memory has run out. */
static inline void *pool_take(struct pool *pool)
{
    if (!pool->free && !pool_grow(pool))
        return NULL;
    struct pool_link *item = pool->free;
    pool->free = item->next;
    return item;
}

static inline void pool_return(struct pool *pool, void *item)
{
    struct pool_link *link = item;
    link->next = pool->free;
    pool->free = link;
}

#endif
