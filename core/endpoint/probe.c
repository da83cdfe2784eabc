/* Deadlines are counted in rounds, not read off the clock, so that a pause of our own process
 * accuses nobody. */
#include "core/endpoint/probe.h"

#include "core/endpoint/connection.h"

#include <stdio.h>

enum {
    REFUSED_ROUNDS_MAX = 10,
    DOUBLINGS_MAX = 12,
    REVIVAL_ROUNDS = 25, /* between tries of a condemned rail */
};

static unsigned rounds_in(unsigned milliseconds)
{
    return (unsigned)((milliseconds * MILLISECOND + PROBE_PERIOD - 1) / PROBE_PERIOD);
}

static void start_probing(struct peer *peer)
{
    peer->wanted_at = peer->endpoint->now;
    if (list_linked(&peer->probed))
        return;
    list_append(&peer->endpoint->peers.probed, &peer->probed);
    peer->round_at = 0;
    peer->silent_rounds = peer->refused_rounds = 0;
    peer->answered = peer->refused = 0;
    peer->heard = true;
}

void probe_want(struct peer *peer, bool stalled)
{
    if (stalled ||
        (peer->suspect && peer->endpoint->now - peer->round_at >= REVIVAL_ROUNDS * PROBE_PERIOD))
        start_probing(peer);
}

/* False for the last usable rail, which is all that is left to try. */
static bool avoid_rail(struct peer *peer, unsigned rail)
{
    unsigned bit = 1U << rail;
    if (peer->suspect & bit)
        return true;
    if (peer_usable_rails(peer) == bit)
        return false;
    peer->suspect |= bit;
    list_for_each (connection, &peer->connections, struct connection, of_peer) {
        if (connection->link.rail == rail)
            link_resend(connection);
        connection_schedule(connection);
    }
    return true;
}

void probe_suspect_rail(struct peer *peer, unsigned rail, int error)
{
    peer->rails[rail].error = error;
    avoid_rail(peer, rail);
    start_probing(peer);
}

void probe_condemn_rail(struct peer *peer, unsigned rail, int error)
{
    struct endpoint *endpoint = peer->endpoint;
    unsigned bit = 1U << rail;
    if (!avoid_rail(peer, rail) || (peer->condemned & bit))
        return;
    peer->condemned |= bit;
    /* A NIC of our own would otherwise warn once for every peer. */
    log_line(&endpoint->network->logger, endpoint->peers.warned & bit ? LOG_INFO : LOG_WARNING,
             "rail %u (%s) to %s has failed: %s; going on over %d of %u rails", rail,
             device_nic_name(endpoint->domain.device, rail), peer->name,
             error ? nic_error_text(error) : "no answer",
             __builtin_popcount(peer_usable_rails(peer)), endpoint->rail_count);
    endpoint->peers.warned |= bit;
}

static void lose_peer(struct peer *peer, const char *reason)
{
    list_for_each (connection, &peer->connections, struct connection, of_peer)
        connection_lose(connection, -EHOSTUNREACH, reason);
    list_remove(&peer->probed);
}

static void take_pong(struct endpoint *endpoint, unsigned rail, const struct probe_frame *pong)
{
    struct peer *peer = peer_find(endpoint, pong->answered);
    unsigned bit = 1U << rail;
    if (!peer || pong->header.target != endpoint->identity || !(peer->known & bit))
        return;
    if (pong->source != peer->identity) {
        lose_peer(peer, "it is gone, and another process has its address");
        return;
    }
    if (peer->condemned & bit)
        log_line(&endpoint->network->logger, LOG_INFO, "rail %u (%s) to %s answers again", rail,
                 device_nic_name(endpoint->domain.device, rail), peer->name);
    peer->reached = peer->heard = true;
    peer->answered |= bit;
    peer->suspect &= ~bit;
    peer->condemned &= ~bit;
    peer->rails[rail].answered_at = endpoint->now;
    peer->rails[rail].strikes = peer->rails[rail].stuck_pings = 0;
}

void probe_take_frame(struct endpoint *endpoint, unsigned rail, const void *frame, size_t size)
{
    const struct probe_frame *probe = frame;
    if (size != sizeof *probe)
        return;
    if (probe->header.kind == FRAME_PONG) {
        take_pong(endpoint, rail, probe);
        return;
    }
    struct probe_frame pong = {
        .header = {.version = WIRE_VERSION, .kind = FRAME_PONG, .target = probe->source},
        .source = endpoint->identity,
        .answered = probe->header.target,
    };
    control_reply(endpoint, rail, &probe->reply_to, &pong, sizeof pong);
}

