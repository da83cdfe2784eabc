#include "conformance/driver/traffic.h"

#include <stdlib.h>

enum {
    BEYOND_ANY_LIMIT = 1100
};

/* Runs mixed traffic with each side late in turn, so that calls get refused. */
static void both_late(struct rank *rank, const struct trial *trial, unsigned hostility)
{
    struct driver *driver = driver_start(rank, trial, hostility);
    struct driven_link *link = link_open_then_inject(
        driver, "eagain:call=transmit:percent=40,eagain:call=recv:after=2:count=1");
    for (int late = 0; late < 2; late++) {
        struct flow *flow = flow_mixed(link, 16);
        *(late ? &flow->send_delay : &flow->receive_delay) = driver_moment(driver);
        flow_run(flow);
    }
    flow_run(flow_grouped(link, 4, 9000));
    driver_finish(driver);
}

static void stale_request(struct rank *rank, const struct trial *trial)
{
    both_late(rank, trial, STALE_REQUEST);
}

static void eight_outstanding(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    int lanes = driver->max_group;
    for (size_t size = SMALL; size <= MEDIUM; size += MEDIUM - SMALL) {
        for (int late = 0; late < 2; late++) {
            struct flow *flow = flow_new(link, 2 * NCCL_STEPS * lanes);
            for (int i = 0; i < 2 * NCCL_STEPS * lanes; i++) {
                (i % lanes ? flow_join : flow_offer)(flow, i % lanes, size);
                flow_send(flow, i % lanes, size);
            }
            *(late ? &flow->send_delay : &flow->receive_delay) = driver_moment(driver);
            flow_run(flow);
        }
    }
    driver_finish(driver);
}

static void hold_documented(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    link_exercise(link);
    int lanes = driver->max_group, receives = driver->abi->max_requests;
    struct flow *flow = flow_new(link, receives * lanes);
    for (int i = 0; i < receives * lanes; i++) {
        (i % lanes ? flow_join : flow_offer)(flow, i % lanes, SMALL);
        flow_send(flow, i % lanes, SMALL);
    }
    flow->send_window = flow->receive_window = receives;
    flow->untested = true;

    uint64_t wanted = link->send.local ? receives * lanes : receives;
    uint64_t deadline = driver_deadline(driver, 4 * driver_patience(driver));
    if (link->send.local)
        rank_barrier(rank);
    while (flow_posted_count(flow) < wanted)
        if (!flow_step(flow) && !driver_idle_before(driver, deadline))
            rank_fail(rank, phrase("a comm holds %lu untested requests", wanted).text,
                      "%s refuses after %lu", link->send.local ? "isend" : "irecv",
                      flow_posted_count(flow));
    if (link->receive.local)
        rank_barrier(rank);
    flow->untested = false;
    flow_run(flow);
    driver_finish(driver);
}

static void beyond_limit(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    link_exercise(link);
    driver->tolerant = true;
    struct end *end = link_end(link);
    struct case_region *region = region_new(end, RANK_HOST, 4096);
    int held = 0;
    if (end->sends)
        rank_barrier(rank);
    for (; held < BEYOND_ANY_LIMIT; held++) {
        struct case_transfer *transfer = transfer_in(region, end->sends ? 0 : 2048, 0, 0);
        if (!transfer_post_within(transfer, driver_moment(driver)))
            break;
    }
    if (!end->sends)
        rank_barrier(rank);
    rank_note(rank, "%s takes %d requests, then %s", end->sends ? "isend" : "irecv", held,
              held == BEYOND_ANY_LIMIT ? "still more"
              : end->error             ? plugin_result_name(end->error)
                                       : "gives NULL");
    driver_finish(driver);
}

static void send_first(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    link_exercise(link);
    for (size_t size = SMALL; size <= LARGE; size += LARGE - SMALL) {
        struct case_transfer *transfer = transfer_new(link_end(link), size, size);
        if (link->send.local) {
            transfer_finish_within(transfer, driver_moment(driver));
            rank_note(rank, "a %s send with no receive is %s", size == SMALL ? "small" : "large",
                      transfer->state == TRANSFER_DONE     ? "done"
                      : transfer->state == TRANSFER_POSTED ? "accepted"
                                                           : "refused");
        }
        rank_barrier(rank);
        transfer_finish(transfer);
    }
    driver_finish(driver);
}

static void test_alone(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, STALE_DONE);
    struct driven_link *link = link_open(driver, 0, 1);
    link_exercise(link);
    for (int round = 0; round < 4; round++) {
        size_t size = round < 2 ? SMALL : 2 * MIB;
        struct case_transfer *transfer = transfer_new(link_end(link), size, size);
        /* The receiver posts either way, so that a send is accepted and cannot finish at once. */
        if (link->receive.local)
            transfer_post_within(transfer, driver_moment(driver));
        rank_barrier(rank);
        if (driver->index == round % 2)
            transfer_finish_within(transfer, driver_moment(driver));
        rank_barrier(rank);
        transfer_finish(transfer);
    }
    flow_run(flow_uniform(link, 300, SMALL));
    driver_finish(driver);
}

