/* NCCL's own port failover and recovery, which users turn on for a merged NIC. */
#include "conformance/driver/rounds.h"
#include "conformance/driver/traffic.h"
#include "harness/world.h"

#define FAILOVER "NCCL_IB_RESILIENCY_PORT_FAILOVER"
#define RECOVERY "NCCL_IB_RESILIENCY_PORT_RECOVERY"
/* A queue pair gives up after half a second, and not after 34. Adaptive routing has a case of its
 * own, so that a defect there does not end every round of a sweep. */
#define QUICKLY "NCCL_IB_TIMEOUT=14 NCCL_IB_ADAPTIVE_ROUTING=0"

enum {
    MOST_STEPS = 80 /* of a short flow, which has 60 or so */
};

struct merged {
    struct driver *driver;
    int device;
};

static struct driven_link *link_on(struct merged merged)
{
    struct driven_link *link = link_new(merged.driver, 0, 1);
    link->send.device = link->receive.device = merged.device;
    link_listen(link);
    return link;
}

static struct driven_link *open_on(struct merged merged)
{
    struct driven_link *link = link_on(merged);
    links_establish(&link, 1);
    return link;
}

static struct merged start_merged(struct rank *rank, const struct trial *trial, bool recovers)
{
    round_sets(rank, recovers ? FAILOVER "=1 " RECOVERY "=1" : FAILOVER "=1");
    struct merged merged = {driver_start(rank, trial, REUSE_SENT)};
    if (trial->rails < 2)
        rank_skip(rank, "there is only one rail");
    merged.device = driver_merge_first_two(merged.driver);
    link_destroy(open_on(merged));
    if (!world_variable_was_read(recovers ? RECOVERY : FAILOVER))
        rank_skip(rank, "it does not read %s", recovers ? RECOVERY : FAILOVER);
    return merged;
}

static struct flow *short_flow(struct driven_link *link)
{
    struct flow *flow = flow_new(link, 8);
    static const size_t sizes[] = {SMALL, MEDIUM, 0, LARGE};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        flow_add(flow, sizes[i], LARGE);
    if (link->driver->max_group > 1) {
        flow_offer(flow, 0, MEDIUM);
        flow_join(flow, 1, MEDIUM);
        flow_send(flow, 1, SMALL);
        flow_send(flow, 0, MEDIUM);
    }
    return flow;
}

static void lose_nothing(struct rank *rank, const struct trial *trial)
{
    struct merged merged = start_merged(rank, trial, false);
    flow_run(short_flow(open_on(merged)));
    driver_finish(merged.driver);
}

static void uneven(struct rank *rank, const struct trial *trial)
{
    struct merged merged = start_merged(rank, trial, false);
    for (uint64_t round = trial->first_round; round < 3; round++) {
        trial_round(rank, round);
        struct driven_link *link = link_new(merged.driver, 0, 1);
        link->send.device = round == 1 ? merged.device : 0;
        link->receive.device = round == 2 ? merged.device : 0;
        link_listen(link);
        links_establish(&link, 1);
        flow_run(flow_uniform(link, 4, SMALL));
        link_destroy(link);
    }
    driver_finish(merged.driver);
}

/* A round is a step, a rail and a kind. The sweep ends at a step that the flow never reaches. No
 * packet outlives the retries, since InfiniBand bounds its life. */
static void lose_port(struct rank *rank, const struct trial *trial)
{
    static const char *const kinds[] = {"rail-down:rank=0", "rail-down:rank=1", "rail-silent",
                                        "rail-late:for=200ms"};
    round_sets(rank, QUICKLY);
    struct merged merged = start_merged(rank, trial, trial->check->variant);
    struct driver *driver = merged.driver;
    uint64_t stride = trial->long_run ? 1 : trial->thorough ? 5 : 23;
    bool reached = trial->first_round < MOST_STEPS * 2 * COUNT_OF(kinds);
    for (uint64_t round = trial->first_round; reached; round += stride) {
        trial_round(rank, round);
        struct driven_link *link = open_on(merged);
        uint64_t step = round / (2 * COUNT_OF(kinds)),
                 first = driver_counter(driver, "fabric_steps");
        if (driver->index == 0)
            driver_inject(driver, "%s:rail=%lu:after=%lu", kinds[round / 2 % COUNT_OF(kinds)],
                          round % 2, step);
        flow_run(short_flow(link));
        reached = driver_any(driver, driver_counter(driver, "fabric_steps") > first + step);
        /* What a rail held back lands now, among the next messages. */
        rank_stop_faults(rank);
        flow_run(short_flow(link));
        link_destroy(link);
        rank_barrier(rank);
    }
    driver_finish(driver);
}

