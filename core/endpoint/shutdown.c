/* What a closing endpoint still owes its peers. */
#include "core/endpoint/control/will.h"
#include "core/endpoint/session.h"

/* A peer that misses only our goodbye finds out by probing, so it is not worth a long wait. */
#define GOODBYE_TIME (200 * MILLISECOND)

/* How long, without progress, it is worth waiting now. */
typedef uint64_t worth_waiting(struct endpoint *endpoint, uint64_t patience);

static bool is_owed(struct peer *peer, uint32_t mark)
{
    return (peer->state == PEER_OPEN || peer->state == PEER_LEAVING) &&
           !link_has_arrived(peer, mark);
}

static uint64_t for_acknowledgements(struct endpoint *endpoint, uint64_t patience)
{
    uint64_t worth = 0;
    list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint) {
        if (is_owed(peer, peer->link.after_last_data))
            return patience;
        if (is_owed(peer, peer->link.next_sequence))
            worth = smaller(GOODBYE_TIME, patience);
    }
    return worth;
}

static uint64_t for_wills(struct endpoint *endpoint, uint64_t patience)
{
    list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint) {
        /* The tcp provider may call a send complete while it still holds its last bytes. */
        if (will_is_under_way(peer) ||
            (peer->will && endpoint->control.over_sockets && link_count_promises(peer) > 0))
            return patience;
    }
    return 0;
}

static uint64_t last_progress(const struct endpoint *endpoint)
{
    uint64_t last = 0;
    list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint)
        last = larger(last, peer->moved_at);
    return last;
}

/* The lock is held, but for the pauses. A pause of our whole process does not use up the time. */
static void linger(struct endpoint *endpoint, worth_waiting *worth, uint64_t patience)
{
    uint64_t idle = 0, before = clock_now(), moved_at = last_progress(endpoint);
    for (uint64_t pause = 10 * MICROSECOND;; pause = smaller(2 * pause, MILLISECOND)) {
        bool busy = endpoint_tend(endpoint);
        uint64_t now = clock_now(), moved = last_progress(endpoint);
        idle = moved == moved_at ? idle + smaller(now - before, GOODBYE_TIME / 2) : 0;
        before = now;
        moved_at = moved;
        if (idle >= worth(endpoint, patience))
            return;
        endpoint_unlock(endpoint);
        if (!busy)
            clock_sleep(pause);
        endpoint_lock(endpoint);
    }
}

/* Too little time is left to prove a rail silent, and through one the peer would take us for
 * paused. */
static bool repeat_goodbyes(struct endpoint *endpoint)
{
    bool repeated = false;
    list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint) {
        if (endpoint->domain.nic_count > 1 && is_owed(peer, peer->link.next_sequence) &&
            !is_owed(peer, peer->link.after_last_data)) {
            link_try_next_rail(peer);
            repeated = true;
        }
    }
    return repeated;
}

static void report_will(struct peer *peer)
{
    unsigned count = link_count_promises(peer);
    if (!peer->will || !peer->will->completed)
        session_break_promises(peer, "it did not answer before we closed, and we had no "
                                     "connection left to leave them in");
    else if (count > 0 && !peer->endpoint->control.arrives_on_completion)
        log_line(&peer->endpoint->network->logger, LOG_WARNING,
                 "%s has not confirmed %u message%s. They are left in a socket, and arrive if it "
                 "is only paused",
                 peer->name, count, count == 1 ? "" : "s");
}

static void settle_up(struct endpoint *endpoint, uint64_t patience)
{
    endpoint->closing = true;
    list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint) {
        if (peer->state == PEER_OPEN)
            session_say_goodbye(peer);
    }
    linger(endpoint, for_acknowledgements, patience);
    if (repeat_goodbyes(endpoint))
        linger(endpoint, for_acknowledgements, smaller(GOODBYE_TIME, patience));

    list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint) {
        if (is_owed(peer, peer->link.next_sequence))
            will_write(peer);
    }
    linger(endpoint, for_wills, GOODBYE_TIME);
    list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint) {
        if (is_owed(peer, peer->link.next_sequence))
            report_will(peer);
    }
}

int endpoint_shut_down(struct endpoint *endpoint, uint64_t patience, struct cause *cause)
{
    endpoint_thread_stop(endpoint);
    endpoint_lock(endpoint);
    if (!endpoint->closing)
        settle_up(endpoint, patience);
    *cause = endpoint->undelivered;
    endpoint_unlock(endpoint);
    return *cause->text ? -EHOSTUNREACH : 0;
}