static void reused_arrays(struct rank *rank, const struct trial *trial)
{
    both_late(rank, trial, REUSE_ARRAYS);
}

static void null_profiler_handles(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    plugin_pass_nulls(driver->plugin, true);
    link_exercise(link);
    driver_finish(driver);
}

static void reused_buffers(struct rank *rank, const struct trial *trial)
{
    static const size_t sizes[] = {8, 1000, 8192, MEDIUM, LARGE, 3 * MIB};
    struct driver *driver = driver_start(rank, trial, REUSE_SENT);
    struct driven_link *link = link_open(driver, 0, 1);
    for (size_t i = 0; i < COUNT_OF(sizes) - !trial->thorough; i++) {
        struct flow *flow = flow_uniform(link, sizes[i] > MEDIUM ? 3 : 12, sizes[i]);
        flow->receive_delay = i % 2 ? 0 : driver_moment(driver);
        flow_run(flow);
    }
    driver_finish(driver);
}

static void consumed(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, CONSUME);
    if (!plugin_has(driver->plugin, "irecvConsumed"))
        rank_skip(rank, "the plugin has no irecvConsumed");
    struct driven_link *link = link_open(driver, 0, 1);
    flow_run(flow_mixed(link, 80));
    flow_run(flow_grouped(link, 8, 1000));
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"REQ-1", RULE_MUST, "isend and irecv always write the request",
     "`*request` may hold an old value. On success the plugin stores a request, or NULL to say "
     "that it took nothing and the call should be repeated."},
    {"REQ-2", RULE_MUST, "eight requests can be outstanding",
     "A comm takes 8 requests, or 8 for each tag, with no error. It may answer NULL for a while, "
     "until older requests finish and the peer has posted."},
    {"REQ-3", RULE_SHOULD, "the documented number of requests fit",
     "A receiving comm holds 32 requests, and a sending one `maxRecvs` times as many. Before v7 "
     "the figure is 8."},
    {"REQ-4", RULE_UNSPECIFIED, "more requests than the limit",
     "A plugin may refuse, fail or take them."},
    {"REQ-5", RULE_UNSPECIFIED, "a send before its receive",
     "A plugin may refuse it, hold it, or finish it."},
    {"REQ-6", RULE_MUST, "test answers at once",
     "`test` writes `done` every time and never waits for the peer. A request reported done is "
     "free for reuse."},
    {"REQ-7", RULE_MUST, "irecv copies its arrays",
     "The arrays are on NCCL's stack and change after the call. Profiler handles may be NULL."},
    {"REQ-8", RULE_MUST, "done means done with the buffer",
     "A finished send never reads its buffer again, and a finished receive has every byte in "
     "place. LL-3 and FLUSH-1 are the exceptions."},
    {"REQ-9", RULE_MUST, "irecvConsumed takes a finished request",
     "If the slot is filled, it is called with a request that `test` has already reported done."},
    {0},
};

static const struct check_case cases[] = {
    {"REQ-1", "stale-request", "Passes junk in *request while calls are being refused.",
     stale_request, .flags = 0},
    {"REQ-2", "eight-outstanding", "Fills every tag's window while the other side is late.",
     eight_outstanding, .flags = 0},
    {"REQ-3", "hold-documented", "Posts the documented number of requests before testing any.",
     hold_documented, .flags = CASE_NO_FAULTS},
    {"REQ-4", "beyond-limit", "Posts until the plugin stops taking requests.", beyond_limit,
     .flags = 0},
    {"REQ-5", "send-first", "Sends small and large with no receive posted.", send_first,
     .flags = 0},
    {"REQ-6", "test-alone", "Tests with junk in *done while the peer makes no call.", test_alone,
     .flags = 0},
    {"REQ-7", "reused-arrays", "Overwrites irecv's arrays as soon as it returns.", reused_arrays,
     .includes = "SIZE-2 SIZE-5 LL-2"},
    {"REQ-7", "null-profiler-handles", "Passes NULL for irecv's array of profiler handles.",
     null_profiler_handles, .first_abi = 10},
    {"REQ-8", "reused-buffers",
     "Overwrites each send's buffer, and checks each receive's, the instant it is done.",
     reused_buffers, .faults = "reorder,slow-rail:rail=0:factor=5", .includes = "LL-2"},
    {"REQ-9", "consumed", "Calls irecvConsumed after every receive.", consumed, .first_abi = 7},
    {0},
};

CHECK_TOPIC(.order = 4, .title = "Requests", .rules = rules, .cases = cases);
