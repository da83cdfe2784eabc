/* Shares a message among rails so that they finish together, whatever their speeds and queues. */
#ifndef RAILYARD_TRANSPORTS_RDMA_BALANCE_H
#define RAILYARD_TRANSPORTS_RDMA_BALANCE_H

#include "core/base/settings.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    STRIPE_SIZE_LEAST = 64 * 1024,
    STRIPE_SIZE_LEAST_ON_EFA = 16 * 1024, /* where a post is no system call */
};

/* Bytes done in time spent busy, with older samples fading. */
struct rail_speed {
    double bytes, time;
    uint64_t busy_since;
};

/* Zeroed to begin with. */
struct balance {
    struct rail_speed rails[RAILS_MAX];
};

/* What an endpoint's peers share. */
struct rota {
    unsigned turn; /* spreads messages, to whichever peers, among rails that look alike */
    size_t least;  /* of a stripe: below this, another costs more than it saves */
    bool coarsens; /* that grows with the backlog */
};

void balance_note_start(struct balance *balance, unsigned rail, uint64_t now);
void balance_note_done(struct balance *balance, unsigned rail, size_t size, uint64_t now);
/* The shares add up to `size`, and only rails in the mask `usable` get one. */
void balance_divide(const struct balance *balance, struct rota *rota, size_t size, unsigned usable,
                    const size_t backlog[RAILS_MAX], size_t shares[RAILS_MAX]);

#endif
