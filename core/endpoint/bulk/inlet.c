#include "core/endpoint/bulk/inlet.h"

#include "core/endpoint/bulk/landing.h"
#include "core/endpoint/liveness/rails.h"
#include "core/endpoint/transport.h"

#include <stdio.h>

void inlets_init(struct peer *peer)
{
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        peer->inlets[rail].peer = peer;
        list_init(&peer->inlets[rail].of_lane);
    }
}

/* A landing that is no longer open has had all that it will get. */
static void answer_query(struct peer *peer, struct lane_query query)
{
    const struct landing *landing = landing_find(peer->endpoint, query.landing);
    query.arrived = landing && landing->connection->peer == peer
                        ? landing->by_rail[query.rail].stripes
                        : STRIPES_MAX;
    link_send(peer, 0, RECORD_LANE_REPORT, &query, sizeof query);
}

/* Opens and closes nothing: a record can arrive in the middle of a reset, as the NIC is drained. */
bool inlet_take_record(struct peer *peer, unsigned type, const void *body, size_t size)
{
    struct endpoint *endpoint = peer->endpoint;
    size_t expected = type == RECORD_LANE_OPEN    ? sizeof(struct rail_address)
                      : type == RECORD_LANE_QUERY ? sizeof(struct lane_query)
                                                  : sizeof(struct lane_reset);
    /* Each of these records starts with its rail. */
    if (size != expected || *(const uint32_t *)body >= endpoint->rail_count)
        return false;
    unsigned rail = *(const uint32_t *)body;
    struct inlet *inlet = &peer->inlets[rail];
    if (type == RECORD_LANE_OPEN) {
        inlet->offer = *(const struct rail_address *)body;
        inlet->offered = true;
        peer_want_will(peer); /* or a paused sender could miss our last confirmations */
        peer_assign(peer, DUTY_LANES);
    } else if (type == RECORD_LANE_QUERY) {
        answer_query(peer, *(const struct lane_query *)body);
    } else if (inlet->sender) {
        /* With no sender, the lane has been reset already, and the peer will hear of that. */
        inlet->reset_asked = endpoint->inbound[rail].reset_due = endpoint->chores = true;
    }
    return true;
}

static void leave(struct inlet *inlet, struct lane *lane)
{
    if (inlet->sender && rx_port_is_open(&lane->rx))
        address_vector_release(&lane->rx.port.vector, inlet->sender);
    inlet->sender = NULL;
    inlet->reset_asked = false;
    list_remove(&inlet->of_lane);
}

static void refuse_offer(struct peer *peer, unsigned rail, const struct cause *cause)
{
    struct lane_refusal refusal = {rail, peer->inlets[rail].offer.attempt, ""};
    snprintf(refusal.reason, sizeof refusal.reason, "%.*s", REASON_SIZE - 1, cause->text);
    link_send(peer, 0, RECORD_LANE_REFUSED, &refusal, sizeof refusal);
    rail_blame(peer, rail, cause->text, true);
}

/* efa-direct takes a write only from an address that it knows. */
static void answer_offer(struct peer *peer, unsigned rail)
{
    struct inlet *inlet = &peer->inlets[rail];
    struct lane *lane = &peer->endpoint->inbound[rail];
    struct destination *sender;
    struct cause cause;
    inlet->offered = false;
    if (lane_ensure_open(lane, peer->endpoint, rail, true, &cause) != 0 ||
        address_vector_acquire(&lane->rx.port.vector, &inlet->offer.address, &sender, &cause) !=
            0) {
        refuse_offer(peer, rail, &cause);
        return;
    }
    leave(inlet, lane);
    inlet->sender = sender;
    list_append(&lane->users, &inlet->of_lane);
    struct rail_address answer = {rail, inlet->offer.attempt, lane->rx.port.address};
    link_send(peer, 0, RECORD_LANE_READY, &answer, sizeof answer);
}

void inlets_serve(struct peer *peer)
{
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++) {
        if (peer->inlets[rail].offered)
            answer_offer(peer, rail);
    }
}

void inlets_reset_lane(struct endpoint *endpoint, unsigned rail)
{
    struct lane *lane = &endpoint->inbound[rail];
    bool was_open = rx_port_is_open(&lane->rx);
    lane->reset_due = true;
    rx_port_close(&lane->rx);
    if (was_open && endpoint->network->provider.is_efa)
        clock_sleep(PLACEMENT_TIME);
    lane->self = NULL;
    lane->reset_due = false;
    list_for_each_safe (read, &lane->reads, struct lane_read, of_lane)
        read->operation.complete(&read->operation, -ECANCELED, 0);
    if (endpoint->transport->inbound_closed)
        endpoint->transport->inbound_closed(endpoint);
    list_for_each_safe (inlet, &lane->users, struct inlet, of_lane) {
        struct lane_reset done = {rail, inlet->reset_asked};
        list_for_each (connection, &inlet->peer->connections, struct connection, of_peer)
            landings_forget_rail(connection, rail);
        link_send(inlet->peer, 0, RECORD_LANE_RESET_DONE, &done, sizeof done);
        leave(inlet, lane);
    }
}

static bool may_still_land(const struct connection *connection)
{
    list_for_each (landing, &connection->landings, struct landing, of_connection) {
        if (!connection->peer_quiet || landing->stripe_count > 0)
            return true;
    }
    return false;
}

void inlets_take_back(struct connection *connection)
{
    for (unsigned rail = 0; rail < connection->endpoint->rail_count; rail++) {
        if (connection->peer->inlets[rail].sender && may_still_land(connection))
            inlets_reset_lane(connection->endpoint, rail);
    }
}

void inlets_leave(struct peer *peer)
{
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++)
        leave(&peer->inlets[rail], &peer->endpoint->inbound[rail]);
}
