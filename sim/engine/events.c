#include "sim/engine/events.h"

#include "sim/engine/engine.h"
#include "sim/engine/hash.h"

struct event_ring {
    struct sim_event events[RECENT_EVENTS];
    uint64_t count;
};

struct history {
    struct event_ring latest;
    struct event_ring *marked; /* as it was at that mark, once a later event has come */
    uint64_t mark;
};

/* A history for each pair, so that a busy connection does not push out a stuck one's. */
struct rank_histories {
    uint64_t digest; /* its own, since the order among hosts that run ahead means nothing */
    struct history all;
    struct history **by_peer;
};

static struct rank_histories *histories;
static struct sim_event first_fault;
static uint64_t rankless_digest, recorded, marks;

void events_start(void)
{
    histories = sim_alloc(sim_config()->ranks * sizeof *histories);
}

static bool is_rank(int rank)
{
    return rank >= 0 && rank < sim_config()->ranks;
}

static void remember(struct history *history, const struct sim_event *event)
{
    if (history->mark != marks) {
        history->marked = sim_resize(history->marked, sizeof *history->marked);
        *history->marked = history->latest;
        history->mark = marks;
    }
    history->latest.events[history->latest.count++ % RECENT_EVENTS] = *event;
}

static struct history *pair_history(int rank, int peer)
{
    if (rank > peer)
        return pair_history(peer, rank);
    struct rank_histories *own = &histories[rank];
    if (!own->by_peer)
        own->by_peer = sim_alloc(sim_config()->ranks * sizeof *own->by_peer);
    if (!own->by_peer[peer])
        own->by_peer[peer] = sim_alloc(sizeof(struct history));
    return own->by_peer[peer];
}

void sim_record(const struct sim_event *given)
{
    struct sim_event event = *given;
    event.time = sim_now();
    uint64_t who = (uint64_t)event.rank << 40 ^ (uint64_t)event.peer << 16 ^ (uint16_t)event.nic;
    uint64_t *digest = is_rank(event.rank) ? &histories[event.rank].digest : &rankless_digest;
    *digest = random_scramble(*digest + event.time) ^ hash_text(event.what);
    *digest = random_scramble(random_scramble(*digest + who) + event.bytes) + event.detail;
    recorded++;

    if (event.fault && !first_fault.what)
        first_fault = event;
    if (!is_rank(event.rank))
        return;
    remember(&histories[event.rank].all, &event);
    if (is_rank(event.peer))
        remember(pair_history(event.rank, event.peer), &event);
}

void events_mark(void)
{
    marks++;
}

struct recent_events events_between(int rank, int peer)
{
    const struct history *history = is_rank(peer) ? pair_history(rank, peer) : &histories[rank].all;
    const struct event_ring *latest = &history->latest;
    const struct event_ring *ring = marks && history->mark == marks ? history->marked : latest;
    struct recent_events recent = {.count =
                                       ring->count < RECENT_EVENTS ? ring->count : RECENT_EVENTS,
                                   .later = latest->count - ring->count,
                                   .last = latest->events[(latest->count - 1) % RECENT_EVENTS]};
    for (size_t i = 0; i < recent.count; i++)
        recent.events[i] = ring->events[(ring->count - recent.count + i) % RECENT_EVENTS];
    return recent;
}

const struct sim_event *events_first_fault(void)
{
    return first_fault.what ? &first_fault : NULL;
}

uint64_t events_digest(void)
{
    uint64_t digest = rankless_digest;
    for (int rank = 0; histories && rank < sim_config()->ranks; rank++)
        digest = random_mix(digest, histories[rank].digest);
    return random_mix(digest, sim_now());
}

uint64_t events_count(void)
{
    return recorded;
}
