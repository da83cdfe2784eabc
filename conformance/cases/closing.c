#include "conformance/driver/traffic.h"

#include <stdlib.h>

enum {
    SENDER = 1 << 0,
    RECEIVER = 1 << 1,
    UNDER_WAY = 1 << 2, /* bytes are on the wire */
    CLOSED = 1 << 3,
};

/* Leaves requests outstanding at the ends that `busy` names. */
static void load(struct driven_link *link, int busy)
{
    struct flow *flow = flow_mixed(link, 16);
    flow->untested = true;
    flow->sender_held = !(busy & SENDER);
    flow->receiver_held = !(busy & RECEIVER);
    flow_run_for(flow, driver_moment(link->driver) / 4);
}

static void abort_in_turn(struct rank *rank, const struct trial *trial)
{
    int variant = trial->check->variant;
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *links[] = {link_open(driver, 0, 1), link_open(driver, 0, 1)};
    for (int i = 0; i < 2; i++)
        link_exercise(links[i]);
    for (int i = 0; i < 2; i++)
        load(links[i], variant);
    /* On one connection the sender goes first, and on the other the receiver. */
    for (int turn = 0; turn < 4; turn++) {
        rank_barrier(rank);
        if (driver->index == (turn + 1) / 2 % 2)
            link_destroy(links[turn / 2]);
    }
    driver_finish(driver);
}

static void abort_after_death(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *links[] = {link_open(driver, 0, 1), link_open(driver, 1, 0),
                                   link_open(driver, 0, 1)};
    for (int i = 0; i < 2; i++)
        load(links[i], SENDER | RECEIVER);
    rank_barrier(rank);
    if (driver->index == 1)
        rank_die(rank);
    rank_sleep(rank, driver_moment(driver));
    driver_finish(driver);
}

/* In lock step, until the sender has posted and, if wanted, the first bytes have landed. */
static void get_under_way(struct flow *flow, bool until_landing)
{
    struct driver *driver = flow->link->driver;
    uint64_t deadline = driver_deadline(driver, driver_patience(driver));
    for (bool there = false; !there;) {
        flow_step(flow);
        const struct case_region *region = flow->receiver.region;
        there = until_landing ? region && flow_posted_count(flow) &&
                                    (flow_finished_count(flow) ||
                                     region_match(region, FENCE, 8, UNWRITTEN) < 8)
                              : !region && flow_posted_count(flow) > 1;
        there = driver_any(driver, there || !driver_idle_before(driver, deadline));
    }
}

static void check_untouched(const struct flow *flow, bool receiver_left)
{
    struct rank *rank = flow->link->driver->rank;
    const struct case_region *region = flow->receiver.region;
    size_t same = receiver_left ? region_match(region, 0, region->size, OVERWRITTEN) : region->size;
    if (same < region->size)
        rank_fail(rank, "a receive buffer is not written after its deregMr",
                  "byte %zu of the registration changed", same);
    for (size_t at = 0; !receiver_left && at + 16 <= region->size; at += SMALL)
        if (region->base[at] == OVERWRITTEN && region_match(region, at, 16, OVERWRITTEN) == 16)
            rank_fail(rank, "a send buffer is not read after its deregMr",
                      "what the sender wrote there afterwards reached the receiver");
}

