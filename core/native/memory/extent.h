/* The caller's buffers: which are on a GPU, and which lie in a registered heap. */
#ifndef RAILYARD_CORE_NATIVE_MEMORY_EXTENT_H
#define RAILYARD_CORE_NATIVE_MEMORY_EXTENT_H

#include "core/base/pool.h"
#include "core/fabric/region.h"
#include "core/include/railyard.h"

struct extent {
    char *start;
    size_t length;
    bool on_device;
};

struct ry_memory {
    struct extent extent; /* first: a pool overwrites only this */
    ry_context *context;
    struct region *region; /* NULL if it is staged */
    size_t users;
    bool removed;
    bool of_window; /* comes and goes with its window, whoever uses it */
};

struct heaps {
    ry_memory **sorted; /* by address */
    size_t count, capacity;
    struct pool pool;
};

/* Checks and classifies a buffer. *heap is the registered one around it, or NULL. */
ry_result extent_describe(ry_context *context, const void *start, size_t length,
                          struct extent *extent, ry_memory **heap);
/* Whether its bytes go through pinned memory, because the NICs cannot reach it. */
bool extent_is_staged(const ry_context *context, const struct extent *extent);
ry_result extent_register(ry_context *context, const struct extent *extent,
                          enum region_access access, struct region **region);

/* For at most a record's worth. The view is in host memory and lasts until the next one. A
 * store to a GPU joins the batch. NULL and false mean that CUDA failed. */
const void *extent_view(ry_context *context, const struct extent *extent, size_t offset,
                        size_t length);
bool extent_store(ry_context *context, const struct extent *extent, size_t offset,
                  const void *bytes, size_t length);
/* For any length, between any two. */
bool extent_copy(ry_context *context, const struct extent *to, const struct extent *from);

static inline struct extent extent_part(const struct extent *whole, size_t offset, size_t length)
{
    return (struct extent){length ? whole->start + offset : NULL, length,
                           length && whole->on_device};
}

ry_result heap_add(ry_context *context, void *start, size_t length, bool of_window,
                   ry_memory **heap);
void heap_remove(ry_memory *heap);
void heaps_free(ry_context *context);

#endif
