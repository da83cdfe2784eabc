#include "core/endpoint/liveness/rails.h"

#include "core/endpoint/bulk/stripe.h"

enum {
    ERROR_STRIKES = 3,
    BLAME_TIMEOUTS = 3, /* after a rail was set aside: until then it may prove merely slow */
    LATENESS_MAX = 100,
    /* Rails of one NIC seldom fail apart, and tcp can stall one socket for seconds. */
    SAME_NIC_PATIENCE = 5,
    BYTES_IN_A_ROUND = 256 * 1024,
};

static void forgive(struct peer *peer, unsigned rail)
{
    struct path_evidence *path = &peer->paths[rail].evidence;
    peer->evidence.aside &= ~(1U << rail);
    peer->evidence.blamed &= ~(1U << rail);
    path->strikes = path->error_strikes = path->stuck_pings = 0;
    path->barred_until = 0;
    path->error = 0;
}

void rails_refresh(struct peer *peer, unsigned renewed)
{
    unsigned common = peer_common_rails(peer);
    if (!(common & ~peer->evidence.aside))
        renewed = ~0U;
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++) {
        if ((renewed | ~common) & 1U << rail)
            forgive(peer, rail);
    }
    peer->usable = common & ~peer->evidence.aside;
    peer->willing &= peer->usable;
    peer->will_tries = 0;
    if (!common)
        peer_end(peer, -EHOSTUNREACH, "no rail is left on which both ends have a working NIC");
    link_reroute(peer);
    peer_assign(peer, DUTY_LANES | DUTY_WILL);
    peer_watch(peer);
}

static void log_rail(const struct peer *peer, unsigned rail, enum log_level level, const char *what,
                     const char *reason)
{
    const struct endpoint *endpoint = peer->endpoint;
    log_line(&endpoint->network->logger, level,
             "rail %u (%s) to %s %s%s%s; going on over %d of %u rails", rail,
             device_nic_name(endpoint->domain.device, rail), peer->name, what, *reason ? ": " : "",
             reason, __builtin_popcount(peer->usable), endpoint->rail_count);
}

static void restore(struct peer *peer, unsigned rail)
{
    bool was_logged = peer->evidence.blamed & 1U << rail || !peer->paths[rail].evidence.error;
    rails_refresh(peer, 1U << rail);
    if (was_logged)
        log_rail(peer, rail, LOG_INFO, "answers again", "");
}

/* False for the last usable rail, which is all that is left to try. */
static bool set_aside(struct peer *peer, unsigned rail, int error)
{
    struct path_evidence *path = &peer->paths[rail].evidence;
    if (!(peer->usable & 1U << rail))
        return true;
    if (peer->usable == 1U << rail)
        return false;
    peer->evidence.aside |= 1U << rail;
    path->error = error;
    path->trusted_from = peer->evidence.round + 1;
    rails_refresh(peer, 0);
    if (!error)
        log_rail(peer, rail, LOG_INFO, "is set aside", "no answer");
    return true;
}

static void blame(struct peer *peer, unsigned rail, const char *reason, bool warn)
{
    struct rail_health *health = &peer->endpoint->health[rail];
    if (!(peer->evidence.aside & ~peer->evidence.blamed & 1U << rail))
        return;
    peer->evidence.blamed |= 1U << rail;
    /* A NIC of our own would otherwise warn once for every peer. */
    log_rail(peer, rail, warn && !health->warned ? LOG_WARNING : LOG_INFO, "has failed", reason);
    health->warned |= warn;
}

bool rail_blame(struct peer *peer, unsigned rail, const char *reason, bool warn)
{
    if (!set_aside(peer, rail, -EIO))
        return false;
    peer->paths[rail].evidence.barred_until = peer->endpoint->now + REVIVAL_PERIOD;
    blame(peer, rail, reason, warn);
    return true;
}

void rails_take_errors(struct peer *peer)
{
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++) {
        if (peer->erred & 1U << rail && peer->paths[rail].error)
            set_aside(peer, rail, peer->paths[rail].error);
    }
    peer->erred = 0;
    peer_note_stall(peer);
}

void rails_take_answer(struct peer *peer, unsigned rail, uint32_t round)
{
    struct peer_evidence *evidence = &peer->evidence;
    struct path_evidence *path = &peer->paths[rail].evidence;
    size_t lateness = evidence->round - round + evidence->heard_for / PROBE_PERIOD;
    path->lateness = (unsigned)larger(smaller(lateness, LATENESS_MAX), path->lateness * 7 / 8);
    path->stuck_pings = 0;
    path->answered_round = round;
    if (round == evidence->round)
        evidence->answered |= 1U << rail;
    if (!(evidence->aside & 1U << rail))
        path->strikes = 0;
    else if (peer->endpoint->now >= path->barred_until &&
             !(path->error && sequence_before(round, path->trusted_from)))
        restore(peer, rail);
}

