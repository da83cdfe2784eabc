/* Host memory of our own, through which pieces pass when the NICs may not touch their buffer. */
#ifndef RAILYARD_CORE_NATIVE_MEMORY_STAGING_H
#define RAILYARD_CORE_NATIVE_MEMORY_STAGING_H

#include "core/fabric/region.h"

enum direction {
    SOURCE,
    SINK
};

enum {
    SLOT_SIZE = 512 * 1024,
    SLOTS = 16,       /* in each direction, so that neither can starve the other */
    SLOTS_A_PEER = 4, /* so that a stalled peer cannot hold them all */
    STAGING_SIZE = 2 * SLOTS * SLOT_SIZE,
};

struct staging_slot {
    struct staging_slot *next_free;
    struct staging *staging;
    char *bytes;
    struct region *region;
    struct CUevent_st *copied; /* in a GPU's staging */
};

struct staging {
    char *pinned;
    struct staging_slot slots[2 * SLOTS];
    struct staging_slot *free[2]; /* by direction */
};

/* The least that a buffer needs. */
static inline enum region_access access_for(enum direction direction)
{
    return direction == SINK ? REGION_TARGET : REGION_SOURCE;
}

/* `pinned` has STAGING_SIZE bytes. If it is NULL, each slot is allocated at its first use. */
void staging_init(struct staging *staging, char *pinned);
/* Before each use of a slot. */
int staging_prepare(struct staging_slot *slot, enum direction direction, struct domain *domain,
                    struct cause *cause);
void staging_release(struct staging *staging, struct domain *domain);

#endif
