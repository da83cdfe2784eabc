/* Windows are numbered from 1 in the order of their creation, the same on every rank. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_WINDOW_H
#define RAILYARD_CORE_NATIVE_ONESIDED_WINDOW_H

#include "core/native/base/remote.h"
#include "core/native/memory/extent.h"

#define LENGTH_UNKNOWN SIZE_MAX

struct ry_window {
    struct range_node by_id; /* first: a pool overwrites only this */
    ry_context *context;
    uint32_t id;
    int announced;     /* by so many ranks */
    ry_memory *memory; /* NULL until this rank has created it */
    size_t pipelines;  /* of peers, on its memory */
    size_t *lengths;   /* by rank; NULL once it takes no more accesses */
    bool closing;
    struct region *exposed; /* to peers' NICs, or NULL */
    struct list of_exposed;
};

struct windows {
    struct range_tree by_id;
    ry_window *recent[16]; /* the newest with each remainder, to spare most searches */
    struct list exposed;
    struct pool pool;
    uint32_t created;
};

/* Finds or adds it: a peer may announce a window before this rank creates it. NULL without memory.
 */
ry_window *window_entry(ry_context *context, uint32_t id);
void window_forget(ry_window *window);

/* False for a stale handle, until this rank has created another window in its place. */
static inline bool window_is_open(const ry_window *window)
{
    return window->memory && window->lengths;
}

/* The open window with that number, or NULL. */
ry_window *window_find(const ry_context *context, uint64_t id);
/* Whether the caller may access this range at `peer`. */
ry_result window_check_range(const ry_context *context, const ry_window *window, int peer,
                             size_t offset, size_t length);
ry_result window_check_signal(const ry_context *context, const ry_window *window, int peer,
                              size_t offset);
bool window_may_be_announced(const ry_context *context, uint64_t id);
bool window_take_announcement(struct remote *remote, const void *body, size_t size);

#endif
