/* The sending end of bulk data. A transfer finishes when the peer has confirmed all of it. */
#ifndef RAILYARD_CORE_ENDPOINT_BULK_TRANSFER_H
#define RAILYARD_CORE_ENDPOINT_BULK_TRANSFER_H

#include "core/endpoint/connection.h"

struct stripe;
struct transfer;

/* Whatever the error, the fabric no longer reads the data. */
typedef void transfer_callback(struct transfer *transfer, int error);

/* The client owns the storage, from transfer_start until the callback. */
struct transfer {
    struct connection *connection;
    struct list of_connection;
    transfer_callback *finished;
    struct span data;
    struct ticket ticket;
    bool confirmed;
    unsigned stripe_count, posted;
    struct stripe *stripes;
};

/* The data is not empty and fits `ticket->size`. On failure the connection is ending and there is
 * no callback. */
int transfer_start(struct transfer *transfer, struct connection *connection,
                   const struct ticket *ticket, struct span data, transfer_callback *finished);

/* The rest is for core/endpoint and the transports. */

/* The unconfirmed transfer into that landing of the peer's, or NULL. */
struct transfer *transfer_find(const struct connection *connection, uint32_t landing);
/* The usable rails that reach both buffers, as a mask. With none, the connection starts ending. */
unsigned transfer_rails(struct transfer *transfer);
/* None of its stripes is posted. */
void transfer_finish(struct transfer *transfer, int error);
bool transfers_take_confirmation(struct connection *connection, const void *body, size_t size);
void transfers_fail(struct connection *connection);

#endif
