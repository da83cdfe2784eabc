#include "core/endpoint/bulk/outlet.h"

#include "core/base/tracepoints.h"
#include "core/endpoint/bulk/stripe.h"
#include "core/endpoint/liveness/rails.h"

#define COMPLETION_TIME (5 * MILLISECOND)

enum {
    FAILURES_MAX = 12,
    LOSS_AS_FAILURES = 2, /* a loss takes long to find */
    /* One peer may fill this share of a lane's queue, so that a paused one leaves room. */
    QUEUE_SHARE = 4,
};

void outlets_init(struct peer *peer)
{
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        struct outlet *outlet = &peer->outlets[rail];
        outlet->peer = peer;
        outlet->rail = rail;
        outlet->next_stripe = SEQUENCE_START;
        list_init(&outlet->of_lane);
        list_init(&outlet->queued);
        list_init(&outlet->flying);
    }
}

static struct lane *lane_of(const struct outlet *outlet)
{
    return &outlet->peer->endpoint->outbound[outlet->rail];
}

static bool is_usable(const struct outlet *outlet)
{
    return outlet->peer->usable & 1U << outlet->rail;
}

static void leave_lane(struct outlet *outlet)
{
    struct rx_port *rx = &lane_of(outlet)->rx;
    if (outlet->receiver && rx_port_is_open(rx))
        address_vector_release(&rx->port.vector, outlet->receiver);
    outlet->receiver = NULL;
    list_remove(&outlet->of_lane);
}

static void ask_for_reset(struct outlet *outlet, int error)
{
    TRACE(lane_reset, outlet->peer, outlet->attempt, error, outlet->rail);
    outlet->state = OUTLET_RESETTING;
    outlet->error = error;
    struct lane_reset reset = {.rail = outlet->rail};
    link_send(outlet->peer, 0, RECORD_LANE_RESET, &reset, sizeof reset);
}

void outlet_take_error(struct outlet *outlet, int error)
{
    /* What our own closing of the lane cancels is no sign of a bad rail. */
    if (outlet->state == OUTLET_READY)
        ask_for_reset(outlet, lane_of(outlet)->reset_due ? 0 : error);
}

static void settle_all(struct outlet *outlet)
{
    /* Settling a transfer's last stripe frees the others, which by then are in no list. */
    list_for_each_safe (stripe, &outlet->flying, struct stripe, of_outlet) {
        if (stripe->state == STRIPE_POSTED)
            stripe_settle(stripe);
    }
}

void outlets_close_lane(struct endpoint *endpoint, unsigned rail)
{
    struct lane *lane = &endpoint->outbound[rail];
    lane->reset_due = true;
    rx_port_close(&lane->rx);
    lane->reset_due = false;
    for (struct outlet *outlet; (outlet = list_first(&lane->users, struct outlet, of_lane));) {
        leave_lane(outlet);
        settle_all(outlet);
        if (outlet->state == OUTLET_READY && !list_empty(&outlet->flying))
            ask_for_reset(outlet, 0);
        else if (outlet->state <= OUTLET_READY)
            outlet->state = OUTLET_CLOSED;
        peer_assign(outlet->peer, DUTY_LANES);
    }
}

static void fail_connections(struct list *stripes, const char *reason)
{
    list_for_each (stripe, stripes, struct stripe, of_outlet)
        connection_fail(stripe->transfer->connection, -EIO, "%s", reason);
}

/* On the last rail, the transfers that need it fail instead. */
static void give_up_rail(struct outlet *outlet, const char *reason, bool is_ours)
{
    leave_lane(outlet);
    outlet->state = OUTLET_CLOSED;
    peer_assign(outlet->peer, DUTY_LANES);
    if (rail_blame(outlet->peer, outlet->rail, reason, is_ours))
        return;
    fail_connections(&outlet->queued, reason);
    list_for_each_safe (stripe, &outlet->queued, struct stripe, of_outlet)
        stripe_withdraw(stripe);
}

