#include "sim/engine/lookahead.h"

#include "sim/engine/thread.h"
#include "sim/engine/timers.h"

#include <sys/param.h>

enum {
    FEWEST_HOSTS = 32,
    MOST_NEIGHBOURS = 30,
    /* The latencies in a stretch, and so the hosts of a ring that share the caches at a time. */
    DEPTH = 12,
    FEWEST_TIMERS_A_HOST = 4, /* in a stretch that is worth its cost */
};

static struct host {
    int neighbour_count;
    bool stopped; /* for the rest of this stretch */
    int neighbours[MOST_NEIGHBOURS];
} * hosts, *visited;
static int host_count;
static sim_time latency, stretch_end, total;
static uint64_t holds;

static void add_neighbour(struct host *host, int other)
{
    for (int i = 0; i < host->neighbour_count; i++)
        if (host->neighbours[i] == other)
            return;
    if (host->neighbour_count < MOST_NEIGHBOURS)
        host->neighbours[host->neighbour_count++] = other;
    else
        sim_hold_order();
}

void lookahead_start(sim_time least_latency)
{
    const struct sim_config *config = sim_config();
    host_count = sim_host_count();
    latency = least_latency;
    if (!config->pair_count || host_count < FEWEST_HOSTS || !latency)
        return;
    timers_allow_parting();
    hosts = sim_alloc(host_count * sizeof *hosts);
    for (size_t i = 0; i < config->pair_count; i++) {
        int one = sim_host_of(config->pairs[i][0]), other = sim_host_of(config->pairs[i][1]);
        if (one == other)
            continue;
        add_neighbour(&hosts[one], other);
        add_neighbour(&hosts[other], one);
    }
}

bool lookahead_is_on(void)
{
    return hosts;
}

void sim_hold_order(void)
{
    holds++;
    if (!visited)
        return;
    visited->stopped = true;
    timers_cut_short();
}

void sim_release_order(void)
{
    holds--;
}

void sim_await_order(void)
{
    sim_hold_order();
    if (visited)
        thread_suspend(THREAD_BUSY, 0);
}

/* False if the host can go no further now. */
static bool advance(int index)
{
    struct host *host = &hosts[index];
    sim_time end = stretch_end;
    for (int i = 0; i < host->neighbour_count; i++)
        end = MIN(end, timers_reached(host->neighbours[i]) + latency);
    if (host->stopped || end <= timers_reached(index))
        return false;
    visited = host;
    timers_enter(index, end);
    while (timers_fire_next())
        threads_run_ready();
    timers_leave();
    visited = NULL;
    return true;
}

/* Two hosts join at the front, which lets each of those behind them take two more steps. */
static bool sweep(void)
{
    bool advanced = false;
    for (int front = 1; front < host_count + DEPTH; front += 2)
        for (int behind = 0; behind <= front && advance((front - behind) % host_count); behind++)
            advanced = true;
    return advanced;
}

static bool is_busy(void)
{
    static bool busy;
    static uint64_t fired_before;
    static sim_time counted_since;
    uint64_t stretches = (sim_now() - counted_since) / (DEPTH * latency);
    if (stretches) {
        busy = (timers_fired - fired_before) / stretches / host_count >= FEWEST_TIMERS_A_HOST;
        fired_before = timers_fired;
        counted_since = sim_now();
    }
    return busy;
}

void lookahead_try(void)
{
    if (!hosts || holds || sim_now() < stretch_end)
        return;
    stretch_end = sim_now() + DEPTH * latency;
    if (!is_busy())
        return;
    stretch_end = timers_part(stretch_end);
    for (int index = 0; index < host_count; index++)
        hosts[index].stopped = false;
    while (sweep())
        continue;
    timers_join();
    total += holds ? 0 : stretch_end - sim_now();
}

sim_time lookahead_total(void)
{
    return total;
}
