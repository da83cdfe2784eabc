/* Arrays that a search adds to. Running out of memory ends the program. */
#ifndef RAILYARD_CONFORMANCE_LISTS_H
#define RAILYARD_CONFORMANCE_LISTS_H

#include <err.h>
#include <stdlib.h>

static inline void *list_or_exit(void *list)
{
    if (!list)
        err(2, "no memory for the search");
    return list;
}

static inline void *list_new(size_t count, size_t size)
{
    return list_or_exit(calloc(count + 1, size));
}

/* A new last element, which is not cleared. */
#define APPENDED(list, count)                                                                      \
    ((list) = list_or_exit(reallocarray(list, (count) + 1, sizeof *(list))), &(list)[(count)++])

#endif
