#include "core/base/pool.h"

#include "core/base/numbers.h"

#include <stdlib.h>

enum {
    ALIGNMENT = 16,
    CHUNK_BYTES = 8192,
};

void pool_init(struct pool *pool, size_t item_size)
{
    *pool = (struct pool){.item_size = round_up(item_size, ALIGNMENT)};
}

void pool_destroy(struct pool *pool)
{
    while (pool->chunks) {
        struct pool_link *chunk = pool->chunks;
        pool->chunks = chunk->next;
        free(chunk);
    }
    pool->free = NULL;
}

bool pool_grow(struct pool *pool)
{
    size_t count = larger(CHUNK_BYTES / pool->item_size, 1);
    struct pool_link *chunk = malloc(ALIGNMENT + count * pool->item_size);
    if (!chunk)
        return false;
    chunk->next = pool->chunks;
    pool->chunks = chunk;
    for (size_t i = count; i-- > 0;)
        pool_return(pool, (char *)chunk + ALIGNMENT + i * pool->item_size);
    return true;
}
