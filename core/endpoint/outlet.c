#include "core/endpoint/outlet.h"

#include "core/base/tracepoints.h"
#include "core/endpoint/probe.h"
#include "core/endpoint/transfer.h"

enum {
    FENCES_IN_A_ROW_MAX = 12
};

/* A rail can lose data without a word and then answer pings again, as tcp does when a socket
 * breaks. It is given this long, and time for all that its lane holds at 10 MB/s. */
#define CONFIRMATION_TIME (3 * SECOND)
#define TIME_FOR_A_BYTE (MICROSECOND / 10)

void outlets_init(struct connection *connection)
{
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        struct outlet *outlet = &connection->outlets[rail];
        outlet->connection = connection;
        outlet->rail = rail;
        list_init(&outlet->of_lane);
        list_init(&outlet->queued);
        list_init(&outlet->flying);
    }
}

static struct lane *lane_of(const struct outlet *outlet)
{
    return &outlet->connection->endpoint->outbound[outlet->rail];
}

static bool is_usable(const struct outlet *outlet)
{
    return peer_usable_rails(outlet->connection->peer) & 1U << outlet->rail;
}

static void leave_lane(struct outlet *outlet)
{
    if (outlet->receiver && lane_of(outlet)->port.handle)
        address_book_release(&lane_of(outlet)->port.book, outlet->receiver);
    outlet->receiver = NULL;
    list_remove(&outlet->of_lane);
}

static void ask_for_fence(struct outlet *outlet, int error)
{
    struct connection *connection = outlet->connection;
    TRACE(fence, connection, outlet->attempt, error, outlet->rail);
    outlet->state = OUTLET_FENCING;
    outlet->error = error;
    struct lane_fence fence = {.rail = outlet->rail};
    connection_send(connection, RECORD_LANE_FENCE, &fence, sizeof fence);
}

void outlet_take_error(struct outlet *outlet, int error)
{
    /* What our own closing of the lane cancels is no sign of a bad rail. */
    if (outlet->state == OUTLET_READY && lane_of(outlet)->port.handle)
        ask_for_fence(outlet, error);
}

/* Takes every operation back from the provider, those of other connections too. */
static void close_lane(struct lane *lane)
{
    lane_close(lane);
    for (struct outlet *outlet; (outlet = list_first(&lane->users, struct outlet, of_lane));) {
        leave_lane(outlet);
        list_for_each_safe (stripe, &outlet->flying, struct stripe, of_outlet) {
            if (stripe->state == STRIPE_POSTED)
                stripe_settle(stripe);
        }
        if (outlet->state == OUTLET_READY && !list_empty(&outlet->flying))
            ask_for_fence(outlet, 0);
        else if (outlet->state <= OUTLET_READY)
            outlet->state = OUTLET_CLOSED;
        connection_schedule(outlet->connection);
        transfers_finish_confirmed(outlet->connection);
    }
}

static void offer(struct outlet *outlet)
{
    struct connection *connection = outlet->connection;
    struct lane *lane = lane_of(outlet);
    struct cause cause;
    int error = lane_ensure_open(lane, connection->endpoint, outlet->rail, false, &cause);
    if (error) {
        connection_fail(connection, error, "%s", cause.text);
        return;
    }
    outlet->state = OUTLET_OPENING;
    list_append(&lane->users, &outlet->of_lane);
    struct lane_offer record = {outlet->rail, ++outlet->attempt, lane->port.address};
    connection_send(connection, RECORD_LANE_OPEN, &record, sizeof record);
}

static void take_ready(struct outlet *outlet, const struct lane_offer *answer)
{
    struct port *port = &lane_of(outlet)->port;
    if (outlet->state != OUTLET_OPENING || answer->attempt != outlet->attempt || !port->handle)
        return;
    struct cause cause;
    int error = address_book_acquire(&port->book, &answer->port, &outlet->receiver, &cause);
    if (error)
        connection_fail(outlet->connection, error, "%s", cause.text);
    else
        outlet->state = OUTLET_READY;
}

static void take_fenced(struct outlet *outlet, bool asked)
{
    struct connection *connection = outlet->connection;
    list_for_each (stripe, &outlet->queued, struct stripe, of_outlet)
        stripe->announced = false;
    if (outlet->state != OUTLET_READY && outlet->state != OUTLET_FENCING)
        return;
    /* An error is the rail's fault unless the receiver had closed the lane for its own reasons. */
    int error = outlet->state == OUTLET_FENCING && asked ? outlet->error : 0;
    outlet->state = OUTLET_FENCED;
    outlet->fenced_at = connection->endpoint->now;
    if (!error)
        return;
    if (++connection->fences_in_a_row > FENCES_IN_A_ROW_MAX) {
        connection_fail(connection, -EIO, "transfers keep failing on %s: %s",
                        device_nic_name(connection->endpoint->domain.device, outlet->rail),
                        nic_error_text(error));
        return;
    }
    probe_condemn_rail(connection->peer, outlet->rail, error);
}

