#include "conformance/driver/traffic.h"

#include <stdlib.h>

static const struct burst {
    size_t count, size;
} bursts[] = {{1, SMALL}, {NCCL_STEPS, 8}, {1, 0},      {1, MEDIUM},
              {1, LARGE}, {100, 4000},     {4, MIB + 1}};

static size_t burst_count(const struct trial *trial)
{
    return COUNT_OF(bursts) - !trial->thorough;
}

static void with_pauses(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    struct flow *flow = flow_mixed(link, trial->messages);
    flow->pause_chance = 0.2;
    flow_run(flow);

    /* Nothing but test is called while these are outstanding. */
    flow = flow_mixed(link, 8);
    flow->send_window = flow->receive_window = 1;
    flow_run(flow);
    driver_finish(driver);
}

static void long_silence(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    for (int round = 0; round < 4; round++) {
        /* First the silent end has tested in vain; then it has not even posted. */
        bool silent = driver->index == round % 2;
        struct flow *flow = flow_mixed(link, 16);
        if (silent == (round < 2))
            flow_run_for(flow, driver_moment(driver));
        rank_barrier(rank);
        if (silent)
            rank_sleep(rank, 12 * SECOND);
        else
            flow_run_for(flow, 12 * SECOND);
        flow_run(flow);
    }
    driver_finish(driver);
}

/* Each message of a ring's step is sent only once the one before it has been received. */
static void ring(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    int ranks = rank_count(rank);
    struct driven_link **links = trial_alloc(rank, ranks * sizeof *links);
    for (int i = 0; i < ranks; i++)
        link_listen(links[i] = link_new(driver, i, (i + 1) % ranks));
    links_establish(links, ranks);

    struct flow *flows[2];
    for (int side = 0; side < 2; side++) {
        flows[side] = flow_new(links[(driver->index + ranks - side) % ranks], trial->messages);
        for (size_t i = 0; i < trial->messages; i++)
            flow_add(flows[side], i % 2 ? 0 : 32 * KIB >> i % 12, MIB);
        flows[side]->send_window = flows[side]->receive_window = 4;
    }
    do
        flows[0]->send_limit = flow_finished_count(flows[1]) + 2;
    while (flows_pump(flows, 2));
    free(links);
    driver_finish(driver);
}

static void retry_only(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    for (int late = 1; late >= 0; late--) {
        struct flow *flow = flow_new(link, 6);
        for (size_t i = 0; i < 6; i++) {
            flow_add(flow, i % 3 == 2 ? SMALL : LARGE, LARGE);
            if (late)
                flow_make_late(flow);
        }
        flow->send_window = flow->receive_window = 1;
        driver_inject(driver, "eagain:rank=%d:count=%d", driver->index, late ? 1 : 20);
        flow_run(flow);
    }
    /* Small sends that finish early leave nothing outstanding when credit runs out. */
    struct flow *flow = flow_uniform(link, 300, SMALL);
    flow->send_window = 1;
    flow->receive_delay = 2 * driver_moment(driver);
    flow_run(flow);
    driver_finish(driver);
}

static struct flow *slow_burst(struct driven_link *link, const struct burst *burst,
                               bool slow_receiver)
{
    struct flow *flow = flow_uniform(link, burst->count, burst->size);
    uint64_t moment = driver_moment(link->driver);
    *(slow_receiver ? &flow->receive_delay : &flow->send_delay) = moment / 2;
    if (link_end(link)->sends != slow_receiver)
        flow->pause_chance = burst->count > NCCL_STEPS ? 0.05 : 1;
    return flow;
}

static void never_again(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link =
        trial->check->variant ? link_open_then_inject(driver, "eagain:call=transmit:percent=70")
                              : link_open(driver, 0, 1);
    for (size_t round = 0; round < 2 * burst_count(trial); round++)
        flow_run(slow_burst(link, &bursts[round / 2], round % 2 == 0));
    driver_finish(driver);
}

static void close_at_once(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    for (size_t round = 0; round < 2 * burst_count(trial); round += trial->thorough ? 1 : 3) {
        struct driven_link *link = link_open(driver, 0, 1);
        struct flow *flow = slow_burst(link, &bursts[round / 2], round % 2 == 0);
        flows_drain(&flow, 1);
        link_destroy(link);
        rank_barrier(rank);
    }
    driver_finish(driver);
}

static void finalize_at_once(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    struct flow *flow = slow_burst(link, &bursts[1], true);
    flows_drain(&flow, 1);
    link_destroy(link);
    driver_require(driver, plugin_finalize(driver->plugin, driver->context), "finalize");
    rank_barrier(rank);
    free(driver);
}

