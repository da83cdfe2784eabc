#include "core/endpoint/transfer.h"

#include "core/base/tracepoints.h"
#include "core/endpoint/outlet.h"
#include "core/endpoint/transport.h"

#include <string.h>

/* LL128 data must not be split inside its 128-byte lines. */
enum {
    STRIPE_ALIGNMENT = 128
};

static struct outlet *outlet_of(const struct stripe *stripe)
{
    return &stripe->transfer->connection->outlets[stripe->rail];
}

static void finish(struct transfer *transfer, int error)
{
    for (unsigned i = 0; i < transfer->stripe_count; i++) {
        list_remove(&transfer->stripes[i]->of_outlet);
        pool_return(&transfer->connection->endpoint->stripes, transfer->stripes[i]);
    }
    list_remove(&transfer->of_connection);
    transfer->finished(transfer, error);
}

void stripe_settle(struct stripe *stripe)
{
    struct outlet *outlet = outlet_of(stripe);
    stripe->state = STRIPE_SENT;
    stripe->transfer->posted--;
    outlet->posted--;
    outlet->connection->endpoint->outbound[stripe->rail].posted_bytes -= stripe->size;
    outlet->backlog -= stripe->size;
    if (stripe->transfer->confirmed)
        list_remove(&stripe->of_outlet);
}

static void stripe_completed(struct operation *operation, int error, size_t size)
{
    (void)size;
    struct stripe *stripe = owner_of(operation, struct stripe, operation);
    struct transfer *transfer = stripe->transfer;
    struct connection *connection = transfer->connection;
    struct outlet *outlet = outlet_of(stripe);
    const struct transport *transport = connection->endpoint->transport;

    stripe_settle(stripe);
    connection->transfers_moved_at = connection->endpoint->now;
    if (!error && transport->sent)
        transport->sent(stripe);
    if (outlet->state == OUTLET_FENCED || connection->state == CONNECTION_ENDING)
        connection_schedule(connection);
    if (!transfer->confirmed && error)
        outlet_take_error(outlet, error);
    else if (transfer->confirmed && transfer->posted == 0)
        finish(transfer, 0);
}

void stripe_queue(struct stripe *stripe, unsigned rail)
{
    if (stripe->state == STRIPE_QUEUED)
        outlet_of(stripe)->backlog -= stripe->size;
    stripe->state = STRIPE_QUEUED;
    stripe->rail = (uint8_t)rail;
    stripe->announced = false;
    struct outlet *outlet = outlet_of(stripe);
    outlet->backlog += stripe->size;
    list_remove(&stripe->of_outlet);
    list_append(&outlet->queued, &stripe->of_outlet);
    connection_schedule(outlet->connection);
}

int stripe_post(struct stripe *stripe)
{
    struct outlet *outlet = outlet_of(stripe);
    struct connection *connection = outlet->connection;
    struct endpoint *endpoint = connection->endpoint;
    uint32_t landing = stripe->transfer->ticket.landing;
    int error =
        endpoint->transport->post(stripe, &endpoint->outbound[stripe->rail].port, outlet->receiver);
    if (error == -EAGAIN) {
        TRACE(retry, connection, landing, stripe->size, stripe->rail);
        return error;
    }
    TRACE(write, connection, landing, stripe->size, stripe->rail);
    stripe->state = STRIPE_POSTED;
    stripe->transfer->posted++;
    outlet->posted++;
    endpoint->outbound[stripe->rail].posted_bytes += stripe->size;
    list_remove(&stripe->of_outlet);
    list_append(&outlet->flying, &stripe->of_outlet);
    if (error)
        stripe_completed(&stripe->operation, error, 0);
    return 0;
}

static bool add_stripe(struct transfer *transfer, size_t offset, size_t size, unsigned rail)
{
    struct stripe *stripe = pool_take(&transfer->connection->endpoint->stripes);
    if (!stripe)
        return false;
    stripe->operation.complete = stripe_completed;
    stripe->transfer = transfer;
    stripe->offset = offset;
    stripe->size = size;
    stripe->index = (uint8_t)transfer->stripe_count;
    stripe->rail = (uint8_t)rail;
    stripe->state = STRIPE_SENT; /* as good as any state that counts in no backlog */
    list_init(&stripe->of_outlet);
    transfer->stripes[transfer->stripe_count++] = stripe;
    return true;
}