static void ping(struct peer *peer, unsigned rail)
{
    struct endpoint *endpoint = peer->endpoint;
    struct control_rail *control = &endpoint->control.rails[rail];
    unsigned bit = 1U << rail;
    peer->unpinged &= ~bit;
    peer->refused &= ~bit;
    /* A ping may be lost and never complete. Each holds a place in the queue, so they thin out. */
    unsigned stuck = peer->rails[rail].stuck_pings;
    if (stuck > 0 && endpoint->now - peer->rails[rail].pinged_at <
                         PROBE_PERIOD << smaller(stuck - 1, DOUBLINGS_MAX))
        return;
    struct probe_frame probe = {
        .header = {.version = WIRE_VERSION, .kind = FRAME_PING, .target = peer->identity},
        .source = endpoint->identity,
        .reply_to = control->port.address,
    };
    struct buffer *frame = buffer_copy(&endpoint->buffers, &probe, sizeof probe);
    if (!frame)
        return;
    int error = control_send_ping(endpoint, peer, rail, frame);
    buffer_release(frame);
    if (error != -EAGAIN) {
        peer->rails[rail].pinged_at = endpoint->now;
        return;
    }
    peer->unpinged |= bit;
    /* With nothing in the way, this is how tcp says that it cannot reconnect. EFA reports a death
     * as an error, and refuses like this while it backs off from a paused peer. */
    if (!endpoint->network->provider.is_efa && peer->rails[rail].sends == 0 &&
        control->sends < control->port.send_depth)
        peer->refused |= bit;
}

/* Returns whether some rail is still in doubt. */
static bool judge_rails(struct peer *peer)
{
    const struct endpoint *endpoint = peer->endpoint;
    unsigned strikes_max = rounds_in(endpoint->network->settings.rail_timeout_ms);
    bool in_doubt = (peer->suspect & ~peer->condemned) || peer->refused_rounds > 0;
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        unsigned bit = 1U << rail;
        if (!peer->answered || !(peer->known & bit) || ((peer->answered | peer->condemned) & bit))
            continue;
        in_doubt = true;
        if (++peer->rails[rail].strikes >= strikes_max || peer->rails[rail].error)
            probe_condemn_rail(peer, rail, peer->rails[rail].error);
    }
    return in_doubt;
}

/* Returns whether the peer is lost, and why. */
static bool judge_peer(struct peer *peer, char *reason, size_t size)
{
    const struct settings *settings = &peer->endpoint->network->settings;
    /* An error counts even while the peer is heard: it may be that only our direction is broken. */
    unsigned refused = peer->reached && !peer->heard ? peer->refused : 0;
    int error = 0;
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++) {
        if (peer->rails[rail].error) {
            error = peer->rails[rail].error;
            refused |= 1U << rail;
        }
    }
    bool all_refuse = !(peer->known & ~peer->condemned & ~refused);
    peer->silent_rounds = peer->heard ? 0 : peer->silent_rounds + 1;
    peer->refused_rounds = all_refuse ? peer->refused_rounds + 1 : 0;

    unsigned deadline = peer->reached ? settings->peer_timeout_ms : settings->connect_timeout_ms;
    if (peer->refused_rounds >= REFUSED_ROUNDS_MAX)
        snprintf(reason, size, "it has died or cannot be reached: %s",
                 error ? nic_error_text(error) : "every rail refuses to send to it");
    else if (deadline && peer->silent_rounds >= rounds_in(deadline))
        snprintf(reason, size, "%s for %u ms (%s)",
                 peer->reached ? "it has been silent" : "it could not be reached", deadline,
                 peer->reached ? "RAILYARD_PEER_TIMEOUT_MS" : "RAILYARD_CONNECT_TIMEOUT_MS");
    else
        return false;
    return true;
}

static void run_round(struct peer *peer)
{
    struct endpoint *endpoint = peer->endpoint;
    char reason[REASON_SIZE];
    bool in_doubt = judge_rails(peer);
    if (judge_peer(peer, reason, sizeof reason)) {
        lose_peer(peer, reason);
        return;
    }
    bool wanted = endpoint->now - peer->wanted_at < PROBE_PERIOD || peer->round_at == 0;
    peer->round_at = endpoint->now;
    if (list_empty(&peer->connections) || !(wanted || in_doubt)) {
        list_remove(&peer->probed);
        return;
    }
    peer->heard = false;
    peer->answered = 0;
    peer->unpinged = peer->known;
}

void probe_tick(struct endpoint *endpoint)
{
    list_for_each_safe (peer, &endpoint->peers.probed, struct peer, probed) {
        if (peer->round_at == 0 || endpoint->now - peer->round_at >= PROBE_PERIOD)
            run_round(peer);
        for (unsigned rail = 0; list_linked(&peer->probed) && rail < endpoint->rail_count; rail++) {
            if (peer->unpinged & 1U << rail)
                ping(peer, rail);
        }
    }
}