static void offer(struct outlet *outlet)
{
    struct lane *lane = lane_of(outlet);
    struct cause cause;
    if (lane_ensure_open(lane, outlet->peer->endpoint, outlet->rail, false, &cause) != 0) {
        give_up_rail(outlet, cause.text, true);
        return;
    }
    outlet->state = OUTLET_OPENING;
    list_append(&lane->users, &outlet->of_lane);
    struct rail_address record = {outlet->rail, ++outlet->attempt, lane->rx.port.address};
    link_send(outlet->peer, 0, RECORD_LANE_OPEN, &record, sizeof record);
}

static bool awaits_answer(const struct outlet *outlet, uint32_t attempt)
{
    return outlet->state == OUTLET_OPENING && attempt == outlet->attempt &&
           !lane_of(outlet)->reset_due;
}

static void take_ready(struct outlet *outlet, const struct rail_address *answer)
{
    struct cause cause;
    if (!awaits_answer(outlet, answer->attempt))
        return;
    if (address_vector_acquire(&lane_of(outlet)->rx.port.vector, &answer->address,
                               &outlet->receiver, &cause) != 0)
        give_up_rail(outlet, cause.text, true);
    else
        outlet->state = OUTLET_READY;
}

static void take_refusal(struct outlet *outlet, const struct lane_refusal *refusal)
{
    char reason[REASON_SIZE] = "the peer says: ";
    size_t used = sizeof "the peer says:";
    wire_text(reason + used, sizeof reason - used, refusal->reason, sizeof refusal->reason);
    if (awaits_answer(outlet, refusal->attempt))
        give_up_rail(outlet, reason, false);
}

static void count_failure(struct outlet *outlet, int error)
{
    const char *text = error == OUTLET_LOSS
                           ? "data does not arrive, although pings do (do the MTUs agree?)"
                           : nic_error_text(error);
    outlet->failures += error == OUTLET_LOSS ? LOSS_AS_FAILURES : 1;
    if (rail_blame(outlet->peer, outlet->rail, text, true) && outlet->failures <= FAILURES_MAX)
        return;
    bool others_work = false;
    for (unsigned rail = 0; rail < outlet->peer->endpoint->rail_count; rail++)
        others_work |= outlet->peer->usable & 1U << rail &&
                       outlet->peer->outlets[rail].failures <= FAILURES_MAX;
    if (others_work)
        return;
    struct cause cause;
    cause_write(&cause, "transfers keep failing on %s: %s",
                device_nic_name(outlet->peer->endpoint->domain.device, outlet->rail), text);
    fail_connections(&outlet->flying, cause.text);
    fail_connections(&outlet->queued, cause.text);
}

static void take_reset_done(struct outlet *outlet, bool asked)
{
    list_for_each (stripe, &outlet->queued, struct stripe, of_outlet)
        stripe->notice = NOTICE_NONE;
    if (outlet->state != OUTLET_READY && outlet->state != OUTLET_RESETTING)
        return;
    /* An error is the rail's fault unless the receiver had closed the lane for its own reasons. */
    int error = outlet->state == OUTLET_RESETTING && asked ? outlet->error : 0;
    outlet->state = OUTLET_SETTLING;
    outlet->settling_since = outlet->peer->endpoint->now;
    outlet->inquiry.strikes = 0;
    if (error)
        count_failure(outlet, error);
}

bool outlet_take_record(struct peer *peer, unsigned type, const void *body, size_t size)
{
    size_t expected = type == RECORD_LANE_READY     ? sizeof(struct rail_address)
                      : type == RECORD_LANE_REFUSED ? sizeof(struct lane_refusal)
                                                    : sizeof(struct lane_reset);
    /* Each of these records starts with its rail. */
    if (size != expected || *(const uint32_t *)body >= peer->endpoint->rail_count)
        return false;
    struct outlet *outlet = &peer->outlets[*(const uint32_t *)body];
    if (type == RECORD_LANE_READY)
        take_ready(outlet, body);
    else if (type == RECORD_LANE_REFUSED)
        take_refusal(outlet, body);
    else
        take_reset_done(outlet, ((const struct lane_reset *)body)->asked);
    peer_assign(peer, DUTY_LANES);
    peer_watch(peer);
    return true;
}

