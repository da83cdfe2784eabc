#include "transports/rdma/rdma.h"

#include "core/base/clock.h"
#include "transports/rdma/balance.h"
#include "transports/rdma/stripe_label.h"

#include <string.h>

enum {
    RECORD_WRITTEN = RECORD_TRANSPORT /* a label, where a write cannot carry one */
};

static bool writes_lack_data(const struct connection *connection)
{
    return connection->endpoint->network->provider.writes_lack_data;
}

static bool labels_hold_size(const struct endpoint *endpoint)
{
    return endpoint->network->provider.completion_data_size >= sizeof(uint64_t);
}

static struct rota *rota_of(struct endpoint *endpoint)
{
    return (struct rota *)endpoint->transport_state;
}

static void rdma_init(struct endpoint *endpoint)
{
    bool is_efa = endpoint->network->provider.is_efa;
    *rota_of(endpoint) = (struct rota){
        .least = is_efa ? STRIPE_SIZE_LEAST_ON_EFA : STRIPE_SIZE_LEAST, .coarsens = is_efa};
}

static void rdma_divide(struct endpoint *endpoint, void *balance, size_t size, unsigned usable,
                        const size_t backlog[RAILS_MAX], size_t shares[RAILS_MAX])
{
    balance_divide(balance, rota_of(endpoint), size, usable, backlog, shares);
}

static uint64_t label_of(const struct stripe *stripe)
{
    const struct transfer *transfer = stripe->transfer;
    return stripe_label_pack(
        (struct stripe_label){transfer->ticket.landing, stripe->rail, transfer->stripe_count,
                              labels_hold_size(transfer->connection->endpoint) ? stripe->size : 0});
}

static int rdma_post(struct stripe *stripe, struct port *port, const struct destination *to)
{
    const struct transfer *transfer = stripe->transfer;
    struct remote_span target = {transfer->ticket.address + stripe->offset,
                                 transfer->ticket.keys[stripe->rail]};
    if (writes_lack_data(transfer->connection))
        return port_write_plain(port, to, stripe_data(stripe), target, &stripe->operation);
    return port_write(port, to, stripe_data(stripe), target, label_of(stripe), &stripe->operation);
}

static bool has_one_rail(const struct stripe *stripe)
{
    return stripe->transfer->connection->endpoint->rail_count == 1;
}

static void rdma_starting(void *balance, const struct stripe *stripe)
{
    if (!has_one_rail(stripe))
        balance_note_start(balance, stripe->rail, clock_now());
}

static void rdma_sent(void *balance, const struct stripe *stripe)
{
    if (writes_lack_data(stripe->transfer->connection)) {
        uint64_t label = label_of(stripe);
        connection_send(stripe->transfer->connection, RECORD_WRITTEN, &label, sizeof label);
    }
    if (has_one_rail(stripe))
        return;
    /* A small message says more about latency than about speed. */
    if (stripe->transfer->data.size < STRIPE_SIZE_LEAST)
        balance_note_start(balance, stripe->rail, clock_now());
    else
        balance_note_done(balance, stripe->rail, stripe->size, clock_now());
}

static void rdma_written(void *context, uint64_t data, size_t size)
{
    struct endpoint *endpoint = context;
    struct stripe_label label = stripe_label_unpack(data);
    struct landing *landing = landing_find(endpoint, label.landing);
    if (landing)
        landing_take_stripe(landing, label.rail, label.count,
                            labels_hold_size(endpoint) ? label.size : size);
}

static bool rdma_record(struct connection *connection, unsigned type, const void *body, size_t size)
{
    uint64_t data;
    if (type != RECORD_WRITTEN || size != sizeof data || !writes_lack_data(connection))
        return false;
    memcpy(&data, body, sizeof data);
    struct stripe_label label = stripe_label_unpack(data);
    if (label.rail >= connection->endpoint->rail_count)
        return false;
    /* It crossed a reset, and the stripe will come again. */
    if (!transport_inbound_port(connection, label.rail))
        return true;
    struct landing *landing = landing_find(connection->endpoint, label.landing);
    if (landing && landing->connection == connection)
        landing_take_stripe(landing, label.rail, label.count, label.size);
    return true;
}

const struct transport rdma_transport = {
    .name = "rdma",
    .wire_id = 1,
    .feature = FEATURE_WRITES,
    .rails_max = RAILS_MAX,
    .state_size = sizeof(struct rota),
    .peer_state_size = sizeof(struct balance),
    .post = rdma_post,
    .init = rdma_init,
    .divide = rdma_divide,
    .starting = rdma_starting,
    .sent = rdma_sent,
    .written = rdma_written,
    .record = rdma_record,
};
