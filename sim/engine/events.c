#include "sim/engine/events.h"

#include "sim/engine/engine.h"
#include "sim/engine/hash.h"

enum {
    RECENT = 8
};

struct history {
    struct sim_event events[RECENT];
    uint64_t count;
};

/* A history for each pair, so that a busy connection does not push out a stuck one's. */
struct rank_histories {
    struct history all;
    struct history **by_peer;
};

static struct rank_histories *histories;
static struct sim_event first_fault;
static uint64_t digest, recorded;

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
    history->events[history->count++ % RECENT] = *event;
}

static struct history *pair_history(int rank, int peer)
{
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
    digest = random_scramble(digest + event.time) ^ hash_text(event.what);
    digest = random_scramble(random_scramble(digest + who) + event.bytes) + event.detail;
    recorded++;

    if (event.fault && !first_fault.what)
        first_fault = event;
    if (!is_rank(event.rank))
        return;
    remember(&histories[event.rank].all, &event);
    if (is_rank(event.peer))
        remember(event.rank < event.peer ? pair_history(event.rank, event.peer)
                                         : pair_history(event.peer, event.rank),
                 &event);
}

size_t events_between(int rank, int peer, struct sim_event *events, size_t capacity)
{
    const struct history *history = !is_rank(peer) ? &histories[rank].all
                                    : rank < peer  ? pair_history(rank, peer)
                                                   : pair_history(peer, rank);
    size_t count = history->count < RECENT ? history->count : RECENT;
    if (count > capacity)
        count = capacity;
    for (size_t i = 0; i < count; i++)
        events[i] = history->events[(history->count - count + i) % RECENT];
    return count;
}

const struct sim_event *events_first_fault(void)
{
    return first_fault.what ? &first_fault : NULL;
}

uint64_t events_digest(void)
{
    return random_mix(digest, sim_now());
}

uint64_t events_count(void)
{
    return recorded;
}
