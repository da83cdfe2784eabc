#include "traces/text/table.h"

#include "common/output.h"
#include "common/random.h"

#include <stdlib.h>
#include <string.h>

#define HASH_FUNCTION(key, length, hash) ((hash) = hash_of(key, length))
#define uthash_fatal(message) must_have(NULL)
#include <uthash.h>

enum {
    FIRST_BLOCK_SIZE = 4096,
    LARGEST_BLOCK_SIZE = 1 << 20,
    ALIGNMENT = 8
};

struct arena_block {
    struct arena_block *previous;
    size_t size;
    char bytes[];
};

/* The value comes first, then the key and a zero. */
struct table_entry {
    UT_hash_handle hh;
    char bytes[];
};

void *must_have(void *allocated)
{
    if (allocated)
        return allocated;
    fputs("railyard: out of memory\n", stderr);
    output_remove_unfinished();
    _Exit(2);
}

void *vector_reach(void **items, size_t *count, size_t *capacity, size_t size, size_t index)
{
    if (index >= *capacity) {
        *capacity = index + index / 2 + 4;
        *items = must_have(reallocarray(*items, *capacity, size));
    }
    if (index >= *count) {
        memset((char *)*items + *count * size, 0, (index + 1 - *count) * size);
        *count = index + 1;
    }
    return (char *)*items + index * size;
}

static void add_block(struct arena *arena, size_t needed)
{
    size_t size = arena->block ? 2 * arena->block->size : FIRST_BLOCK_SIZE;
    size = size > LARGEST_BLOCK_SIZE ? LARGEST_BLOCK_SIZE : size;
    size = size < needed ? needed : size;
    struct arena_block *block = must_have(malloc(sizeof *block + size));
    *block = (struct arena_block){arena->block, size};
    *arena = (struct arena){block, 0};
}

void *arena_take(struct arena *arena, size_t size)
{
    size = (size + ALIGNMENT - 1) & -(size_t)ALIGNMENT;
    if (!arena->block || size > arena->block->size - arena->used)
        add_block(arena, size);
    arena->used += size;
    return arena->block->bytes + arena->used - size;
}

char *arena_text(struct arena *arena, const char *text, size_t length)
{
    char *copy = memcpy(arena_take(arena, length + 1), text, length);
    copy[length] = '\0';
    return copy;
}

void arena_reset(struct arena *arena)
{
    while (arena->block && arena->block->previous) {
        struct arena_block *old = arena->block->previous;
        arena->block->previous = old->previous;
        free(old);
    }
    arena->used = 0;
}

void arena_free(struct arena *arena)
{
    arena_reset(arena);
    free(arena->block);
    arena->block = NULL;
}

/* Most keys are whole words, on which uthash's own function is slow. */
static uint32_t hash_of(const char *key, size_t length)
{
    uint64_t hash = length, word;
    for (; length >= sizeof word; key += sizeof word, length -= sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = random_scramble(hash + word);
    }
    for (word = 0; length; length--)
        word = word << 8 | (uint8_t)*key++;
    return random_scramble(hash + word);
}

void *table_find(const struct table *table, const void *key, size_t length)
{
    struct table_entry *entry;
    HASH_FIND(hh, table->head, key, length, entry);
    return entry ? entry->bytes : NULL;
}

void *table_get(struct table *table, const void *key, size_t length, bool *added)
{
    void *value = table_find(table, key, length);
    if (added)
        *added = !value;
    if (value)
        return value;
    size_t size = sizeof(struct table_entry) + table->value_size + length + 1;
    struct table_entry *entry = memset(arena_take(&table->arena, size), 0, size);
    char *kept = memcpy(entry->bytes + table->value_size, key, length);
    HASH_ADD_KEYPTR(hh, table->head, kept, length, entry);
    *vector_push(&table->entries) = entry;
    return entry->bytes;
}

void *table_value(const struct table *table, size_t index)
{
    return table->entries.items[index]->bytes;
}

const void *table_key(const struct table *table, size_t index)
{
    return table->entries.items[index]->bytes + table->value_size;
}

const char *table_intern(struct table *table, const char *text, size_t length)
{
    return text ? (char *)table_get(table, text, length, NULL) + table->value_size : NULL;
}

void table_free(struct table *table)
{
    free(table->entries.items);
    HASH_CLEAR(hh, table->head);
    arena_free(&table->arena);
    *table = (struct table){.value_size = table->value_size};
}