/* One end lets go of its memory, while the peer and another connection keep going. */
static void after_deregistration(struct rank *rank, const struct trial *trial)
{
    int variant = trial->check->variant;
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1), *other = link_open(driver, 0, 1);
    flow_run(flow_uniform(link, 1, LARGE));
    size_t largest = variant & UNDER_WAY ? (trial->thorough ? 8 * MIB : MIB) : LARGE;
    struct flow *flows[] = {flow_new(link, 3), flow_uniform(other, 64, SMALL)};
    flow_add(flows[0], largest, largest);
    flow_add(flows[0], SMALL, SMALL);
    flow_add(flows[0], MEDIUM, MEDIUM);
    flows[0]->send_window = flows[0]->receive_window = 3;
    flows[0]->unchecked = driver->tolerant = true;
    flow_start(flows[1]);

    flows[0]->sender_held = true;
    flow_run_for(flows[0], driver_moment(driver) / 4);
    flows[0]->sender_held = false;
    rank_barrier(rank);
    if (variant & UNDER_WAY)
        get_under_way(flows[0], variant & RECEIVER);

    struct end *end = link_end(link);
    if (end->sends == !!(variant & SENDER)) {
        struct case_region *region =
            end->sends ? flows[0]->senders[0].region : flows[0]->receiver.region;
        region_deregister(region);
        region->owns_memory = false;
        if (variant & CLOSED)
            end_close(end);
        region_set(region, 0, region->size, OVERWRITTEN);
        flows[0]->sender_held = flows[0]->receiver_held = true;
    }
    rank_barrier(rank);
    flows[1]->pause_chance = 0.5;
    flows_run_for(flows, 2, 4 * driver_moment(driver));
    rank_barrier(rank);
    if (!end->sends)
        check_untouched(flows[0], variant & RECEIVER);
    driver_finish(driver);
}

static void close_null(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    ncclResult_t send = plugin_close_send(driver->plugin, NULL);
    ncclResult_t receive = plugin_close_recv(driver->plugin, NULL);
    if (send != ncclSuccess || receive != ncclSuccess)
        rank_note(rank, "closing NULL returns %s", plugin_result_name(send ? send : receive));
    driver_finish(driver);
}

static void connect_after_failure(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    driver->tolerant = true;
    struct driven_link *link = link_new(driver, 0, 1);
    link_listen(link);
    driver_inject(driver, "fail:rank=0:call=av_insert:count=all");
    rank_barrier(rank);
    bool failed =
        link->send.local && end_poll_for(&link->send, driver_moment(driver)) && link_failed(link);
    if (!driver_any(driver, failed))
        rank_skip(rank, "a failed address insertion does not fail connect");
    for (int i = 0; link->send.local && i < 4; i++) {
        if (i == 2)
            rank_stop_faults(rank);
        link->send.error = ncclSuccess;
        end_poll(&link->send);
    }
    driver_finish(driver);
}

static void leftovers(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *links[] = {link_new(driver, 0, 1), link_new(driver, 0, 1),
                                   link_new(driver, 1, 0)};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        link_listen(links[i]);
    end_poll_for(&links[1]->send, driver_moment(driver) / 4);
    end_poll_for(&links[2]->receive, driver_moment(driver) / 4);
    rank_barrier(rank);
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        end_close(&links[i]->send);
        link_abandon(links[i]);
    }
    driver_finalize(driver);
    driver_unload(driver);
    free(driver);
}

static void close_registered(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    struct case_transfer *transfer = transfer_new(link_end(link), LARGE, LARGE);
    transfer_finish(transfer);
    transfer->parts[0].region->registered = transfer->parts[0].region->owns_memory = false;
    driver_finish(driver);
}

static void abort_beside(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *aborted = link_open(driver, 0, 1), *other = link_open(driver, 0, 1);
    load(aborted, SENDER | RECEIVER);
    rank_barrier(rank);
    link_destroy(aborted);
    driver->tolerant = true;
    struct flow *flow = flow_mixed(other, 8);
    bool stuck = !flow_run_for(flow, driver_patience(driver) / 2);
    bool harmed = driver_any(driver, stuck || link_failed(other));
    rank_note(rank, "an abort %s other connections", harmed ? "stops" : "spares");
    driver_finish(driver);
}

