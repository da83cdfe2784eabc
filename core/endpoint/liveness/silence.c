#include "core/endpoint/liveness/silence.h"

#include "core/base/descriptors.h"
#include "core/endpoint/bulk/transfer.h"
#include "core/endpoint/control/will.h"
#include "core/endpoint/liveness/rails.h"

#include <stdio.h>
#include <string.h>

#define REFUSING_TIME (1500 * MILLISECOND)
#define WARNING_TIME (30 * SECOND)
#define UNREACHED_TIME (120 * SECOND)
/* A longer gap between ticks is a pause of our own, which accuses nobody. */
#define TICK_GAP_MAX (2 * PROBE_PERIOD)

enum {
    WARNING_DOUBLINGS_MAX = 20,
    REPRIEVE_DOUBLINGS_MAX = 4, /* each takes a little of the will's room */
};

struct nic_names {
    char text[96];
};

static struct nic_names nics_towards(const struct peer *peer)
{
    const struct domain *domain = &peer->endpoint->domain;
    struct nic_names names = {""};
    for (unsigned nic = 0; nic < domain->nic_count; nic++) {
        size_t used = strlen(names.text);
        if (peer_common_rails(peer) & domain_rails_of(domain, nic))
            snprintf(names.text + used, sizeof names.text - used, "%s%s", used ? ", " : "",
                     device_nic_name(domain->device, nic));
    }
    return names;
}

void silence_start(struct peer *peer)
{
    struct peer_evidence *evidence = &peer->evidence;
    evidence->judged_at = peer->endpoint->now;
    evidence->silent_for = evidence->refusing_for = evidence->unreached_for = 0;
}

static void warn_of_silence(struct peer *peer)
{
    unsigned transfers = 0;
    list_for_each (connection, &peer->connections, struct connection, of_peer) {
        list_for_each (transfer, &connection->transfers, struct transfer, of_connection)
            transfers++;
    }
    const struct link *link = &peer->link;
    log_line(&peer->endpoint->network->logger, LOG_WARNING,
             "%s has been silent for %u s on every rail (%s). Outstanding on %u connections: %u "
             "waits for it, %u large sends, %u frames unacknowledged. It is paused or cut off; "
             "still waiting, unless RAILYARD_PEER_TIMEOUT_MS says otherwise%s",
             peer->name, (unsigned)(peer->evidence.silent_for / SECOND), nics_towards(peer).text,
             peer->connection_count, peer->expected, transfers,
             link->next_sequence - link->first_unacknowledged, descriptor_shortage());
}

static void give_up_reaching(struct peer *peer, const char *why)
{
    peer_end(peer, -EHOSTUNREACH, "it could not be reached from %s: %s; %s chooses the interface%s",
             nics_towards(peer).text, why,
             !peer->endpoint->network->provider.uses_sockets ? "RAILYARD_INTERFACES"
                                                             : "NCCL_SOCKET_IFNAME",
             descriptor_shortage());
}

/* NULL unless every rail in use refuses. An error counts even while the peer is heard: it may be
 * that only our direction is broken. */
static const char *refusal(const struct peer *peer)
{
    if (peer->evidence.usurped)
        return "another process has its address";
    const char *text = "every rail refuses to send to it";
    unsigned refusing = peer->dropped;
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++) {
        const struct path *path = &peer->paths[rail];
        if (path->error) {
            refusing |= 1U << rail;
            text = nic_error_text(path->error);
        }
    }
    return peer->usable & ~refusing ? NULL : text;
}

static bool all_rails_err(const struct peer *peer)
{
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++) {
        if (peer->usable & 1U << rail && !peer->paths[rail].error)
            return false;
    }
    return true;
}

/* On tcp, a NIC that has never connected is refused by a paused peer as by a dead one. */
static bool may_still_connect(const struct peer *peer)
{
    const struct domain *domain = &peer->endpoint->domain;
    unsigned untried = peer->dropped & peer->usable;
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++) {
        if (peer->paths[rail].has_carried || peer->willing & 1U << rail)
            untried &= ~domain_rails_of(domain, rail % domain->nic_count);
    }
    uint64_t limit = peer->endpoint->network->settings.connect_timeout_ms * MILLISECOND;
    return untried && !peer->evidence.usurped && (!limit || peer->evidence.refusing_for < limit);
}

