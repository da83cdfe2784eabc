#include "conformance/driver/traffic.h"

#include <stdlib.h>
#include <sys/param.h>

struct flow *flow_uniform(struct driven_link *link, size_t count, size_t size)
{
    struct flow *flow = flow_new(link, count);
    for (size_t i = 0; i < count; i++)
        flow_add(flow, size, size);
    return flow;
}

struct flow *flow_mixed(struct driven_link *link, size_t count)
{
    static const size_t sizes[] = {SMALL, MEDIUM, 8,   0,        LARGE, 1000, 1,    4096,
                                   9000,  16,     128, 70 * KIB, 24,    0,    2047, 8192};
    struct flow *flow = flow_new(link, count);
    for (size_t i = 0; i < count; i++) {
        size_t size = sizes[i % COUNT_OF(sizes)];
        /* Later laps keep the mix and drop most of the bytes. */
        if (i >= COUNT_OF(sizes) && size > MEDIUM && i / COUNT_OF(sizes) % 4)
            size = MEDIUM + 1;
        flow_add(flow, size, i % 3 ? size + 512 : size);
    }
    return flow;
}

static void shuffle(int *lanes, int count, struct random *random)
{
    for (int i = count - 1; i > 0; i--) {
        int other = (int)random_below(random, i + 1), kept = lanes[i];
        lanes[i] = lanes[other];
        lanes[other] = kept;
    }
}

struct flow *flow_grouped(struct driven_link *link, size_t receives, size_t size)
{
    int most = link->driver->max_group;
    struct flow *flow = flow_new(link, receives * most);
    struct random random = random_seeded(rank_seed(link->driver->rank), link->id);
    int lanes[MAX_GROUP] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (size_t receive = 0; receive < receives; receive++) {
        int count = most - (int)(receive * 3 % most);
        shuffle(lanes, most, &random);
        for (int i = 0; i < count; i++)
            (i ? flow_join : flow_offer)(flow, lanes[i], size);
        shuffle(lanes, count, &random);
        for (int i = 0; i < count; i++)
            flow_send(flow, lanes[i], size - random_below(&random, size / 2));
    }
    return flow;
}

void flow_use_gpu(struct flow *flow)
{
    flow->send_memory = flow->receive_memory = RANK_DEVICE;
}

static void idle(struct flow *const *flows, size_t count, uint64_t deadline)
{
    struct rank *rank = flows[0]->link->driver->rank;
    const struct flow *awaited = NULL;
    for (size_t i = count; i-- > 0;) {
        if (!flow_is_over(flows[i]))
            awaited = flows[i];
        deadline = MIN(deadline, flow_wakes_at(flows[i]));
    }
    if (deadline != UINT64_MAX) {
        driver_idle_before(flows[0]->link->driver, deadline);
        return;
    }
    /* Wording the wait costs more than a poll, and only a long one is ever reported. */
    if (awaited && ++flows[0]->idle_rounds % 32 == 0)
        flow_await(awaited);
    rank_idle(rank);
}

static bool pump_before(struct flow *const *flows, size_t count, uint64_t deadline)
{
    bool moved = false, over = true;
    for (size_t i = 0; i < count; i++) {
        moved |= flow_step(flows[i]);
        over &= flow_is_over(flows[i]);
    }
    if (moved)
        flows[0]->idle_rounds = 0;
    else if (!over)
        idle(flows, count, deadline);
    return !over;
}

bool flows_pump(struct flow *const *flows, size_t count)
{
    return pump_before(flows, count, UINT64_MAX);
}

void flows_drain(struct flow *const *flows, size_t count)
{
    while (flows_pump(flows, count))
        continue;
}

void flows_run(struct flow *const *flows, size_t count)
{
    flows_drain(flows, count);
    rank_barrier(flows[0]->link->driver->rank);
    for (size_t i = 0; i < count; i++)
        flow_release(flows[i]);
}

void flow_run(struct flow *flow)
{
    flows_run(&flow, 1);
}

