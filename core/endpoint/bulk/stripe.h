/* One provider operation's worth of a transfer, as a transport sees it. */
#ifndef RAILYARD_CORE_ENDPOINT_BULK_STRIPE_H
#define RAILYARD_CORE_ENDPOINT_BULK_STRIPE_H

#include "core/endpoint/bulk/transfer.h"

struct stripe {
    struct operation operation;
    struct transfer *transfer;
    struct stripe *next; /* of its transfer */
    struct list of_outlet;
    size_t offset, size;
    uint8_t index, rail;
    enum {
        STRIPE_QUEUED,
        STRIPE_POSTED,
        STRIPE_SENT /* or withdrawn: it counts in no backlog */
    } state;
    /* What the transport has told the receiver in advance. A reset undoes it. */
    enum {
        NOTICE_NONE,
        NOTICE_GIVEN,
        NOTICE_ANSWERED
    } notice;
    bool arrived; /* the receiver has said so */
    /* Its place in its outlet's order; and when it was queued or posted, in which round. */
    uint32_t number, round;
    uint64_t stamp;
};

static inline struct span stripe_data(const struct stripe *stripe)
{
    struct span data = stripe->transfer->data;
    return (struct span){(char *)data.start + stripe->offset, stripe->size, data.region};
}

/* The rest is for core/endpoint/bulk. */

static inline struct outlet *stripe_outlet(const struct stripe *stripe)
{
    return &stripe->transfer->connection->peer->outlets[stripe->rail];
}

/* Takes a stripe that is not posted out of its outlet. */
static inline void stripe_withdraw(struct stripe *stripe)
{
    if (stripe->state == STRIPE_QUEUED)
        stripe_outlet(stripe)->backlog -= stripe->size;
    stripe->state = STRIPE_SENT;
    list_remove(&stripe->of_outlet);
}

void stripe_queue(struct stripe *stripe, unsigned rail);
/* 0, or -EAGAIN or -EINPROGRESS with the stripe still queued. */
int stripe_post(struct stripe *stripe);
/* The provider no longer holds the stripe. This may finish and free its transfer. */
void stripe_settle(struct stripe *stripe);

#endif