/* Lets one flow go in each fifth of a second, until the rail carries data. */
static void await_use(struct driven_link *link, int rail)
{
    struct driver *driver = link->driver;
    uint64_t deadline = driver_deadline(driver, 60 * SECOND);
    for (bool used = false; !used;) {
        if (rank_now_ns(driver->rank) > deadline)
            rank_fail(driver->rank, "a port that has returned carries data within 60 s",
                      "it has not");
        rank_sleep(driver->rank, SECOND / 5);
        uint64_t before = driver_rail_bytes(driver, rail);
        flow_run(flow_uniform(link, 4, MEDIUM));
        used = driver_any(driver, driver_rail_bytes(driver, rail) >= before + MEDIUM);
    }
}

static void lose_each_port(struct rank *rank, const struct trial *trial)
{
    round_sets(rank, QUICKLY);
    struct merged merged = start_merged(rank, trial, true);
    struct driver *driver = merged.driver;
    struct driven_link *link = open_on(merged);
    struct random random = random_seeded(rank_seed(rank), 0);
    for (int turn = 0, rail = (int)random_below(&random, 2); turn < 3; turn++, rail = 1 - rail) {
        uint64_t victim = random_below(&random, 2), step = random_below(&random, 40);
        if (driver->index == 0)
            driver_inject(driver, "rail-down:rank=%lu:rail=%d:after=%lu", victim, rail, step);
        flow_run(flow_mixed(link, 24));
        rank_stop_faults(rank);
        await_use(link, rail);
    }
    driver_finish(driver);
}

static void stop_part_way(struct rank *rank, const struct trial *trial)
{
    round_sets(rank, QUICKLY);
    struct merged merged = start_merged(rank, trial, trial->check->variant);
    struct driver *driver = merged.driver;
    struct driven_link *standing = open_on(merged);
    driver->tolerant = true;
    for (uint64_t round = trial->first_round; round < trial->messages; round++) {
        trial_round(rank, round);
        if (driver->index == (int)(round % 2))
            driver_inject(driver, "fail:rank=%d:after=%lu", driver->index, round / 2);
        struct driven_link *link = link_on(merged);
        links_establish_or_abort(&link, 1);
        rank_stop_faults(rank);
        link_destroy(link);
        rank_barrier(rank);
    }
    driver->tolerant = false;
    link_exercise(standing);
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"PORT-1", RULE_MUST, "with failover on, a merged NIC outlives one port",
     "For a transport that reads `" FAILOVER "`. Whenever one of two ports fails, falls silent or "
     "delivers late, no byte is lost, repeated or written late."},
    {"PORT-2", RULE_MUST, "with recovery on, a port that returns is used again",
     "For a transport that reads `" RECOVERY "`. The other port may then fail."},
    {0},
};

#define SWEEP (CASE_SIMULATED | CASE_ONCE | CASE_SWEEP)

static const struct check_case cases[] = {
    {"PORT-1", "lose-nothing", "Transfers with failover on, and no fault.", lose_nothing,
     CASE_SIMULATED | CASE_ONCE, .first_abi = 9, .includes = ANY_DAMAGE},
    {"PORT-1", "failover-uneven", "The same with a single NIC at one end, or at both.", uneven,
     SWEEP, .first_abi = 9, .includes = "CONN-1 CLOSE-3 " ANY_DAMAGE},
    {"PORT-1", "lose-port", "Loses each port in each way, at every step with --long.", lose_port,
     SWEEP, .first_abi = 9, .variant = false, .includes = ANY_DAMAGE},
    {"PORT-1", "failover-setup-errors", "Fails each call of a connection's set-up in turn.",
     stop_part_way, SWEEP, .first_abi = 9, .variant = false, .messages = 120,
     .includes = "CLOSE-3"},
    {"PORT-2", "lose-port-and-recover", "The sweep of lose-port, with recovery on.", lose_port,
     SWEEP, .first_abi = 9, .variant = true, .includes = ANY_DAMAGE},
    {"PORT-2", "lose-each-port", "Loses a port, waits until it is used again, and loses the other.",
     lose_each_port, CASE_SIMULATED | CASE_ONCE | CASE_SEEDED, .first_abi = 9,
     .includes = ANY_DAMAGE},
    {0},
};

CHECK_TOPIC(.order = 31, .title = "Port failover", .interfaces = 1 << SIM_VERBS, .rules = rules,
            .cases = cases);