bool rail_is_draining(const struct endpoint *endpoint, unsigned rail, uint64_t since,
                      uint64_t lately)
{
    unsigned nic_count = endpoint->domain.nic_count;
    for (rail %= nic_count; rail < endpoint->rail_count; rail += nic_count) {
        const struct rail_health *health = &endpoint->health[rail];
        if (health->arrival_seen_at >= lately && health->arrival_posted_at <= since)
            return true;
    }
    return false;
}

/* How many rounds of pings a rail may stay silent. The peer sees a stripe only once all of it has
 * arrived, so a backlog adds to that. */
static size_t patience_with(const struct peer *peer, unsigned rail)
{
    const struct endpoint *endpoint = peer->endpoint;
    size_t rounds = rail_timeout_rounds(&endpoint->network->settings);
    unsigned same_nic = domain_rails_of(&endpoint->domain, rail % endpoint->domain.nic_count);
    if (!(peer->evidence.answered & ~same_nic))
        rounds *= SAME_NIC_PATIENCE;
    const struct stripe *next = list_first(&peer->outlets[rail].flying, struct stripe, of_outlet);
    return rounds + 2 * (size_t)peer->paths[rail].evidence.lateness +
           (next ? next->size / BYTES_IN_A_ROUND : 0);
}

/* If `rail` is the last in use, rails that were set aside but answer come back first. */
static bool displace(struct peer *peer, unsigned rail, int error)
{
    for (unsigned other = 0; other < RAILS_MAX && peer->usable == 1U << rail; other++) {
        if (peer->evidence.aside & peer->evidence.answered & 1U << other)
            restore(peer, other);
    }
    return set_aside(peer, rail, error);
}

static void strike_for_silence(struct peer *peer, unsigned rail)
{
    struct path_evidence *path = &peer->paths[rail].evidence;
    const struct endpoint *endpoint = peer->endpoint;
    /* A ping that other peers' sends keep out of the queue says nothing of this rail. */
    bool had_its_chance = !(peer->evidence.unpinged & 1U << rail) || peer->paths[rail].sends > 0 ||
                          endpoint->control.rails[rail].main.send_count == 0;
    if (path->strikes > 0 &&
        rail_is_draining(endpoint, rail, path->silent_since, peer->evidence.round_at))
        path->strikes = 0;
    path->strikes++;
    if (peer->evidence.aside & 1U << rail) {
        path->strikes -= !had_its_chance;
        if (path->strikes > BLAME_TIMEOUTS * rail_timeout_rounds(&endpoint->network->settings))
            blame(peer, rail, "no answer", true);
    } else if (path->strikes >= patience_with(peer, rail) && displace(peer, rail, 0)) {
        path->strikes = 1;
    }
}

static void strike_for_error(struct peer *peer, unsigned rail, int error)
{
    if (displace(peer, rail, error) && ++peer->paths[rail].evidence.error_strikes >= ERROR_STRIKES)
        blame(peer, rail, nic_error_text(error), true);
}

/* Returns whether it is in doubt. */
static bool judge(struct peer *peer, unsigned rail)
{
    struct peer_evidence *evidence = &peer->evidence;
    struct path *path = &peer->paths[rail];
    bool moved = path->evidence.reported != path->evidence.judged;
    path->evidence.judged = path->evidence.reported;
    if (!path->destination || (evidence->blamed | evidence->answered) & 1U << rail)
        return evidence->aside & ~evidence->blamed & 1U << rail;

    int error = path->error ?: path->cut_off ? -ECONNREFUSED : path->evidence.error;
    if (moved && !path->error && !path->cut_off) {
        path->evidence.strikes = 0;
        if (evidence->aside & 1U << rail && !error)
            restore(peer, rail);
        return error != 0;
    }
    if (path->evidence.strikes == 0)
        path->evidence.silent_since = evidence->round_at;
    if (error)
        strike_for_error(peer, rail, error);
    else
        strike_for_silence(peer, rail);
    return true;
}

bool rails_judge(struct peer *peer)
{
    bool in_doubt = false;
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++)
        in_doubt |= judge(peer, rail);
    return in_doubt;
}