bool outlet_take_record(struct connection *connection, unsigned type, const void *body, size_t size)
{
    const struct lane_offer *answer = body;
    const struct lane_fence *fenced = body;
    bool is_ready = type == RECORD_LANE_READY;
    if (size != (is_ready ? sizeof *answer : sizeof *fenced))
        return false;
    unsigned rail = is_ready ? answer->rail : fenced->rail;
    if (rail >= connection->endpoint->rail_count)
        return false;
    if (is_ready)
        take_ready(&connection->outlets[rail], answer);
    else
        take_fenced(&connection->outlets[rail], fenced->asked);
    connection_schedule(connection);
    connection_watch(connection);
    return true;
}

/* Spreads the stripes over the usable rails. */
static void requeue(struct outlet *outlet, struct list *stripes)
{
    const struct peer *peer = outlet->connection->peer;
    unsigned rail = outlet->rail;
    list_for_each_safe (stripe, stripes, struct stripe, of_outlet) {
        if (!is_usable(outlet))
            rail = peer_choose_rail(peer, rail + 1);
        stripe_queue(stripe, rail);
    }
}

static void recover(struct outlet *outlet)
{
    uint64_t waited = outlet->connection->endpoint->now - outlet->fenced_at;
    if (outlet->posted > 0 && waited >= SETTLE_TIME)
        close_lane(lane_of(outlet));
    if (outlet->posted > 0)
        return;
    leave_lane(outlet);
    outlet->state = OUTLET_CLOSED;
    requeue(outlet, &outlet->flying);
}

static bool serve(struct outlet *outlet)
{
    if (outlet->state == OUTLET_FENCED)
        recover(outlet);
    if (!is_usable(outlet)) {
        requeue(outlet, &outlet->queued);
        if (outlet->state == OUTLET_READY && !list_empty(&outlet->flying))
            ask_for_fence(outlet, 0);
        return true;
    }
    if (outlet->state == OUTLET_CLOSED && !list_empty(&outlet->queued))
        offer(outlet);
    while (outlet->state == OUTLET_READY && !list_empty(&outlet->queued)) {
        if (stripe_post(list_first(&outlet->queued, struct stripe, of_outlet)) != 0)
            return false;
    }
    return true;
}

bool outlets_serve(struct connection *connection)
{
    bool served = true;
    for (unsigned rail = 0;
         rail < connection->endpoint->rail_count && connection->state == CONNECTION_OPEN; rail++)
        served &= serve(&connection->outlets[rail]);
    return served;
}

static bool is_overdue(const struct outlet *outlet)
{
    const struct connection *connection = outlet->connection;
    /* A rail that still holds operations is the one that the others wait for. */
    if (outlet->state != OUTLET_READY || list_empty(&outlet->flying) ||
        (outlet->posted == 0 && outlets_busy(connection)))
        return false;
    /* Growing, so that a network that is only very slow gets through in the end. */
    uint64_t patience = (CONFIRMATION_TIME + lane_of(outlet)->posted_bytes * TIME_FOR_A_BYTE) *
                        (1 + connection->fences_in_a_row);
    return connection->peer->rails[outlet->rail].answered_at >
           connection->transfers_moved_at + patience;
}

bool outlets_tick(struct connection *connection)
{
    bool waiting = !list_empty(&connection->transfers);
    if (waiting) {
        const struct transfer *oldest =
            owner_of(connection->transfers.next, struct transfer, of_connection);
        probe_want(connection->peer,
                   connection->endpoint->now - oldest->started_at >= PROBE_PERIOD);
    }
    /* Time that the peer spent paused does not count against its confirmations. */
    if (connection->peer->silent_rounds > 1)
        connection->transfers_moved_at = connection->endpoint->now;

    for (unsigned rail = 0; rail < connection->endpoint->rail_count; rail++) {
        struct outlet *outlet = &connection->outlets[rail];
        if (is_overdue(outlet))
            ask_for_fence(outlet, -ETIMEDOUT);
        if (outlet->state == OUTLET_FENCED) {
            connection_schedule(connection);
            waiting = true;
        }
    }
    return waiting;
}

bool outlets_busy(const struct connection *connection)
{
    for (unsigned rail = 0; rail < connection->endpoint->rail_count; rail++) {
        if (connection->outlets[rail].posted > 0)
            return true;
    }
    return false;
}

void outlets_stop(struct connection *connection)
{
    for (unsigned rail = 0; rail < connection->endpoint->rail_count; rail++) {
        struct outlet *outlet = &connection->outlets[rail];
        if (outlet->posted > 0)
            nic_drain(lane_of(outlet)->port.nic);
        if (outlet->posted > 0)
            close_lane(lane_of(outlet));
        leave_lane(outlet);
    }
}
