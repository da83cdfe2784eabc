/* "Did you mean": offer each known word in turn, then read `best`. */
#ifndef RAILYARD_COMMON_SPELLING_H
#define RAILYARD_COMMON_SPELLING_H

#include <stddef.h>

struct spelling {
    const char *typed;
    const char *best; /* NULL while nothing offered is close */
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *known);

#endif