bool flows_run_for(struct flow *const *flows, size_t count, uint64_t ns)
{
    struct driver *driver = flows[0]->link->driver;
    uint64_t deadline = driver_deadline(driver, ns);
    while (pump_before(flows, count, deadline))
        if (rank_now_ns(driver->rank) >= deadline)
            return false;
    return true;
}

bool flow_run_for(struct flow *flow, uint64_t ns)
{
    return flows_run_for(&flow, 1, ns);
}

void link_exercise(struct driven_link *link)
{
    flow_run(flow_mixed(link, 4));
}

/* Each rank tells each other one, exactly once, whether its part ended in an error. */
struct reports {
    struct driver *driver;
    bool *heard;
    bool failed;
};

static struct reports reports_open(struct driver *driver)
{
    bool *heard = trial_alloc(driver->rank, rank_count(driver->rank) * sizeof *heard);
    heard[driver->index] = true;
    return (struct reports){driver, heard, false};
}

static bool reports_tell_of_error(struct reports *reports, bool wait)
{
    struct rank *rank = reports->driver->rank;
    for (int peer = 0; peer < rank_count(rank); peer++) {
        bool failed = true;
        if (reports->heard[peer] || (wait ? rank_receive : rank_try_receive)(
                                        rank, peer, &failed, sizeof failed) == RANK_NOTHING_YET)
            continue;
        reports->heard[peer] = true;
        reports->failed |= failed;
    }
    return reports->failed;
}

static bool reports_close(struct reports *reports, bool failed)
{
    struct rank *rank = reports->driver->rank;
    for (int peer = 0; peer < rank_count(rank); peer++)
        if (peer != reports->driver->index)
            rank_send(rank, peer, &failed, sizeof failed);
    failed |= reports_tell_of_error(reports, true);
    free(reports->heard);
    return failed;
}

bool links_establish_or_abort(struct driven_link *const *links, size_t count)
{
    struct reports reports = reports_open(links[0]->driver);
    bool failed = false, finished = false;
    for (size_t round = 0; !failed && !finished && !reports_tell_of_error(&reports, false);
         round++) {
        finished = links_poll(links, count, round);
        for (size_t i = 0; i < count; i++)
            failed |= link_failed(links[i]);
        rank_idle(reports.driver->rank);
    }
    return reports_close(&reports, failed);
}

bool flows_drain_or_abort(struct flow *const *flows, size_t count)
{
    struct reports reports = reports_open(flows[0]->link->driver);
    bool failed = false, busy = true;
    while (!failed && busy && !reports_tell_of_error(&reports, false)) {
        busy = flows_pump(flows, count);
        for (size_t i = 0; i < count; i++)
            failed |= link_failed(flows[i]->link);
    }
    return reports_close(&reports, failed);
}

bool link_carry_everything(struct driven_link *link)
{
    link_listen(link);
    if (links_establish_or_abort(&link, 1))
        return false;
    for (int on_gpu = 0; on_gpu <= driver_has_gpu(link->driver); on_gpu++) {
        struct flow *flow = flow_mixed(link, 8);
        if (on_gpu)
            flow_use_gpu(flow);
        if (flows_drain_or_abort(&flow, 1))
            return false;
    }
    return true;
}

void strike_each_step(struct rank *rank, const struct trial *trial, const char *fault, size_t sends)
{
    struct driver *driver = driver_start(rank, trial, 0);
    driver->tolerant = true;
    for (uint64_t round = trial->first_round; round < trial->messages; round++) {
        trial_round(rank, round);
        if (driver->index == (int)(round % 2))
            driver_inject(driver, "%s:rank=%d:after=%lu", fault, driver->index, round / 2);
        struct driven_link *link = link_new(driver, 0, 1);
        link_listen(link);
        if (!links_establish_or_abort(&link, 1)) {
            struct flow *flow = flow_uniform(link, sends, MEDIUM);
            flows_drain_or_abort(&flow, 1);
        }
        rank_stop_faults(rank);
        link_destroy(link);
        rank_barrier(rank);
    }
    driver_finish(driver);
}