/* Keeps the stripes on their rail if it is usable, and else spreads them over those that are. */
static void requeue(struct outlet *outlet, struct list *stripes)
{
    unsigned turn = outlet->rail;
    struct list moving;
    list_init(&moving);
    list_move_all(&moving, stripes);
    list_for_each_safe (stripe, &moving, struct stripe, of_outlet) {
        struct transfer *transfer = stripe->transfer;
        unsigned rails =
            transfer->connection->state == CONNECTION_OPEN ? transfer_rails(transfer) : 0;
        if (!rails)
            stripe_withdraw(stripe);
        else if (rails & 1U << outlet->rail)
            stripe_queue(stripe, outlet->rail);
        else
            stripe_queue(stripe, turn = rail_among(rails, turn + 1));
    }
}

static void recover(struct outlet *outlet)
{
    struct endpoint *endpoint = outlet->peer->endpoint;
    if (outlet->posted > 0 && endpoint->now - outlet->settling_since >= SETTLE_TIME)
        outlets_close_lane(endpoint, outlet->rail);
    if (outlet->posted > 0)
        return;
    leave_lane(outlet);
    outlet->state = OUTLET_CLOSED;
    requeue(outlet, &outlet->flying);
}

static bool post_queued(struct outlet *outlet)
{
    size_t most = larger(lane_of(outlet)->rx.port.send_depth / QUEUE_SHARE, 1);
    for (struct stripe *stripe; outlet->state == OUTLET_READY && outlet->posted < most &&
                                (stripe = list_first(&outlet->queued, struct stripe, of_outlet));) {
        if (stripe->transfer->connection->state != CONNECTION_OPEN) {
            stripe_withdraw(stripe);
            continue;
        }
        int error = stripe_post(stripe);
        if (error)
            return error == -EINPROGRESS;
    }
    return true;
}

static bool serve(struct outlet *outlet)
{
    if (outlet->state == OUTLET_SETTLING)
        recover(outlet);
    if (!is_usable(outlet) || outlet->keys_changed)
        requeue(outlet, &outlet->queued);
    outlet->keys_changed = false;
    if (!is_usable(outlet)) {
        if (outlet->state == OUTLET_READY && !list_empty(&outlet->flying))
            ask_for_reset(outlet, 0);
        return true;
    }
    if (list_empty(&outlet->queued))
        return true;
    if (outlet->state == OUTLET_CLOSED)
        offer(outlet);
    return post_queued(outlet);
}

bool outlets_serve(struct peer *peer)
{
    bool served = true;
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++)
        served &= serve(&peer->outlets[rail]);
    return served;
}

static bool holds_stripe(const struct connection *connection, unsigned rail)
{
    list_for_each (transfer, &connection->transfers, struct transfer, of_connection) {
        for (const struct stripe *stripe = transfer->stripes; stripe; stripe = stripe->next) {
            if (stripe->state == STRIPE_POSTED && stripe->rail == rail)
                return true;
        }
    }
    return false;
}

static bool is_all_confirmed(const struct connection *connection)
{
    list_for_each (transfer, &connection->transfers, struct transfer, of_connection) {
        if (!transfer->confirmed)
            return false;
    }
    return true;
}

void outlets_take_back(struct connection *connection)
{
    struct endpoint *endpoint = connection->endpoint;
    /* Others' stripes may be queued behind one of these, whose answer will not come. */
    if (!list_empty(&connection->transfers))
        peer_assign(connection->peer, DUTY_LANES);
    /* A peer may confirm and leave before our completions come. Wait a little for them, since
     * closing the lane would make other peers' stripes go again. */
    uint64_t deadline =
        connection->posted > 0 && is_all_confirmed(connection) ? clock_now() + COMPLETION_TIME : 0;
    for (unsigned rail = 0; connection->posted > 0 && rail < endpoint->rail_count; rail++) {
        for (bool waits = true; waits && holds_stripe(connection, rail);
             waits = clock_now() < deadline)
            nic_drain(endpoint->outbound[rail].rx.port.nic);
        if (holds_stripe(connection, rail))
            outlets_close_lane(endpoint, rail);
    }
}

void outlets_leave(struct peer *peer)
{
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++)
        leave_lane(&peer->outlets[rail]);
}
