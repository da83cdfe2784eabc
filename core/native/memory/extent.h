/* The caller's buffers: which are on a GPU, and which lie in a registered heap. */
#ifndef RAILYARD_CORE_NATIVE_MEMORY_EXTENT_H
#define RAILYARD_CORE_NATIVE_MEMORY_EXTENT_H

#include "core/base/pool.h"
#include "core/include/railyard.h"
#include "core/native/memory/staging.h"

struct extent {
    char *start;
    size_t length;
    bool on_device;
    bool staged;        /* the NICs do not touch it: see staging.h */
    bool may_be_in_use; /* GPU memory outside any heap: see default_stream.h */
};

/* A heap: a range that the caller has registered, or a window's. */
struct ry_memory {
    struct range_node node; /* first: a pool overwrites only this */
    struct extent extent;
    ry_context *context;
    struct region *regions[2]; /* by direction; NULL if it is staged or not needed yet */
    size_t users;
    bool opened_to_writes;
    bool removed;
    bool of_window; /* comes and goes with its window, whoever uses it */
};

struct heaps {
    struct range_tree registered, of_windows;
    struct pool pool;
    bool refusal_logged;
};

/* Checks and classifies a buffer. *heap is the registered one around it, or NULL. */
ry_result extent_describe(ry_context *context, const void *start, size_t length,
                          struct extent *extent, ry_memory **heap);
int extent_acquire(ry_context *context, const struct extent *extent, enum region_access access,
                   struct region **region, struct cause *cause);
ry_result extent_register(ry_context *context, const struct extent *extent,
                          enum direction direction, struct region **region);
/* Leaves *region alone if the extent is staged, or becomes so because the NICs refuse it. */
void extent_register_or_stage(ry_context *context, struct extent *extent, enum direction direction,
                              struct region **region);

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
    if (!length)
        return (struct extent){0};
    struct extent part = *whole;
    part.start += offset;
    part.length = length;
    return part;
}

ry_result heap_add(ry_context *context, void *start, size_t length, bool of_window,
                   ry_memory **heap);
void heap_remove(ry_memory *heap);
/* After the windows. */
void heaps_free(ry_context *context);

#endif
