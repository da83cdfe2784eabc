/* Growing arrays and hash tables. When memory runs out they end the command with a message. */
#ifndef RAILYARD_TRACES_TEXT_TABLE_H
#define RAILYARD_TRACES_TEXT_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void *must_have(void *allocated) __attribute__((returns_nonnull));

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

/* The item at that index, after extending the vector to it with zeroed items. */
#define vector_at(vector, index)                                                                   \
    ((__typeof__((vector)->items))vector_reach((void **)&(vector)->items, &(vector)->count,        \
                                               &(vector)->capacity, sizeof *(vector)->items,       \
                                               (index)))
#define vector_push(vector) vector_at(vector, (vector)->count)
void *vector_reach(void **items, size_t *count, size_t *capacity, size_t size, size_t index);

/* Memory that is freed all at once. */
struct arena {
    struct arena_block *block;
    size_t used;
};

void *arena_take(struct arena *arena, size_t size); /* not zeroed */
char *arena_text(struct arena *arena, const char *text, size_t length);
void arena_reset(struct arena *arena); /* keeps one block */
void arena_free(struct arena *arena);

/* Keys of any bytes to zeroed values, which never move. Start from TABLE_OF(type). */
struct table {
    size_t value_size;
    VECTOR(struct table_entry *) entries; /* in order of arrival */
    struct table_entry *head;             /* uthash's */
    struct arena arena;
};

#define TABLE_OF(type) ((struct table){.value_size = sizeof(type)})
/* The key arguments for some whole numbers. */
#define KEY(...) (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__})

void *table_find(const struct table *table, const void *key, size_t length);
/* Adds the key if it is new, and says so in `added`, which may be NULL. */
void *table_get(struct table *table, const void *key, size_t length, bool *added);
void *table_value(const struct table *table, size_t index);
const void *table_key(const struct table *table, size_t index);
/* One lasting copy of each text; NULL for NULL. */
const char *table_intern(struct table *table, const char *text, size_t length);
void table_free(struct table *table);

static inline size_t table_count(const struct table *table)
{
    return table->entries.count;
}

#endif