/* Plugins tidy up on timers, and what an abort left behind may only trip them then. */
static void abort_and_linger(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *aborted = link_open(driver, 0, 1), *other = link_open(driver, 0, 1);
    flow_run(flow_uniform(aborted, 2, LARGE));
    flow_run(flow_uniform(other, 2, LARGE));
    driver->tolerant = true;
    struct flow *unfinished = flow_uniform(aborted, 4, LARGE);
    unfinished->untested = unfinished->sender_held = true;
    flow_run_for(unfinished, driver_moment(driver) / 4);
    rank_barrier(rank);
    link_destroy(aborted);
    for (int round = 0; round < 4; round++) {
        bool stuck = !flow_run_for(flow_uniform(other, 2, LARGE), driver_patience(driver));
        if (driver_any(driver, stuck || link_failed(other)))
            break;
        for (int second = 0; second < 4; second++) {
            rank_sleep(rank, SECOND);
            rank_advanced(rank);
        }
    }
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"CLOSE-1", RULE_MUST, "an abort closes in bounded time",
     "An abort deregisters, frees and closes without finishing or cancelling anything. Every step "
     "succeeds, in either order of the ends, whether the peer is silent or dead."},
    {"CLOSE-2", RULE_MUST, "deregistered memory is left alone",
     "Once its last `deregMr` has returned, memory is neither read nor written, though the comm is "
     "still open and the peer still sends."},
    {"CLOSE-3", RULE_MUST, "a failed connection leaves nothing to trip on",
     "A failed `connect` or `accept` leaves the comm NULL and nothing dangling in the handle. NCCL "
     "then closes that NULL."},
    {"CLOSE-4", RULE_MUST, "teardown copes with leftovers",
     "`finalize` meets listeners and half-made connections."},
    {"CLOSE-5", RULE_UNSPECIFIED, "an abort's effect on other comms",
     "Comms that share an endpoint may fall together."},
    {"CLOSE-6", RULE_SHOULD, "a close copes with registered memory",
     "A buffer that the user never deregistered is still registered then. NCCL's own InfiniBand "
     "transport returns an error, so NCCL cannot rely on more than that nothing crashes."},
    {0},
};

static const struct check_case cases[] = {
    {"CLOSE-1", "abort-receiver", "Closes in both orders with only receives outstanding.",
     abort_in_turn, .variant = RECEIVER},
    {"CLOSE-1", "abort-sender", "Closes in both orders with only sends outstanding.", abort_in_turn,
     .variant = SENDER},
    {"CLOSE-1", "abort-both", "Closes in both orders in the middle of transfers.", abort_in_turn,
     .variant = SENDER | RECEIVER},
    {"CLOSE-1", "abort-after-death", "Closes busy and idle connections to a killed peer.",
     abort_after_death, .flags = CASE_ONCE},
    {"CLOSE-2", "send-after-dereg", "The peer sends once the receive buffers are deregistered.",
     after_deregistration, .variant = RECEIVER},
    {"CLOSE-2", "send-after-close",
     "The same after the close, while another connection stays busy.", after_deregistration,
     CASE_ONCE, .variant = RECEIVER | CLOSED},
    {"CLOSE-2", "dereg-while-landing", "Deregisters a receive buffer that is half filled.",
     after_deregistration, CASE_ONCE, .variant = RECEIVER | UNDER_WAY},
    {"CLOSE-2", "dereg-while-sending", "Deregisters and overwrites a buffer that is half sent.",
     after_deregistration, CASE_ONCE, .variant = SENDER | UNDER_WAY},
    {"CLOSE-3", "close-null", "Closes NULL as each kind of comm.", close_null, .ranks = 1},
    {"CLOSE-3", "connect-after-failure",
     "Fails the address insertion, then calls connect again with the handle as it was left.",
     connect_after_failure, CASE_SIMULATED, .first_abi = 5},
    {"CLOSE-4", "leftovers", "Finalises and unloads with listeners and half-made connections.",
     leftovers, CASE_MISUSES, .first_abi = 11},
    {"CLOSE-6", "close-registered", "Closes with a buffer still registered.", close_registered,
     .flags = CASE_MISUSES},
    {"CLOSE-3", "abort-and-linger", "Aborts one connection, and uses another for 16 seconds more.",
     abort_and_linger, .flags = CASE_SIMULATED | CASE_ONCE},
    {"CLOSE-5", "abort-beside", "Aborts one connection and then uses another.", abort_beside,
     .flags = 0},
    {0},
};

CHECK_TOPIC(.order = 12, .title = "Closing", .rules = rules, .cases = cases);
