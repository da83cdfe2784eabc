#include "common/descriptors.h"
#include "conformance/driver/generator.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    SMALLEST_LEAK = 32, /* what malloc takes for one byte */
    PERIODS = 4,
    MORE_REFUSALS = 100,
    FLOW_MESSAGES = 100,
    ABORTS = 100,
    LARGEST_POOL = 32 << 20,
};

enum {
    DESCRIPTORS,
    HEAP_BYTES,
    FABRIC_OBJECTS,
    FABRIC_ADDRESSES,
    GAUGES
};

static uint64_t counter(struct rank *rank, const char *name)
{
    uint64_t value = 0;
    rank_counter(rank, name, &value);
    return value;
}

static void read_gauges(struct rank *rank, int64_t gauges[GAUGES])
{
    /* What a close left lingering has time to go. */
    rank_barrier(rank);
    rank_sleep(rank, rank_is_simulated(rank) ? SECOND : 20 * MILLISECOND);
    rank_barrier(rank);
    struct mallinfo2 heap = mallinfo2();
    gauges[DESCRIPTORS] = count_descriptors();
    gauges[HEAP_BYTES] = (int64_t)(heap.uordblks + heap.hblkhd);
    gauges[FABRIC_OBJECTS] = (int64_t)counter(rank, "live_objects");
    gauges[FABRIC_ADDRESSES] = (int64_t)counter(rank, "live_addresses");
    rank_barrier(rank);
}

static void cycle(struct driver *driver, uint64_t number, int refusals)
{
    if (refusals)
        driver_inject(driver, "eagain:rank=%d:call=send:count=%d", driver->index, refusals);
    struct driven_link *link = link_open(driver, 0, 1);
    flow_run(flow_uniform(link, 1, number % 4 ? SMALL : 70 * KIB));
    link_destroy(link);
    rank_stop_faults(driver->rank);
    rank_barrier(driver->rank);
}

static void cycle_plainly(struct driven_link *standing, uint64_t number)
{
    cycle(standing->driver, number, 0);
}

static void cycle_refused_once(struct driven_link *standing, uint64_t number)
{
    cycle(standing->driver, number, 1);
}

static void cycle_refused_often(struct driven_link *standing, uint64_t number)
{
    cycle(standing->driver, number, 1 + MORE_REFUSALS);
}

static void send_a_flow(struct driven_link *standing, uint64_t number)
{
    flow_run(generator_flow(standing, FLOW_MESSAGES, number));
    link_free_allocations(standing);
}

/* A pool that grows once is no leak, so this gives the least growth of the later periods. */
static void measure_growth(struct driven_link *standing, uint64_t period,
                           void (*step)(struct driven_link *standing, uint64_t number),
                           int64_t least[GAUGES])
{
    int64_t before[GAUGES] = {0}, after[GAUGES];
    for (int round = 0; round < PERIODS; round++) {
        for (uint64_t i = 0; i < period; i++)
            step(standing, i);
        read_gauges(standing->driver->rank, after);
        for (int i = 0; i < GAUGES; i++) {
            least[i] = round < 2 ? after[i] - before[i] : MIN(least[i], after[i] - before[i]);
            before[i] = after[i];
        }
    }
}

/* Some plugins tear everything down with their last comm, which would hide a leak. */
static struct driven_link *start_connected(struct rank *rank, const struct trial *trial)
{
    return link_open(driver_start(rank, trial, 0), 0, 1);
}

static void cycles(struct rank *rank, const struct trial *trial)
{
    static const char *const names[GAUGES] = {"descriptors", "bytes of heap", "fabric objects",
                                              "addresses"};
    struct driven_link *standing = start_connected(rank, trial);
    int64_t period = MAX((trial->long_run ? 10000 : trial->messages) / PERIODS, 8), growth[GAUGES];
    measure_growth(standing, period, cycle_plainly, growth);
    /* The simulator shares the heap, and remembers every object that was ever closed. */
    if (rank_is_simulated(rank))
        growth[HEAP_BYTES] = 0;
    for (int i = 0; i < GAUGES; i++)
        if (growth[i] > (i == HEAP_BYTES ? period * SMALLEST_LEAK : period / 5))
            rank_fail(rank, "connecting and closing leaves nothing behind",
                      "every %ld cycles add at least %ld %s", period, growth[i], names[i]);
    driver_finish(standing->driver);
}

