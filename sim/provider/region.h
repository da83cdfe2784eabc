/* Registered memory: descriptors, keys and their bounds. */
#ifndef RAILYARD_SIM_PROVIDER_REGION_H
#define RAILYARD_SIM_PROVIDER_REGION_H

#include "sim/provider/domain.h"

struct region {
    struct fid_mr fid;
    struct object object;
    struct domain *domain;
    char *base;
    size_t length;
    uint64_t remote_base; /* what a peer calls its first byte */
    uint64_t access;
    uint64_t allocation; /* the device allocation's id; 0 for host memory */
};

extern struct fi_ops_mr region_ops;

/* The registration that gave out the descriptor, open or closed; null if none did. */
struct region *region_of_descriptor(const void *descriptor);

enum {
    BOUNDS_TEXT_MAX = 128
};

/* Words for an access that does not fit, the same wherever the run's memory happens to lie. */
const char *region_overrun(const struct region *region, uint64_t offset, size_t length,
                           char text[BOUNDS_TEXT_MAX]);

/* Whether [start, start + length) lies in [base, base + size), with no overflow. */
static inline bool range_within(uint64_t start, size_t length, uint64_t base, size_t size)
{
    return start >= base && start - base <= size && length <= size - (start - base);
}

#endif
