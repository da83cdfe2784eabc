/* The receiving end of bulk data. The client opens a landing, sends its ticket to the peer in a
 * record, and the peer answers the ticket with at most one transfer. */
#ifndef RAILYARD_CORE_ENDPOINT_BULK_LANDING_H
#define RAILYARD_CORE_ENDPOINT_BULK_LANDING_H

#include "core/endpoint/connection.h"

struct landing;

/* `size` bytes are in place; device memory still needs a flush. Whatever the error, the fabric no
 * longer touches the buffer. */
typedef void landing_callback(struct landing *landing, int error, size_t size);

struct arrivals {
    uint32_t stripes, bytes;
};

/* The client owns the storage, from landing_open until the callback or landing_cancel. */
struct landing {
    struct connection *connection;
    struct list of_connection;
    landing_callback *finished;
    struct span buffer;
    uint32_t id;
    uint32_t stripe_count; /* 0 until the first stripe says */
    uint64_t claimed;      /* the stripes known to be on their way, as a mask */
    /* Also by rail, because a reset takes back all that came over one rail. */
    struct arrivals arrived, by_rail[RAILS_MAX];
};

/* The buffer is not empty, and its region allows REGION_TARGET. Only the first `transfer_max`
 * bytes are offered. On failure the connection is ending and there is no callback. */
int landing_open(struct landing *landing, struct connection *connection, struct span buffer,
                 landing_callback *finished, struct ticket *ticket);
/* For a ticket that the peer has said it will not use. There is no callback. False if the peer used
 * it after all, which is malformed: the landing then stays open. */
bool landing_cancel(struct landing *landing);

/* For core/endpoint and the transports. */
struct landing *landing_find(const struct endpoint *endpoint, uint32_t id);
/* Before stripe `index` of `count` is let in. False if the peer has broken the protocol. */
bool landing_claim(struct landing *landing, unsigned index, unsigned count);
void landing_take_stripe(struct landing *landing, unsigned rail, unsigned count, size_t size);
void landings_forget_rail(struct connection *connection, unsigned rail);
void landings_fail(struct connection *connection);

#endif