/* Only the receiver aborts, so the sender has no cause of its own to start afresh. */
static void aborted_cycles(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = start_connected(rank, trial)->driver;
    uint64_t before = counter(rank, "live_addresses");
    for (uint64_t round = 0; round < ABORTS; round++) {
        struct driven_link *link = link_open(driver, 0, 1);
        flow_run(flow_uniform(link, 1, 70 * KIB));
        if (link->receive.local) {
            transfer_post(transfer_new(link_end(link), 70 * KIB, 70 * KIB));
            link_destroy(link);
        }
        rank_barrier(rank);
        if (driver->index == 0)
            link_destroy(link);
    }
    for (int second = 0; second < 6; second++)
        rank_sleep(rank, SECOND);
    uint64_t after = counter(rank, "live_addresses");
    if (after >= before + ABORTS / 2)
        rank_fail(rank, "the addresses of a peer that keeps aborting do not pile up",
                  "%d aborts left %lu", ABORTS, after - before);
    driver_finish(driver);
}

static void soak(struct rank *rank, const struct trial *trial)
{
    struct driven_link *standing = start_connected(rank, trial);
    int64_t period = MAX(trial->messages / FLOW_MESSAGES / PERIODS, 4), growth[GAUGES];
    measure_growth(standing, period, send_a_flow, growth);
    int64_t messages = period * FLOW_MESSAGES;
    if (growth[DESCRIPTORS] > 0 ||
        growth[HEAP_BYTES] > MIN(messages * SMALLEST_LEAK / 2, (int64_t)MIB))
        rank_fail(rank, "the same traffic again takes no more memory or descriptors",
                  "every %ld messages add at least %ld bytes of heap and %ld descriptors", messages,
                  growth[HEAP_BYTES], growth[DESCRIPTORS]);
    driver_finish(standing->driver);
}

static void refused_cycles(struct rank *rank, const struct trial *trial)
{
    int64_t period = 8, rarely[GAUGES], often[GAUGES];
    struct driven_link *standing = start_connected(rank, trial);
    measure_growth(standing, period, cycle_refused_once, rarely);
    measure_growth(standing, period, cycle_refused_often, often);
    int64_t each = (often[HEAP_BYTES] - rarely[HEAP_BYTES]) / period / MORE_REFUSALS;
    if (each >= SMALLEST_LEAK / 2)
        rank_fail(rank, "a refused connection request leaves nothing behind",
                  "each refusal adds about %ld bytes of heap", each);
    driver_finish(standing->driver);
}

static void posted_buffers(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    uint64_t held[4];
    for (size_t round = 0; round < COUNT_OF(held); round++) {
        struct flow *flow = flow_new(link, trial->messages);
        for (uint64_t i = 0; i < trial->messages; i++) {
            flow_add(flow, SMALL, SMALL);
            if (i % NCCL_STEPS == 0)
                flow_make_late(flow);
        }
        flow_run(flow);
        held[round] = counter(rank, "peak_posted_receives");
    }
    if (held[3] > held[2] && held[2] > held[1] && held[1] > held[0])
        rank_fail(rank, "the number of posted receive buffers settles",
                  "with every %lu early messages it rose: %lu, %lu, %lu, %lu", trial->messages,
                  held[0], held[1], held[2], held[3]);
    uint64_t pool = counter(rank, "largest_pool_bytes");
    if (pool > LARGEST_POOL)
        rank_fail(rank, "endpoints ask for queues that keep the provider's own buffers small",
                  "one queue takes %lu MiB", pool / MIB);
    driver_finish(driver);
}

