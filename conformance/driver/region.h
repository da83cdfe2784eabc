/* Registered memory, on the host or the GPU, and what its bytes should be. */
#ifndef RAILYARD_CONFORMANCE_REGION_H
#define RAILYARD_CONFORMANCE_REGION_H

#include "conformance/driver/link.h"

enum {
    UNWRITTEN = 0xa5,  /* fills receive buffers before they are posted */
    OVERWRITTEN = 0x5a /* fills send buffers that the plugin may no longer read */
};

struct case_region {
    struct end *end;
    enum rank_memory kind;
    uint8_t *base;
    size_t size;
    void *mhandle;
    bool registered, owns_memory;
    uint32_t id;      /* in a scenario */
    _Atomic int lent; /* to so many unfinished requests */
    struct case_region *next;
};

/* Fresh memory, registered. Regions last until their connection is closed. */
struct case_region *region_new(struct end *end, enum rank_memory kind, size_t size);
struct case_region *region_new_unregistered(struct end *end, enum rank_memory kind, size_t size);
/* The caller's memory, not yet registered. */
struct case_region *region_over(struct end *end, enum rank_memory kind, void *base, size_t size);
/* `region_over`, registered. */
struct case_region *region_view(struct end *end, enum rank_memory kind, void *base, size_t size);
ncclResult_t region_try_register(struct case_region *region);
void region_deregister(struct case_region *region);
/* Deregisters it, and frees the memory that it owns. */
void region_release(struct case_region *region);

/* GPU memory is read as a running kernel would read it, so a missing flush shows. */
void region_read(const struct case_region *region, size_t offset, void *to, size_t size);
void region_set(struct case_region *region, size_t offset, size_t size, uint8_t value);
void region_write_message(struct case_region *region, size_t offset, size_t size, uint64_t key);
/* Both give the distance from `offset` to the first byte that differs, or `size`. */
size_t region_match(const struct case_region *region, size_t offset, size_t size, uint8_t value);
size_t region_match_message(const struct case_region *region, size_t offset, size_t size,
                            uint64_t key);

#endif
