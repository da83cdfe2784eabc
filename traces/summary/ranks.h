#ifndef RAILYARD_TRACES_SUMMARY_RANKS_H
#define RAILYARD_TRACES_SUMMARY_RANKS_H

#include "traces/text/table.h"

struct rank_list {
    int64_t *items;
    size_t count, capacity;
};

/* Into rising order, with each rank once. The functions below need it. */
void rank_list_sort(struct rank_list *list);
void rank_list_extend(struct rank_list *list, const struct rank_list *more);
bool rank_list_has(const struct rank_list *list, int64_t rank);
bool rank_lists_equal(const struct rank_list *a, const struct rank_list *b);

/* Returned by value, for use as an argument. */
struct ranks_text {
    char text[320];
};

struct ranks_text ranks_text(const struct rank_list *list); /* "ranks 0-7, 9" */

#endif