/* Each rank stops on its own, after a number of calls that may end inside the handshake. */
static void abort_once(struct driver *driver, uint64_t round)
{
    struct random random = random_seeded(rank_seed(driver->rank), 2 * round + driver->index);
    uint64_t calls = random_below(&random, 4 << random_below(&random, 8));
    struct driven_link *link = link_new(driver, round % 2, 1 - round % 2);
    link_listen(link);
    struct flow *flow = generator_flow(link, 24, round);
    /* A message may be left unfinished, but one that finishes is right. */
    flow->hinted = false;
    /* A live plugin may sleep ever longer between tries at a listener that has gone. */
    uint64_t deadline = rank_is_simulated(driver->rank)
                            ? UINT64_MAX
                            : rank_now_ns(driver->rank) + 250 * MILLISECOND;
    for (; calls > 0 && !link_failed(link) && rank_now_ns(driver->rank) < deadline; calls--)
        if (!end_poll(link_end(link)) || link_failed(link) || !flow_step(flow))
            driver_idle_before(driver, 0);
    link_destroy(link);
}

static void abort_anywhere(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, FREE_LENT | FREE_HANDLES);
    struct driven_link *bystander = link_open(driver, 0, 1);
    for (uint64_t round = trial->first_round; round < trial->messages; round++) {
        trial_round(rank, round);
        driver->tolerant = true;
        abort_once(driver, round);
        driver->tolerant = false;
        link_exercise(bystander);
    }
    driver_finalize(driver);
    uint64_t left = counter(rank, "live_objects");
    if (driver->abi->contexts && left)
        rank_fail(rank, "finalize leaves no fabric object open", "%lu are", left);
    free(driver);
}

static void closes_everything(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    link_exercise(link_open(driver, 0, 1));
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"RES-1", RULE_PROMISE, "connection cycles leave nothing behind",
     "Descriptors, heap and fabric objects stay flat over many connections, also when the fabric "
     "refuses their messages at first."},
    {"RES-2", RULE_PROMISE, "posted receive buffers stay bounded",
     "Messages that arrive before their receive do not make the pool grow without end."},
    {"RES-3", RULE_PROMISE, "an abort at any moment is clean",
     "It touches no released buffer, harms no other connection, and leaves nothing open after "
     "`finalize`."},
    {"RES-4", RULE_PROMISE, "steady traffic leaves nothing behind",
     "Descriptors and heap stay flat while one connection carries the same traffic again."},
    {"RES-5", RULE_PROMISE, "no fabric object outlives the process",
     "Once every connection is closed, and `finalize` and the library's destructors have run, "
     "nothing of libfabric's is open. That holds at every version, and after a set-up that was "
     "given up."},
    {0},
};

static const struct check_case cases[] = {
    {"RES-1", "cycles", "Connects, sends and closes, 10,000 times with --long.", cycles,
     CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .messages = 200},
    {"RES-1", "live-cycles", "The same in real processes, where the heap is the plugin's own.",
     cycles, CASE_LIVE | CASE_ONCE | CASE_NO_FAULTS, .messages = 200},
    {"RES-1", "refused-cycles",
     "Compares the heap's growth with 1 and with 101 refusals a connection.", refused_cycles,
     .flags = CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS},
    {"RES-1", "aborted-cycles", "Counts a sender's addresses after its receiver's aborts.",
     aborted_cycles, .flags = CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS | CASE_LONG},
    {"RES-2", "posted-buffers", "Counts what the provider holds while early messages keep coming.",
     posted_buffers, CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .messages = 600},
    {"RES-3", "abort-anywhere", "Aborts after a random number of calls, and unmaps the buffers.",
     abort_anywhere, CASE_SEEDED | CASE_ONCE | CASE_SWEEP, .first_abi = 5, .messages = 60},
    {"RES-4", "soak", "Repeats random flows four times in real processes; --messages lengthens it.",
     soak, CASE_LIVE | CASE_ONCE | CASE_NO_FAULTS, .messages = 2000},
    {"RES-5", "closes-everything", "Connects, sends, closes and exits.", closes_everything,
     .flags = CASE_SIMULATED},
    {0},
};

CHECK_TOPIC(.order = 17, .title = "Resources", .rules = rules, .cases = cases);
