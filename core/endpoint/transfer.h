/* The sending end of bulk data. A transfer finishes when the peer has confirmed all of it. */
#ifndef RAILYARD_CORE_ENDPOINT_TRANSFER_H
#define RAILYARD_CORE_ENDPOINT_TRANSFER_H

#include "core/endpoint/connection.h"

struct transfer;

/* Whatever the error, the fabric no longer reads the data. */
typedef void transfer_callback(struct transfer *transfer, int error);

/* One provider operation's worth of a transfer. */
struct stripe {
    struct operation operation;
    struct transfer *transfer;
    struct list of_outlet;
    size_t offset, size;
    uint8_t index, rail;
    enum {
        STRIPE_QUEUED,
        STRIPE_POSTED,
        STRIPE_SENT
    } state;
    bool announced; /* for the transport; a fence clears it */
};

/* The client owns the storage, from transfer_start until the callback. */
struct transfer {
    struct connection *connection;
    struct list of_connection;
    transfer_callback *finished;
    struct span data;
    struct ticket ticket;
    uint64_t started_at;
    bool confirmed;
    unsigned stripe_count, posted;
    struct stripe *stripes[STRIPES_MAX];
};

/* The data is not empty and fits `ticket->size`. On failure the connection is ending and there is
 * no callback. */
int transfer_start(struct transfer *transfer, struct connection *connection,
                   const struct ticket *ticket, struct span data, transfer_callback *finished);

/* For core/endpoint and the transports. */
static inline struct span stripe_data(const struct stripe *stripe)
{
    struct span data = stripe->transfer->data;
    return (struct span){(char *)data.start + stripe->offset, stripe->size, data.region};
}

/* 0, or -EAGAIN with the stripe still queued. */
int stripe_post(struct stripe *stripe);
/* The provider no longer holds the stripe. Follow with transfers_finish_confirmed. */
void stripe_settle(struct stripe *stripe);
void stripe_queue(struct stripe *stripe, unsigned rail);
bool transfers_take_confirmation(struct connection *connection, const void *body, size_t size);
void transfers_finish_confirmed(struct connection *connection);
void transfers_fail(struct connection *connection);

#endif
