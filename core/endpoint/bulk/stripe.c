#include "core/endpoint/bulk/stripe.h"

#include "core/base/tracepoints.h"
#include "core/endpoint/bulk/outlet.h"
#include "core/endpoint/transport.h"

static void stamp(struct stripe *stripe, const struct peer *peer)
{
    stripe->stamp = peer->endpoint->now;
    stripe->round = peer->evidence.round;
}

void stripe_queue(struct stripe *stripe, unsigned rail)
{
    stripe_withdraw(stripe);
    stripe->state = STRIPE_QUEUED;
    stripe->rail = (uint8_t)rail;
    stripe->notice = NOTICE_NONE;
    stripe->arrived = false;
    struct outlet *outlet = stripe_outlet(stripe);
    stripe->number = outlet->next_stripe++;
    stamp(stripe, outlet->peer);
    outlet->backlog += stripe->size;
    list_append(&outlet->queued, &stripe->of_outlet);
    peer_assign(outlet->peer, DUTY_LANES);
}

void stripe_settle(struct stripe *stripe)
{
    struct transfer *transfer = stripe->transfer;
    struct connection *connection = transfer->connection;
    struct outlet *outlet = stripe_outlet(stripe);
    struct lane *lane = &connection->endpoint->outbound[stripe->rail];
    stripe->state = STRIPE_SENT;
    transfer->posted--;
    connection->posted--;
    lane->posted--;
    lane->posted_bytes -= stripe->size;
    outlet->posted--;
    outlet->backlog -= stripe->size;
    if (outlet->state == OUTLET_SETTLING || !list_empty(&outlet->queued))
        peer_assign(outlet->peer, DUTY_LANES);
    if (connection->state == CONNECTION_ENDING)
        peer_assign(outlet->peer, DUTY_ENDINGS);
    if (!transfer->confirmed)
        return;
    list_remove(&stripe->of_outlet);
    if (transfer->posted == 0)
        transfer_finish(transfer, 0);
}

/* A worker had it. It is tried again without one, so that it ages if the provider keeps refusing.
 */
static void take_back_refused(struct outlet *outlet, struct stripe *stripe)
{
    if (outlet->receiver)
        outlet->receiver->accepts = false;
    stripe_settle(stripe);
    stripe_queue(stripe, stripe->rail);
}

static void completed(struct operation *operation, int error, size_t size)
{
    (void)size;
    struct stripe *stripe = owner_of(operation, struct stripe, operation);
    struct outlet *outlet = stripe_outlet(stripe);
    const struct transport *transport = outlet->peer->endpoint->transport;
    if (error == -EAGAIN && !stripe->transfer->confirmed) {
        take_back_refused(outlet, stripe);
        return;
    }
    if (!error && transport->sent)
        transport->sent(outlet->peer->transport_state, stripe);
    if (error && !stripe->transfer->confirmed)
        outlet_take_error(outlet, error);
    stripe_settle(stripe);
}

int stripe_post(struct stripe *stripe)
{
    struct connection *connection = stripe->transfer->connection;
    struct endpoint *endpoint = connection->endpoint;
    const struct transport *transport = endpoint->transport;
    struct outlet *outlet = stripe_outlet(stripe);
    struct lane *lane = &endpoint->outbound[stripe->rail];
    uint32_t landing = stripe->transfer->ticket.landing;
    if (outlet->posted == 0 && transport->starting)
        transport->starting(outlet->peer->transport_state, stripe);
    stripe->operation.complete = completed;
    int error = transport->post(stripe, &lane->rx.port, outlet->receiver);
    if (error == -EINPROGRESS)
        return error;
    outlet->receiver->accepts = !error;
    if (error == -EAGAIN) {
        TRACE(retry, connection, landing, stripe->size, stripe->rail);
        return error;
    }
    TRACE(write, connection, landing, stripe->size, stripe->rail);
    stripe->state = STRIPE_POSTED;
    stamp(stripe, outlet->peer);
    stripe->transfer->posted++;
    connection->posted++;
    lane->posted++;
    lane->posted_bytes += stripe->size;
    outlet->posted++;
    list_remove(&stripe->of_outlet);
    list_append(&outlet->flying, &stripe->of_outlet);
    if (error)
        completed(&stripe->operation, error, 0);
    return 0;
}