/* Connections to ranks 1 and 2 stall, while another to rank 1 has to finish. */
static void stalled_neighbours(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct flow *flows[] = {
        flow_uniform(link_open(driver, 0, 1), 300, 4000),
        flow_uniform(link_open(driver, 0, 1), 10, 70 * KIB),
        flow_uniform(link_open(driver, 1, 0), 10, SMALL),
        flow_uniform(link_open(driver, 0, 2), 300, SMALL),
        flow_uniform(link_open(driver, 0, 2), 2, trial->thorough ? 4 * MIB : LARGE),
        flow_mixed(link_open(driver, 0, 1), 32),
    };
    struct flow *healthy = flows[COUNT_OF(flows) - 1];
    flows[0]->receiver_held = flows[1]->receiver_held = flows[3]->receiver_held = true;
    flows[2]->sender_held = true;
    healthy->send_delay = 2 * driver_moment(driver);

    /* Rank 2 posts its large receives and then makes no call at all. */
    for (int i = 0; driver->index == 2 && i < 2; i++)
        flow_step(flows[4]);
    while (driver->index < 2 && !flow_is_over(healthy))
        flows_pump(flows, COUNT_OF(flows));
    rank_barrier(rank);
    for (size_t i = 0; i < COUNT_OF(flows); i++)
        flows[i]->receiver_held = flows[i]->sender_held = false;
    flows_run(flows, COUNT_OF(flows));
    driver_finish(driver);
}

static void without_calls(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    link_exercise(link);
    struct case_transfer *transfer = transfer_new(link_end(link), LARGE, LARGE);
    transfer_post(transfer);
    if (link->send.local && !transfer_finish_within(transfer, 4 * driver_moment(driver)))
        rank_note(rank, "a large send waits for the receiver's calls");
    else if (link->send.local)
        rank_note(rank, "a large send finishes with no call at the receiver");
    rank_barrier(rank);
    transfer_finish(transfer);
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"PROG-1", RULE_MUST, "testing the oldest request is enough",
     "NCCL polls the oldest request at each end until it is done, with no deadline and with pauses "
     "of any length."},
    {"PROG-2", RULE_MUST, "retrying a refused call is enough",
     "With nothing outstanding, the refused `isend` or `irecv` is the only call that NCCL makes, "
     "so it has to make progress."},
    {"PROG-3", RULE_MUST, "a side that is done may stop or close",
     "After its last request a side may never call again, or close straight away. Its peer still "
     "finishes."},
    {"PROG-4", RULE_MUST, "a stalled comm blocks no other",
     "One thread serves all comms, and any receiver may be arbitrarily late."},
    {"PROG-5", RULE_UNSPECIFIED, "progress without calls",
     "Some plugins move data only inside `test`."},
    {0},
};

static const struct check_case cases[] = {
    {"PROG-1", "with-pauses", "Pauses either end at random, then keeps one request at a time.",
     with_pauses, .messages = 320, .faults = "lazy,slow-cq"},
    {"PROG-1", "long-silence", "Each end stops calling for 12 s, while the other keeps polling.",
     long_silence, .flags = CASE_SIMULATED | CASE_ONCE},
    {"PROG-1", "ring", "Runs a ring whose sends depend on receives, every second one empty.", ring,
     CASE_ANY_RANKS, .ranks = 3, .messages = 240},
    {"PROG-2", "retry-only",
     "Retries with nothing outstanding, on a fabric that moves only when polled.", retry_only,
     .faults = "lazy"},
    {"PROG-3", "never-again", "Stops calling after the last request, while the peer is slow.",
     never_again, .faults = "lazy"},
    {"PROG-3", "never-again-refused", "The same while the fabric refuses most operations.",
     never_again, CASE_SIMULATED, .variant = true, .faults = "lazy"},
    {"PROG-3", "close-at-once", "Closes right after the last request, while the peer is slow.",
     close_at_once, .faults = "reorder:by=200us"},
    {"PROG-3", "finalize-at-once",
     "The sender closes and finalises before the receiver has posted.", finalize_at_once,
     .first_abi = 11},
    {"PROG-4", "stalled-neighbours",
     "Finishes one connection beside five that are stalled, two by a rank that makes no call.",
     stalled_neighbours, .ranks = 3},
    {"PROG-5", "without-calls", "The receiver posts, and then makes no call.", without_calls,
     .flags = 0},
    {0},
};

CHECK_TOPIC(.order = 8, .title = "Progress", .rules = rules, .cases = cases);
