#include "transports/rdma/rdma.h"

#include "core/base/clock.h"
#include "core/endpoint/landing.h"
#include "transports/rdma/balance.h"
#include "transports/rdma/stripe_label.h"

#include <stdlib.h>

#define STRIPE_SIZE_MOST ((size_t)1 << 30)

struct rdma_endpoint {
    struct endpoint base;
    bool labels_hold_size;
};

static struct rdma_endpoint *rdma_of(struct endpoint *endpoint)
{
    return owner_of(endpoint, struct rdma_endpoint, base);
}

static struct balance *balance_of(struct connection *connection)
{
    return (struct balance *)(void *)connection->transport_state;
}

static int rdma_open(const struct network *network, unsigned device, struct endpoint **opened,
                     struct cause *cause)
{
    struct rdma_endpoint *rdma = malloc(sizeof *rdma);
    if (!rdma)
        return cause_no_memory(cause);
    struct endpoint *base = &rdma->base;
    int error = endpoint_base_init(base, network, device, cause);
    if (error) {
        free(rdma);
        return error;
    }
    rdma->labels_hold_size = network->provider.completion_data_size >= sizeof(uint64_t);
    /* Each rail's share may end in a short stripe; the other stripes are whole. */
    base->stripe_max = smaller(network->provider.message_max, STRIPE_SIZE_MOST) & ~(size_t)4095;
    base->transfer_max = smaller(TRANSFER_MAX, (STRIPES_MAX - RAILS_MAX) * base->stripe_max);
    *opened = base;
    return 0;
}

static void rdma_close(struct endpoint *endpoint)
{
    endpoint_base_destroy(endpoint);
    free(rdma_of(endpoint));
}

static void rdma_divide(struct connection *connection, size_t size, unsigned usable,
                        size_t shares[RAILS_MAX])
{
    size_t backlog[RAILS_MAX];
    for (unsigned rail = 0; rail < RAILS_MAX; rail++)
        backlog[rail] = connection->outlets[rail].backlog;
    balance_divide(balance_of(connection), size, usable, backlog, shares);
}

static int rdma_post(struct stripe *stripe, struct port *port, const struct destination *to)
{
    const struct transfer *transfer = stripe->transfer;
    struct connection *connection = transfer->connection;
    struct stripe_label label = {
        transfer->ticket.landing, stripe->rail, stripe->index, transfer->stripe_count,
        rdma_of(connection->endpoint)->labels_hold_size ? stripe->size : 0};
    struct remote_span target = {transfer->ticket.address + stripe->offset,
                                 transfer->ticket.keys[stripe->rail]};
    if (connection->endpoint->rail_count > 1 && connection->outlets[stripe->rail].posted == 0)
        balance_note_start(balance_of(connection), stripe->rail, clock_now());
    return port_write(port, to, stripe_data(stripe), target, stripe_label_pack(label),
                      &stripe->operation);
}

static void rdma_sent(const struct stripe *stripe)
{
    struct connection *connection = stripe->transfer->connection;
    if (connection->endpoint->rail_count == 1)
        return;
    /* A small message says more about latency than about speed. */
    if (stripe->transfer->data.size < STRIPE_SIZE_LEAST)
        balance_note_start(balance_of(connection), stripe->rail, clock_now());
    else
        balance_note_done(balance_of(connection), stripe->rail, stripe->size, clock_now());
}

static void rdma_written(void *context, uint64_t data, size_t size)
{
    struct endpoint *endpoint = context;
    struct stripe_label label = stripe_label_unpack(data);
    struct landing *landing = landing_find(endpoint, label.landing);
    if (landing)
        landing_take_stripe(landing, label.rail, label.index, label.count,
                            rdma_of(endpoint)->labels_hold_size ? label.size : size);
}

const struct transport rdma_transport = {
    .name = "rdma",
    .wire_id = 1,
    .feature = FEATURE_WRITES,
    .rails_max = RAILS_MAX,
    .connection_state_size = sizeof(struct balance),
    .open = rdma_open,
    .close = rdma_close,
    .post = rdma_post,
    .divide = rdma_divide,
    .sent = rdma_sent,
    .written = rdma_written,
};
