#include "traces/summary/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_RUNS = 16
};

static int rising(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void rank_list_sort(struct rank_list *list)
{
    if (!list->count)
        return;
    qsort(list->items, list->count, sizeof *list->items, rising);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++)
        if (list->items[i] != list->items[kept - 1])
            list->items[kept++] = list->items[i];
    list->count = kept;
}

void rank_list_extend(struct rank_list *list, const struct rank_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        *vector_push(list) = more->items[i];
    rank_list_sort(list);
}

bool rank_list_has(const struct rank_list *list, int64_t rank)
{
    return list->count && bsearch(&rank, list->items, list->count, sizeof rank, rising);
}

bool rank_lists_equal(const struct rank_list *a, const struct rank_list *b)
{
    return a->count == b->count &&
           (!a->count || memcmp(a->items, b->items, a->count * sizeof *a->items) == 0);
}

struct ranks_text ranks_text(const struct rank_list *list)
{
    struct ranks_text result;
    const int64_t *ranks = list->items;
    char *at = stpcpy(result.text, list->count == 1 ? "rank " : "ranks ");
    size_t first = 0;
    for (int runs = 0; first < list->count && runs < MAX_RUNS; runs++) {
        size_t last = first;
        while (last + 1 < list->count && ranks[last + 1] == ranks[last] + 1)
            last++;
        last = last - first < 2 ? first : last;
        at += sprintf(at, "%s%d", first ? ", " : "", (int)ranks[first]);
        if (last > first)
            at += sprintf(at, "-%d", (int)ranks[last]);
        first = last + 1;
    }
    if (first < list->count)
        sprintf(at, " and %zu more", list->count - first);
    return result;
}
