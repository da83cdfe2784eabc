#include "core/endpoint/bulk/inquiry.h"

#include "core/endpoint/bulk/outlet.h"
#include "core/endpoint/bulk/stripe.h"

enum {
    /* The least that a live lane moves in a round, which is never shorter than a round trip. */
    BYTES_IN_A_ROUND = 32 * 1024,
    /* In rail time-outs. tcp may lose a segment several times running, and waits ever longer. */
    PATIENCE = 2,
    PATIENCE_OVER_SOCKETS = 6,
};

static bool is_flying_on(const struct stripe *stripe, unsigned rail)
{
    return stripe->rail == rail && stripe->state != STRIPE_QUEUED &&
           list_linked(&stripe->of_outlet);
}

/* The receiver only counts a transfer's stripes, so the last one on a rail stands for them all. */
static bool stands_for_doubt(const struct stripe *last)
{
    bool in_doubt = false;
    for (const struct stripe *stripe = last->transfer->stripes; stripe; stripe = stripe->next) {
        if (!is_flying_on(stripe, last->rail))
            continue;
        if (sequence_before(last->number, stripe->number))
            return false;
        in_doubt |= !stripe->arrived || stripe->state == STRIPE_POSTED;
    }
    return in_doubt;
}

/* The oldest that has either not arrived or not come back. With none posted on the whole lane, a
 * stripe that the provider keeps refusing counts too. */
static struct stripe *oldest_in_doubt(const struct outlet *outlet)
{
    list_for_each (stripe, &outlet->flying, struct stripe, of_outlet) {
        if (stands_for_doubt(stripe))
            return stripe;
    }
    return outlet->peer->endpoint->outbound[outlet->rail].posted == 0
               ? list_first(&outlet->queued, struct stripe, of_outlet)
               : NULL;
}

static size_t longest_of(const struct transfer *transfer)
{
    size_t size = 0;
    for (const struct stripe *stripe = transfer->stripes; stripe; stripe = stripe->next)
        size = larger(size, stripe->size);
    return size;
}

static void ask(struct outlet *outlet, const struct stripe *stripe)
{
    struct inquiry *inquiry = &outlet->inquiry;
    if (inquiry->stripe != stripe->number || inquiry->size == 0)
        *inquiry = (struct inquiry){.stripe = stripe->number, .size = longest_of(stripe->transfer)};
    const struct lane *lane = &outlet->peer->endpoint->outbound[outlet->rail];
    inquiry->backlog = larger(inquiry->backlog, lane->posted_bytes);
    inquiry->asking = true;
    inquiry->asked_at = outlet->peer->endpoint->now;
    struct lane_query query = {outlet->rail, stripe->transfer->ticket.landing, 0};
    link_send(outlet->peer, 0, RECORD_LANE_QUERY, &query, sizeof query);
}

static bool tick(struct outlet *outlet)
{
    uint64_t now = outlet->peer->endpoint->now;
    if (outlet->state == OUTLET_SETTLING)
        peer_assign(outlet->peer, DUTY_LANES);
    const struct stripe *first = list_first(&outlet->flying, struct stripe, of_outlet);
    if (!first)
        first = list_first(&outlet->queued, struct stripe, of_outlet);
    if (!first || now - first->stamp < PROBE_PERIOD)
        return first || outlet->state == OUTLET_SETTLING;

    peer_note_stall(outlet->peer);
    const struct stripe *doubted = outlet->state == OUTLET_READY ? oldest_in_doubt(outlet) : NULL;
    if (doubted && !outlet->inquiry.asking && now - doubted->stamp >= PROBE_PERIOD &&
        now - outlet->inquiry.asked_at >= PROBE_PERIOD)
        ask(outlet, doubted);
    return true;
}

bool inquiries_tick(struct peer *peer)
{
    bool waiting = false;
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++)
        waiting |= tick(&peer->outlets[rail]);
    return waiting;
}

/* What may have to move before this stripe can arrive. A socket sends its stripes in order, so
 * there it shares the link with one of each other peer's. Elsewhere all may move side by side. */
static size_t bytes_in_the_way(const struct outlet *outlet)
{
    const struct endpoint *endpoint = outlet->peer->endpoint;
    const struct inquiry *inquiry = &outlet->inquiry;
    if (!endpoint->control.over_sockets)
        return larger(inquiry->backlog, inquiry->size);
    size_t total = 0;
    list_for_each (user, &endpoint->outbound[outlet->rail].users, struct outlet, of_lane)
        total += list_empty(&user->flying) ? 0 : inquiry->size;
    return total;
}

static bool is_lost(const struct outlet *outlet)
{
    const struct endpoint *endpoint = outlet->peer->endpoint;
    size_t rounds = rail_timeout_rounds(&endpoint->network->settings);
    const struct inquiry *inquiry = &outlet->inquiry;
    /* A provider may send one stripe to the back of its queue, but not again and again. */
    if (inquiry->overtaken_by > 2 * larger(inquiry->backlog, inquiry->size))
        return inquiry->strikes > rounds;
    rounds *= endpoint->network->provider.sends_datagrams ? PATIENCE : PATIENCE_OVER_SOCKETS;
    /* Patience grows with each failure, so that even a very slow network gets through. */
    size_t strikes = inquiry->strikes / (1 + outlet->failures / 2);
    return strikes > rounds && strikes > rounds + bytes_in_the_way(outlet) / BYTES_IN_A_ROUND;
}

/* Returns whether more has arrived since the last report. */
static bool note_arrivals(struct outlet *outlet, struct stripe *doubted, uint32_t arrived)
{
    bool news = arrived != outlet->inquiry.arrived;
    outlet->inquiry.arrived = arrived;
    unsigned sent = 0;
    for (const struct stripe *stripe = doubted->transfer->stripes; stripe; stripe = stripe->next)
        sent += stripe->rail == outlet->rail && stripe->state != STRIPE_QUEUED;
    for (struct stripe *stripe = doubted->transfer->stripes; stripe; stripe = stripe->next) {
        if (stripe->rail == outlet->rail && stripe->state != STRIPE_QUEUED && arrived >= sent)
            stripe->arrived = true;
    }
    return news;
}

bool inquiry_take_report(struct peer *peer, const void *body, size_t size)
{
    const struct lane_query *report = body;
    if (size != sizeof *report || report->rail >= peer->endpoint->rail_count)
        return false;
    struct outlet *outlet = &peer->outlets[report->rail];
    struct inquiry *inquiry = &outlet->inquiry;
    struct stripe *doubted = outlet->state == OUTLET_READY ? oldest_in_doubt(outlet) : NULL;
    inquiry->asking = false;
    if (!doubted || doubted->number != inquiry->stripe ||
        doubted->transfer->ticket.landing != report->landing) {
        inquiry->strikes = 0;
        return true;
    }
    if (note_arrivals(outlet, doubted, report->arrived)) {
        peer->moved_at = peer->endpoint->now;
        inquiry->strikes = 0;
        return true;
    }

    uint32_t answered = peer->paths[report->rail].evidence.answered_round;
    if (!sequence_before(doubted->round, answered) ||
        (inquiry->strikes > 0 && answered == inquiry->struck_in))
        return true;
    inquiry->struck_in = answered;
    inquiry->strikes++;
    if (is_lost(outlet))
        outlet_take_error(outlet, OUTLET_LOSS);
    return true;
}
