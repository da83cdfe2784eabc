/* The endpoint's pending queue, completions and timers. */
#include "core/endpoint/audit.h"
#include "core/endpoint/bulk/inlet.h"
#include "core/endpoint/bulk/inquiry.h"
#include "core/endpoint/bulk/outlet.h"
#include "core/endpoint/control/will.h"
#include "core/endpoint/direct.h"
#include "core/endpoint/ending.h"
#include "core/endpoint/liveness/probe.h"
#include "core/endpoint/liveness/rails.h"
#include "core/endpoint/nics.h"
#include "core/endpoint/session.h"
#include "core/endpoint/transport.h"

#define SWEEP_PERIOD (5 * SECOND)
#define TICK_PERIOD (5 * MILLISECOND)

static void do_chores(struct endpoint *endpoint)
{
    endpoint->chores = false;
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        if (endpoint->inbound[rail].reset_due)
            inlets_reset_lane(endpoint, rail);
        rx_port_refill(&endpoint->control.rails[rail].main.rx);
        rx_port_refill(&endpoint->control.rails[rail].will.rx);
        rx_port_refill(&endpoint->inbound[rail].rx);
        rx_port_refill(&endpoint->outbound[rail].rx);
    }
    if (endpoint->transport->chore)
        endpoint->transport->chore(endpoint);
    if (endpoint->direct)
        direct_serve(endpoint->direct);
}

/* A duty that the provider refuses is assigned again. */
static void do_duties(struct peer *peer)
{
    unsigned duties = peer->duties;
    peer->duties = 0;
    if (duties & DUTY_END_SESSION)
        session_finish(peer);
    if (duties & DUTY_ENDINGS)
        endings_serve(peer, true);
    if (duties & DUTY_WILL)
        will_serve(peer);
    if (peer->state == PEER_ENDED)
        return;
    if (duties & DUTY_RAILS)
        rails_take_errors(peer);
    if (duties & DUTY_PROBES && !probe_serve(peer))
        peer->duties |= DUTY_PROBES;
    /* Frames first where posting a stripe copies it. Elsewhere they would only hold it up. */
    if (peer->endpoint->network->provider.uses_sockets)
        link_submit(peer);
    if (duties & DUTY_LANES) {
        inlets_serve(peer);
        if (!outlets_serve(peer))
            peer->duties |= DUTY_LANES;
    }
}

static void serve(struct peer *peer)
{
    peer->scheduled = true; /* what it queues meanwhile is submitted below */
    if (peer->duties)
        do_duties(peer);
    bool served = link_submit(peer);
    peer->scheduled = false;
    if (!served || peer->duties)
        peer_schedule(peer);
}

static void serve_pending(struct endpoint *endpoint)
{
    if (endpoint->chores)
        do_chores(endpoint);
    if (list_empty(&endpoint->peers.pending))
        return;
    /* Each is served once: one that the provider refuses goes to the back and holds up no other. */
    struct list due;
    list_init(&due);
    list_move_all(&due, &endpoint->peers.pending);
    for (struct peer *peer; (peer = list_first(&due, struct peer, pending));) {
        list_remove(&peer->pending);
        serve(peer);
    }
}

static bool has_work(const struct endpoint *endpoint)
{
    return endpoint->chores || !list_empty(&endpoint->peers.pending) ||
           !list_empty(&endpoint->peers.unhurried);
}

void endpoint_submit(struct endpoint *endpoint)
{
    if (!has_work(endpoint))
        return;
    list_move_all(&endpoint->peers.pending, &endpoint->peers.unhurried);
    serve_pending(endpoint);
}

static bool sweep_addresses(struct rx_port *rx)
{
    return rx_port_is_open(rx) && address_vector_sweep(&rx->port.vector);
}

/* Peers know a control port by its address, so only lanes can be renewed. */
static void sweep(struct endpoint *endpoint)
{
    endpoint->swept_at = endpoint->now;
    sessions_sweep(endpoint);
    nics_revive(endpoint);
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        struct control_rail *control = &endpoint->control.rails[rail];
        sweep_addresses(&control->main.rx);
        sweep_addresses(&control->spare.rx);
        sweep_addresses(&control->will.rx);
        if (sweep_addresses(&endpoint->inbound[rail].rx))
            inlets_reset_lane(endpoint, rail);
        if (sweep_addresses(&endpoint->outbound[rail].rx))
            outlets_close_lane(endpoint, rail);
    }
}

