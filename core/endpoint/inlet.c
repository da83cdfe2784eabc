#include "core/endpoint/inlet.h"

#include "core/endpoint/landing.h"
#include "core/endpoint/transport.h"
#include "core/fabric/tcp_hang_up.h"

void inlets_init(struct connection *connection)
{
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        connection->inlets[rail].connection = connection;
        list_init(&connection->inlets[rail].of_lane);
    }
}

/* Only marks: a record can arrive in the middle of a fence, while the lane is being drained. */
bool inlet_take_record(struct connection *connection, unsigned type, const void *body, size_t size)
{
    struct endpoint *endpoint = connection->endpoint;
    if (type == RECORD_LANE_OPEN) {
        const struct lane_offer *offer = body;
        if (size != sizeof *offer || offer->rail >= endpoint->rail_count)
            return false;
        connection->inlets[offer->rail].offer = *offer;
        connection->inlets[offer->rail].offered = true;
        connection->uses_lanes = true;
        connection_schedule(connection);
        return true;
    }

    const struct lane_fence *fence = body;
    if (size != sizeof *fence || fence->rail >= endpoint->rail_count)
        return false;
    struct inlet *inlet = &connection->inlets[fence->rail];
    /* Otherwise the lane has been fenced already, and word of that is on its way. */
    if (inlet->sender)
        inlet->fence_asked = endpoint->inbound[fence->rail].fence_due = endpoint->chores = true;
    return true;
}

static void leave(struct inlet *inlet, struct lane *lane)
{
    if (inlet->sender && lane->port.handle)
        address_book_release(&lane->port.book, inlet->sender);
    inlet->sender = NULL;
    inlet->fence_asked = false;
    list_remove(&inlet->of_lane);
}

/* efa-direct takes a write only from an address that it knows. */
static void answer_offer(struct connection *connection, unsigned rail)
{
    struct inlet *inlet = &connection->inlets[rail];
    struct lane *lane = &connection->endpoint->inbound[rail];
    struct destination *sender;
    struct cause cause;
    inlet->offered = false;
    int error = lane_ensure_open(lane, connection->endpoint, rail, true, &cause);
    if (!error)
        error = address_book_acquire(&lane->port.book, &inlet->offer.port, &sender, &cause);
    if (error) {
        connection_fail(connection, error, "%s", cause.text);
        return;
    }
    leave(inlet, lane);
    inlet->sender = sender;
    list_append(&lane->users, &inlet->of_lane);
    struct lane_offer answer = {rail, inlet->offer.attempt, lane->port.address};
    connection_send(connection, RECORD_LANE_READY, &answer, sizeof answer);
}

void inlets_serve(struct connection *connection)
{
    for (unsigned rail = 0; rail < connection->endpoint->rail_count; rail++) {
        if (connection->inlets[rail].offered)
            answer_offer(connection, rail);
    }
}

void inlets_fence(struct endpoint *endpoint, unsigned rail)
{
    struct lane *lane = &endpoint->inbound[rail];
    if (lane->port.handle)
        tcp_hang_up(&lane->port);
    lane_close(lane);
    if (endpoint->transport->lane_closed)
        endpoint->transport->lane_closed(endpoint, rail);
    list_for_each_safe (inlet, &lane->users, struct inlet, of_lane) {
        struct lane_fence fenced = {rail, inlet->fence_asked};
        landings_forget_rail(inlet->connection, rail);
        connection_send(inlet->connection, RECORD_LANE_FENCED, &fenced, sizeof fenced);
        leave(inlet, lane);
    }
}

void inlets_stop(struct connection *connection)
{
    struct endpoint *endpoint = connection->endpoint;
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        if (connection->inlets[rail].sender && !list_empty(&connection->landings))
            inlets_fence(endpoint, rail);
        leave(&connection->inlets[rail], &endpoint->inbound[rail]);
    }
}
