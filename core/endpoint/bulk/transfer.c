#include "core/endpoint/bulk/transfer.h"

#include "core/endpoint/bulk/stripe.h"
#include "core/endpoint/transport.h"

#include <string.h>

enum {
    /* LL128 data must not be split inside its 128-byte lines. */
    STRIPE_ALIGNMENT = 128,
    /* A rail shows that it moves only when a stripe arrives, so long transfers are cut finer. */
    STRIPE_SIZE_USUAL = 1 << 20,
};

static void free_stripes(struct transfer *transfer)
{
    for (struct stripe *stripe; (stripe = transfer->stripes);) {
        transfer->stripes = stripe->next;
        stripe_withdraw(stripe);
        pool_return(&transfer->connection->endpoint->stripes, stripe);
    }
}

void transfer_finish(struct transfer *transfer, int error)
{
    free_stripes(transfer);
    list_remove(&transfer->of_connection);
    transfer->finished(transfer, error);
}

static bool is_outdated(const struct transfer *transfer, unsigned rail)
{
    const struct peer *peer = transfer->connection->peer;
    return peer->reopened & 1U << rail &&
           (uint8_t)(transfer->ticket.era - peer->paths[rail].era) > INT8_MAX;
}

unsigned transfer_rails(struct transfer *transfer)
{
    struct connection *connection = transfer->connection;
    struct endpoint *endpoint = connection->endpoint;
    unsigned rails =
        connection->peer->usable & region_rails(&endpoint->domain, transfer->data.region);
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        if (transfer->ticket.keys[rail] == REGION_NO_KEY || is_outdated(transfer, rail))
            rails &= ~(1U << rail);
    }
    if (!rails)
        connection_fail(connection, -EIO, "no rail that works reaches the memory at both ends");
    return rails;
}

static struct stripe *make_stripe(struct transfer *transfer, size_t offset, size_t size,
                                  unsigned rail)
{
    struct stripe *stripe = pool_take(&transfer->connection->endpoint->stripes);
    if (!stripe)
        return NULL;
    stripe->transfer = transfer;
    stripe->next = NULL;
    stripe->offset = offset;
    stripe->size = size;
    stripe->index = (uint8_t)transfer->stripe_count++;
    stripe->state = STRIPE_SENT;
    list_init(&stripe->of_outlet);
    stripe_queue(stripe, rail);
    return stripe;
}

static bool cut_stripes(struct transfer *transfer, unsigned rails)
{
    struct peer *peer = transfer->connection->peer;
    const struct endpoint *endpoint = peer->endpoint;
    size_t size = transfer->data.size, shares[RAILS_MAX] = {0};
    if (endpoint->transport->divide && endpoint->rail_count > 1) {
        size_t backlog[RAILS_MAX];
        for (unsigned rail = 0; rail < RAILS_MAX; rail++)
            backlog[rail] = peer->outlets[rail].backlog;
        endpoint->transport->divide(peer->endpoint, peer->transport_state, size, rails, backlog,
                                    shares);
    } else {
        shares[rail_among(rails, 0)] = size;
    }

    /* Each rail's share may end in a short stripe; the other stripes are whole. */
    size_t whole = round_up(size / (STRIPES_MAX - RAILS_MAX) + 1, STRIPE_SIZE_USUAL);
    whole = smaller(whole, endpoint->stripe_max);
    struct stripe **last = &transfer->stripes;
    size_t offset = 0, shared = 0;
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        shared += shares[rail];
        size_t end = smaller(round_up(shared, STRIPE_ALIGNMENT), size);
        for (size_t piece; offset < end; offset += piece, last = &(*last)->next) {
            piece = smaller(end - offset, whole);
            if (!(*last = make_stripe(transfer, offset, piece, rail)))
                return false;
        }
    }
    return true;
}

int transfer_start(struct transfer *transfer, struct connection *connection,
                   const struct ticket *ticket, struct span data, transfer_callback *finished)
{
    if (data.size > smaller(ticket->size, connection->endpoint->transfer_max))
        connection_fail(connection, -EPROTO, "%zu bytes do not fit a ticket for %u", data.size,
                        ticket->size);
    if (connection->state != CONNECTION_OPEN)
        return connection->error;

    transfer->connection = connection;
    transfer->finished = finished;
    transfer->data = data;
    transfer->ticket = *ticket;
    transfer->confirmed = false;
    transfer->stripe_count = transfer->posted = 0;
    transfer->stripes = NULL;
    unsigned rails = transfer_rails(transfer);
    if (!rails || !cut_stripes(transfer, rails)) {
        free_stripes(transfer);
        connection_fail(connection, -ENOMEM, "out of memory");
        return connection->error;
    }
    list_append(&connection->transfers, &transfer->of_connection);
    peer_watch(connection->peer);
    return 0;
}

static void note_arrival(struct endpoint *endpoint, const struct stripe *stripe)
{
    struct outlet *outlet = stripe_outlet(stripe);
    struct inquiry *inquiry = &outlet->inquiry;
    outlet->failures = 0;
    endpoint_note_arrival(endpoint, stripe->rail, stripe->stamp);
    if (inquiry->strikes > 0 && sequence_before(inquiry->stripe, stripe->number))
        inquiry->overtaken_by += stripe->size;
}

static bool confirm(struct transfer *transfer)
{
    struct peer *peer = transfer->connection->peer;
    for (const struct stripe *stripe = transfer->stripes; stripe; stripe = stripe->next) {
        if (stripe->state == STRIPE_QUEUED)
            return false;
        note_arrival(peer->endpoint, stripe);
    }
    transfer->confirmed = true;
    peer->moved_at = peer->endpoint->now;
    if (transfer->posted == 0) {
        transfer_finish(transfer, 0);
        return true;
    }
    /* No reset may send these again: their buffer is the receiver's once more. */
    for (struct stripe *stripe = transfer->stripes; stripe; stripe = stripe->next) {
        if (stripe->state == STRIPE_SENT)
            list_remove(&stripe->of_outlet);
    }
    return true;
}

struct transfer *transfer_find(const struct connection *connection, uint32_t landing)
{
    list_for_each (transfer, &connection->transfers, struct transfer, of_connection) {
        if (transfer->ticket.landing == landing && !transfer->confirmed)
            return transfer;
    }
    return NULL;
}

bool transfers_take_confirmation(struct connection *connection, const void *body, size_t size)
{
    uint32_t landing;
    if (size != sizeof landing)
        return false;
    memcpy(&landing, body, sizeof landing);
    struct transfer *transfer = transfer_find(connection, landing);
    return transfer && confirm(transfer);
}

void transfers_fail(struct connection *connection)
{
    while (!list_empty(&connection->transfers))
        transfer_finish(owner_of(connection->transfers.next, struct transfer, of_connection),
                        connection->error);
}