/* Returns whether it still needs ticks. */
static bool tick_peer(struct peer *peer)
{
    audit_peer(peer);
    if (peer->state == PEER_ENDED)
        return will_tick(peer);
    bool waiting = link_tick(peer);
    waiting |= inquiries_tick(peer);
    waiting |= will_tick(peer);
    waiting |= probe_tick(peer);
    if (list_empty(&peer->endings))
        return waiting;
    peer_assign(peer, DUTY_ENDINGS);
    return true;
}

static void tick(struct endpoint *endpoint)
{
    atomic_store_explicit(&endpoint->thread.tick_due, false, memory_order_relaxed);
    uint64_t now = clock_now();
    if (now - endpoint->now < TICK_PERIOD)
        return;
    endpoint->now = now;
    nics_tick(endpoint);
    if (endpoint->direct)
        direct_tick(endpoint->direct);
    list_for_each_safe (peer, &endpoint->peers.watched, struct peer, watched) {
        if (!tick_peer(peer))
            list_remove(&peer->watched);
    }
    if (now - endpoint->swept_at >= SWEEP_PERIOD)
        sweep(endpoint);
}

static bool schedule_awaited_acks(struct endpoint *endpoint)
{
    if (list_empty(&endpoint->peers.awaiting_ack))
        return false;
    list_for_each_safe (peer, &endpoint->peers.awaiting_ack, struct peer, awaiting_ack) {
        list_remove(&peer->awaiting_ack);
        peer->link.ack_due = true;
        peer_schedule(peer);
    }
    return true;
}

static bool poll_lane(struct endpoint *endpoint, struct lane *lane, bool expecting)
{
    struct worker *worker = lane_worker(lane);
    int count = worker ? worker_poll(worker, expecting) : 0;
    if (count < 0)
        nics_give_up(endpoint, lane->rx.port.rail % endpoint->domain.nic_count,
                     "the completion queue", count);
    return count > 0;
}

static bool poll_workers(struct endpoint *endpoint)
{
    bool completed = false;
    /* A peer that is still pending may have a stripe that waits for its socket to connect. */
    bool all = atomic_load_explicit(&endpoint->thread.tick_due, memory_order_relaxed) ||
               !list_empty(&endpoint->peers.pending);
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        struct lane *outbound = &endpoint->outbound[rail];
        completed |= poll_lane(endpoint, outbound, all || outbound->posted > 0);
        completed |= poll_lane(endpoint, &endpoint->inbound[rail], all || endpoint->landings.count);
    }
    return completed;
}

static inline bool turn(struct endpoint *endpoint)
{
    if (has_work(endpoint))
        endpoint_submit(endpoint);
    bool completed = endpoint->workers.count && poll_workers(endpoint);
    struct domain *domain = &endpoint->domain;
    for (struct nic **nic = domain->open; *nic; nic++) {
        int count = nic_poll(*nic);
        if (count > 0)
            completed = true;
        else if (count < 0)
            nics_give_up(endpoint, domain_number_of(domain, *nic), "the completion queue", count);
    }
    /* After the poll, so that nothing is called silent whose answer was waiting to be read. */
    if (atomic_load_explicit(&endpoint->thread.tick_due, memory_order_relaxed))
        tick(endpoint);
    else if (!completed && !schedule_awaited_acks(endpoint))
        return false;
    serve_pending(endpoint);
    return completed;
}

bool endpoint_progress(struct endpoint *endpoint)
{
    atomic_store_explicit(&endpoint->thread.client_polled, true, memory_order_relaxed);
    return turn(endpoint);
}

bool endpoint_tend(struct endpoint *endpoint)
{
    atomic_store_explicit(&endpoint->thread.tick_due, true, memory_order_relaxed);
    return turn(endpoint);
}