static void judge_refusals(struct peer *peer, uint64_t elapsed)
{
    struct peer_evidence *evidence = &peer->evidence;
    const char *why = refusal(peer);
    /* A rail that was set aside long ago may be back, and is now the last hope. */
    for (unsigned rail = 0; why && evidence->refusing_for == 0 && rail < RAILS_MAX; rail++) {
        peer->paths[rail].evidence.stuck_pings = 0;
        evidence->unpinged |= evidence->aside;
    }
    evidence->refusing_for = why ? evidence->refusing_for + elapsed : 0;
    if (evidence->refusing_for < REFUSING_TIME << evidence->reprieves || may_still_connect(peer))
        return;
    /* A rail that has yet to connect, or a queue that others have filled, refuses just the same. */
    if (!evidence->usurped && !all_rails_err(peer) && will_finds_socket(peer)) {
        evidence->refusing_for = 0;
        evidence->reprieves += evidence->reprieves < REPRIEVE_DOUBLINGS_MAX;
    } else if (peer->remote_id) {
        peer_end(peer, -EHOSTUNREACH, "it has died or cannot be reached: %s", why);
    } else {
        give_up_reaching(peer, why);
    }
}

static void judge_deadlines(struct peer *peer)
{
    const struct settings *settings = &peer->endpoint->network->settings;
    struct peer_evidence *evidence = &peer->evidence;
    unsigned deadline = peer->remote_id ? settings->peer_timeout_ms : settings->connect_timeout_ms;
    if (deadline && evidence->silent_for >= deadline * MILLISECOND) {
        char why[80];
        snprintf(why, sizeof why, "no answer for %u ms (RAILYARD_CONNECT_TIMEOUT_MS)", deadline);
        if (peer->remote_id)
            peer_end(peer, -EHOSTUNREACH, "it has been silent for %u ms (RAILYARD_PEER_TIMEOUT_MS)",
                     deadline);
        else
            give_up_reaching(peer, why);
    } else if (evidence->unreached_for >= UNREACHED_TIME) {
        peer_end(peer, -EHOSTUNREACH, "it keeps saying that nothing we send from %s reaches it",
                 nics_towards(peer).text);
    } else if (evidence->silent_for >= WARNING_TIME << evidence->warnings &&
               (peer->connection_count > 0 ||
                !link_has_arrived(peer, peer->link.after_last_data))) {
        warn_of_silence(peer);
        evidence->warnings += evidence->warnings < WARNING_DOUBLINGS_MAX;
    }
}

void silence_tick(struct peer *peer)
{
    const struct endpoint *endpoint = peer->endpoint;
    struct peer_evidence *evidence = &peer->evidence;
    uint64_t elapsed = smaller(endpoint->now - evidence->judged_at, TICK_GAP_MAX);
    /* Our question may be queued behind what we have sent to others. */
    bool queued =
        rail_is_draining(endpoint, peer->link.rail, evidence->round_at, evidence->judged_at);
    evidence->judged_at = endpoint->now;

    if (evidence->heard) {
        if (evidence->warnings > 0)
            log_line(&endpoint->network->logger, LOG_INFO, "%s answers again", peer->name);
        evidence->heard = false;
        evidence->warnings = evidence->reprieves = evidence->usurped = peer->dropped = 0;
        evidence->silent_for = 0;
    }
    evidence->silent_for = queued && !peer->remote_id ? 0 : evidence->silent_for + elapsed;
    if (!evidence->answered && evidence->silent_for < SECOND)
        evidence->heard_for += smaller(elapsed, endpoint->now - evidence->round_at);
    bool unreached = !evidence->answered && !queued && evidence->asked_at > evidence->round_at &&
                     endpoint->now - evidence->asked_at < 3 * SECOND;
    evidence->unreached_for = unreached ? evidence->unreached_for + elapsed : 0;

    judge_refusals(peer, elapsed);
    if (peer->state != PEER_ENDED)
        judge_deadlines(peer);
}
