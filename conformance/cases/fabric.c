#include "conformance/driver/generator.h"

static void random_calls(struct rank *rank, const struct trial *trial)
{
    struct driver *driver =
        driver_start(rank, trial, ALL_HOSTILITY & ~(NULL_ARGUMENTS | FREE_LENT));
    generator_run(driver);
    driver_finish(driver);
}

static void each_fault(struct rank *rank, const struct trial *trial)
{
    static const char *const faults[] = {
        "eagain:percent=60",     "small-queue:depth=1",        "reorder:by=200us", "rendezvous",
        "delay:percent=20",      "slow-rail:rail=0:factor=20", "slow-cq",          "lazy",
        "stall:rank=1:after=20",
    };
    struct driver *driver = driver_start(rank, trial, 0);
    for (size_t i = trial->first_round; i < (trial->thorough ? COUNT_OF(faults) : 3); i++) {
        trial_round(rank, i);
        if (driver->index == 0)
            driver_inject(driver, "%s", faults[i]);
        struct driven_link *link = link_open(driver, 0, 1);
        flow_run(flow_mixed(link, 16));
        flow_run(flow_grouped(link, 3, MEDIUM));
        link_destroy(link);
        rank_stop_faults(rank);
        rank_barrier(rank);
    }
    driver_finish(driver);
}

static void refused_handshake(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    for (int passed = (int)trial->first_round; passed < 3; passed++) {
        trial_round(rank, passed);
        driver_inject(driver, "eagain:rank=%d:call=transmit:after=%d:count=%d", driver->index,
                      passed, trial->check->variant);
        link_exercise(link_open(driver, passed % 2, 1 - passed % 2));
        rank_stop_faults(rank);
        rank_barrier(rank);
    }
    driver_finish(driver);
}

static void unreadable_error(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    driver_inject(driver, "phantom-error:rank=%d:after=2:count=3", driver->index);
    flow_run(flow_mixed(link, 16));
    driver_finish(driver);
}

static void whole_life(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    for (int from = 0; from < 2; from++) {
        struct flow *flow = flow_mixed(link_open(driver, from, 1 - from), 16);
        if (from && driver_has_gpu(driver))
            flow_use_gpu(flow);
        flow_run(flow);
    }
    /* Error entries have rules of their own. Whether the errors surface is for ERR-1 to say. */
    driver->tolerant = true;
    struct flow *flow = flow_uniform(driver->links, 16, MEDIUM);
    flow->send_delay = driver_moment(driver) / 4;
    flow_start(flow);
    if (driver->index == 1)
        driver_inject(driver, "error:rank=1:count=6");
    flow->untested = true;
    flow_run_for(flow, driver_moment(driver) / 2);
    rank_sleep(rank, driver_moment(driver));
    flow->untested = false;
    flow_run_for(flow, driver_moment(driver));
    rank_stop_faults(rank);
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"SEQ-1", RULE_MUST, "any legal sequence of calls works",
     "Connections, groups, tags, sizes, memory and timing are drawn from the seed, and every "
     "liberty of the other rules is taken at once. The outcome has to match a model of the "
     "contract."},
    {"FAULT-1", RULE_MUST, "what a healthy fabric may do is survived",
     "A provider may reorder, delay, refuse with `-FI_EAGAIN`, have short queues, and announce an "
     "error entry that is not there to read. None of this loses work or becomes an error."},
    {"FAB-1", RULE_MUST, "libfabric, verbs and CUDA are used by the book",
     "The simulator's NICs and GPU report what their manuals forbid, such as a missing "
     "descriptor or a context reused while lent. A report in any MUST case counts here."},
    {0},
};

static const struct check_case cases[] = {
    {"SEQ-1", "random-calls", "Runs episodes of random connections and traffic among all ranks.",
     random_calls, CASE_SEEDED | CASE_ANY_RANKS | CASE_SWARM, .ranks = 3, .messages = 1600},
    {"FAULT-1", "each-fault", "Connects and transfers under each survivable fault in turn.",
     each_fault, .flags = CASE_SIMULATED | CASE_SWEEP},
    {"FAULT-1", "random-faults", "Runs random traffic under a mix of faults that the seed picks.",
     random_calls, CASE_SIMULATED | CASE_ANY_RANKS | CASE_ONCE | CASE_SWARM, .ranks = 3,
     .messages = 800, .faults = "random"},
    {"FAULT-1", "refused-handshake", "Refuses each early message of a connection many times over.",
     refused_handshake, CASE_SIMULATED | CASE_SWEEP, .variant = 30},
    {"FAULT-1", "long-refused-handshake", "The same, more often than a pool has requests.",
     refused_handshake, CASE_SIMULATED | CASE_SWEEP | CASE_ONCE, .variant = 300},
    {"FAULT-1", "unreadable-error", "Announces error entries that cannot be read.",
     unreadable_error, .flags = CASE_SIMULATED | CASE_ONCE},
    {"FAB-1", "whole-life", "Connects, moves host and GPU memory, meets errors, and closes.",
     whole_life, .flags = CASE_SIMULATED},
    {0},
};

CHECK_TOPIC(.order = 15, .title = "Random sequences and the fabric", .rules = rules,
            .cases = cases);
