#include "conformance/driver/crowd.h"

#include "conformance/audit.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    /* On the simulator every packet ends a rest, and a round over all flows for each packet would
     * make the work grow with their square. */
    FLOWS_BETWEEN_RESTS = 8,
};

#define LONGEST_SIMULATED_REST (20 * MILLISECOND)
#define LIVE_REST (100 * MICROSECOND)

struct crowd_member {
    struct flow *flow;
    uint64_t abort_after; /* so many posted sends; UINT64_MAX for never */
};

struct run {
    struct driver *driver;
    const struct crowd *crowd;
    struct crowd_member *members; /* this rank's that are still open */
    size_t count;
    uint64_t moves, moved_at;
    bool has_paused, failed;
    struct crowd_result result;
};

static struct driven_link *draw_link(struct driver *driver, const struct crowd *crowd, size_t index)
{
    size_t ranks = rank_count(driver->rank);
    size_t from = crowd->one_way ? 0 : index % ranks;
    size_t step = 1 + (crowd->one_way ? index : index / ranks) % (ranks - 1);
    return link_new(driver, (int)from, (int)((from + step) % ranks));
}

static struct crowd_member draw_member(struct run *run, struct driven_link *link)
{
    const struct crowd *crowd = run->crowd;
    struct random random = random_seeded(rank_seed(run->driver->rank), 1000 + link->id);
    struct crowd_member member = {flow_new(link, crowd->messages), UINT64_MAX};
    if (random_chance(&random, crowd->abort_chance))
        member.abort_after = random_below(&random, crowd->messages + 1);
    if (crowd->on_gpu && driver_has_gpu(run->driver))
        flow_use_gpu(member.flow);
    member.flow->send_window = member.flow->receive_window = MIN(NCCL_STEPS, crowd->messages);
    for (size_t i = 0; i < crowd->messages; i++) {
        /* Half of them are much shorter, so that eager and bulk messages share a connection. */
        size_t span = (crowd->most - crowd->least) >> 4 * (random_next(&random) % 4 / 2);
        size_t size = crowd->least + random_below(&random, span + 1);
        flow_add(member.flow, size, crowd->most);
        run->result.received_bytes += link->receive.local ? size : 0;
    }
    return member;
}

static void gather(struct run *run)
{
    struct driver *driver = run->driver;
    size_t count = run->crowd->connections;
    struct driven_link **links = trial_alloc(driver->rank, count * sizeof *links);
    driver->tolerant = driver->trial->may_fail;
    for (size_t i = 0; i < count; i++)
        link_listen(links[i] = draw_link(driver, run->crowd, i));
    if (driver->tolerant)
        run->failed = links_establish_or_abort(links, count);
    else
        links_establish(links, count);
    for (size_t i = 0; i < count && !run->failed; i++) {
        link_close_listener(links[i]);
        if (!link_end(links[i])->local)
            continue;
        run->members[run->count] = draw_member(run, links[i]);
        flow_start(run->members[run->count++].flow);
    }
    free(links);
}

static void post_receives(struct flow *flow)
{
    flow->sender_held = flow->untested = true;
    while (flow_step(flow))
        continue;
    flow->sender_held = flow->untested = false;
}

static void pause_if_due(struct run *run, bool is_last_chance)
{
    const struct crowd *crowd = run->crowd;
    if (!crowd->pause_ns || run->driver->index != crowd->paused_rank || run->has_paused ||
        (run->moves < crowd->pause_after && !is_last_chance))
        return;
    run->has_paused = true;
    rank_pause(run->driver->rank, crowd->pause_ns);
}

/* Says whether the member has ended. */
static bool step(struct run *run, const struct crowd_member *member)
{
    struct flow *flow = member->flow;
    struct driver *driver = run->driver;
    bool aborts = member->abort_after != UINT64_MAX;
    pause_if_due(run, false);
    if (aborts && flow->link->send.local && flow_posted_count(flow) >= member->abort_after) {
        audit_aborted();
        return true;
    }
    driver->tolerant = driver->trial->may_fail || aborts;
    if (flow_step(flow)) {
        run->moves++;
        run->moved_at = rank_now_ns(driver->rank);
    }
    run->failed |= link_failed(flow->link) && !aborts;
    return flow_is_over(flow);
}

static void dismiss(struct run *run, size_t index)
{
    struct flow *flow = run->members[index].flow;
    if (flow_is_over(flow) && !link_failed(flow->link))
        flow_release(flow);
    link_destroy(flow->link);
    run->members[index] = run->members[--run->count];
}

static void rest(struct run *run, const struct flow *awaited)
{
    struct rank *rank = run->driver->rank;
    uint64_t now = rank_now_ns(rank), quiet = now - run->moved_at;
    if (quiet > SECOND)
        flow_await(awaited);
    if (rank_is_simulated(rank))
        rank_idle_until(rank, now + MIN(10 * MICROSECOND + 2 * quiet, LONGEST_SIMULATED_REST));
    else
        rank_sleep(rank, LIVE_REST);
}

static void pump(struct run *run)
{
    bool simulated = rank_is_simulated(run->driver->rank);
    for (size_t at = 0, in_vain = 0; run->count && !run->failed; at++) {
        uint64_t moves = run->moves;
        at %= run->count;
        if (step(run, &run->members[at])) {
            dismiss(run, at);
        } else if (run->moves != moves) {
            in_vain = 0;
        } else if (++in_vain >= (simulated ? MIN(run->count, FLOWS_BETWEEN_RESTS) : run->count)) {
            rest(run, run->members[at].flow);
            in_vain = 0;
        }
    }
}

struct crowd_result crowd_run(struct driver *driver, const struct crowd *crowd)
{
    struct rank *rank = driver->rank;
    struct run run = {driver, crowd, trial_alloc(rank, crowd->connections * sizeof *run.members)};
    audit_expect_no_warning();
    gather(&run);
    rank_barrier(rank);
    for (size_t i = 0; crowd->receives_first && i < run.count; i++)
        post_receives(run.members[i].flow);
    if (crowd->receives_first)
        rank_barrier(rank);
    uint64_t start = run.moved_at = rank_now_ns(rank);
    pump(&run);
    run.result.busy_ns = run.moved_at - start;
    free(run.members);
    pause_if_due(&run, true);
    driver_leave(driver);
    free(driver);
    return run.result;
}