static bool cut_stripes(struct transfer *transfer)
{
    struct connection *connection = transfer->connection;
    const struct endpoint *endpoint = connection->endpoint;
    size_t size = transfer->data.size, shares[RAILS_MAX] = {0};
    if (endpoint->transport->divide && endpoint->rail_count > 1)
        endpoint->transport->divide(connection, size, peer_usable_rails(connection->peer), shares);
    else
        shares[peer_choose_rail(connection->peer, 0)] = size;

    size_t offset = 0, shared = 0;
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        shared += shares[rail];
        size_t end = smaller(round_up(shared, STRIPE_ALIGNMENT), size);
        for (size_t piece; offset < end; offset += piece) {
            piece = smaller(end - offset, endpoint->stripe_max);
            if (!add_stripe(transfer, offset, piece, rail))
                return false;
        }
    }
    return true;
}

int transfer_start(struct transfer *transfer, struct connection *connection,
                   const struct ticket *ticket, struct span data, transfer_callback *finished)
{
    struct endpoint *endpoint = connection->endpoint;
    if (data.size > smaller(ticket->size, endpoint->transfer_max))
        connection_fail(connection, -EPROTO, "%zu bytes do not fit a ticket for %u", data.size,
                        ticket->size);
    if (connection->state != CONNECTION_OPEN)
        return connection->error;

    transfer->connection = connection;
    transfer->finished = finished;
    transfer->data = data;
    transfer->ticket = *ticket;
    transfer->started_at = connection->transfers_moved_at = endpoint->now;
    transfer->confirmed = false;
    transfer->stripe_count = transfer->posted = 0;
    if (!cut_stripes(transfer)) {
        while (transfer->stripe_count > 0)
            pool_return(&endpoint->stripes, transfer->stripes[--transfer->stripe_count]);
        connection_fail(connection, -ENOMEM, "out of memory");
        return -ENOMEM;
    }
    for (unsigned i = 0; i < transfer->stripe_count; i++)
        stripe_queue(transfer->stripes[i], transfer->stripes[i]->rail);
    list_append(&connection->transfers, &transfer->of_connection);
    connection->uses_lanes = true;
    connection_watch(connection);
    return 0;
}

static bool confirm(struct transfer *transfer)
{
    for (unsigned i = 0; i < transfer->stripe_count; i++) {
        if (transfer->stripes[i]->state == STRIPE_QUEUED)
            return false;
    }
    transfer->confirmed = true;
    transfer->connection->fences_in_a_row = 0;
    transfer->connection->transfers_moved_at = transfer->connection->endpoint->now;
    if (transfer->posted == 0) {
        finish(transfer, 0);
        return true;
    }
    /* No fence may send these again: their buffer is the receiver's once more. */
    for (unsigned i = 0; i < transfer->stripe_count; i++) {
        if (transfer->stripes[i]->state == STRIPE_SENT)
            list_remove(&transfer->stripes[i]->of_outlet);
    }
    return true;
}

bool transfers_take_confirmation(struct connection *connection, const void *body, size_t size)
{
    uint32_t landing;
    if (size != sizeof landing)
        return false;
    memcpy(&landing, body, sizeof landing);
    list_for_each (transfer, &connection->transfers, struct transfer, of_connection) {
        if (transfer->ticket.landing == landing && !transfer->confirmed)
            return confirm(transfer);
    }
    return false;
}

void transfers_finish_confirmed(struct connection *connection)
{
    list_for_each_safe (transfer, &connection->transfers, struct transfer, of_connection) {
        if (transfer->confirmed && transfer->posted == 0)
            finish(transfer, 0);
    }
}

void transfers_fail(struct connection *connection)
{
    while (!list_empty(&connection->transfers))
        finish(owner_of(connection->transfers.next, struct transfer, of_connection),
               connection->error);
}
