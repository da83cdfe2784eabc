/* The completion data of a write. EFA gives 32 bits:
 *
 *   landing id 24 | rail 2 | stripe count less one 6
 *
 * Where there are 64, the upper half holds the stripe's size, which tcp does not report. */
#ifndef RAILYARD_TRANSPORTS_RDMA_STRIPE_LABEL_H
#define RAILYARD_TRANSPORTS_RDMA_STRIPE_LABEL_H

#include "core/endpoint/wire.h"

_Static_assert(LANDING_INDEX_BITS + LANDING_GENERATION_BITS == 24 && RAILS_MAX == 4 &&
                   STRIPES_MAX == 64,
               "the label's budget");

struct stripe_label {
    uint32_t landing;
    unsigned rail, count;
    uint32_t size;
};

static inline uint64_t stripe_label_pack(struct stripe_label label)
{
    return (uint64_t)label.size << 32 | (uint32_t)(label.landing << 8) | label.rail << 6 |
           (label.count - 1);
}

static inline struct stripe_label stripe_label_unpack(uint64_t data)
{
    return (struct stripe_label){
        .landing = (uint32_t)data >> 8,
        .rail = data >> 6 & 3,
        .count = (data & 63) + 1,
        .size = (uint32_t)(data >> 32),
    };
}

#endif
