#include "conformance/driver/traffic.h"

#include <string.h>

enum {
    ONE_ERROR,
    BURST_OF_ERRORS,
    LATE_ERRORS,
    LASTING_ERROR,
    NEXT_OPERATION_FAILS,
    LATER_REQUEST_FAILS,
};

static void inject_errors(struct driver *driver, int variant)
{
    static const char *const faults[] = {
        [BURST_OF_ERRORS] = "error:rank=0:count=6",
        [LATE_ERRORS] = "late-error,slow-cq,error:rank=0:count=4",
        [LASTING_ERROR] = "error:rank=0:count=all",
        [NEXT_OPERATION_FAILS] = "lose:rank=0,error:rank=0:after=1:count=all",
        [LATER_REQUEST_FAILS] = "error:rank=0:after=5",
    };
    struct random random = random_seeded(rank_seed(driver->rank), variant);
    int victim = random_chance(&random, 0.3);
    if (variant == ONE_ERROR)
        driver_inject(driver, "error:rank=%d:after=%lu", victim, random_below(&random, 12));
    else
        driver_inject(driver, "%s", faults[variant]);
}

/* Either every byte arrives or some call says that it will not. A hang is neither. */
static void transfer_errors(struct rank *rank, const struct trial *trial)
{
    int variant = trial->check->variant;
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    flow_run(flow_uniform(link, 2, MEDIUM));
    driver->tolerant = true;
    /* A send may be done before its failure is known, so the sender has more to do than a plugin
     * would buffer. */
    struct flow *flow = flow_new(link, 24);
    for (size_t i = 0; i < 24; i++)
        flow_add(flow, i >= 22 ? MIB : variant == ONE_ERROR && i % 2 ? SMALL : MEDIUM, MIB);
    flow->send_delay = driver_moment(driver) / 4;
    flow_start(flow);
    if (variant == LATER_REQUEST_FAILS) {
        /* A plugin may start its sends in any order, so the one that is to be lost goes alone. */
        if (driver->index == 0)
            driver_inject(driver, "lose:rank=0");
        flow->send_limit = 1;
        flow_run_for(flow, driver_moment(driver) / 2);
        flow->send_limit = SIZE_MAX;
    }
    if (driver->index == 0)
        inject_errors(driver, variant);
    if (variant == BURST_OF_ERRORS) {
        /* The errors pile up, so that one poll meets them all. */
        flow->untested = true;
        flow_run_for(flow, driver_moment(driver) / 2);
        rank_sleep(rank, driver_moment(driver));
        flow->untested = false;
    }
    flows_drain_or_abort(&flow, 1);
    driver_finish(driver);
}

static void setup_errors(struct rank *rank, const struct trial *trial)
{
    strike_each_step(rank, trial, "fail", 1);
}

enum {
    CALLER_REFUSED,
    CALLER_FAILS,
    CALLER_GETS_AN_ERROR,
    CALLER_GETS_NO_MEMORY,
};

/* One run strikes one caller, since a plugin's start can be tried only once. */
static void each_caller(struct rank *rank, const struct trial *trial)
{
    static const char *const faults[] = {
        [CALLER_REFUSED] = "eagain:count=3",
        [CALLER_FAILS] = "fail:call=setup+transfer+cuda+option+cq_read",
        [CALLER_GETS_AN_ERROR] = "error:call=transfer",
        [CALLER_GETS_NO_MEMORY] = "fail:call=memory+file",
    };
    struct trial struck = *trial;
    struck.may_fail = trial->check->variant != CALLER_REFUSED;
    struct driver *driver = driver_load(rank, &struck, 0);
    if (driver->index == 0)
        driver_inject(driver, "%s:caller=%lu", faults[trial->check->variant],
                      trial->first_round + 1);
    rank_barrier(rank);
    driver_init(driver);
    driver->tolerant = struck.may_fail;
    if (link_carry_everything(link_new(driver, 0, 1)))
        link_carry_everything(link_new(driver, 1, 0));
    driver_finish(driver);
}

static void garbled_message(struct rank *rank, const struct trial *trial)
{
    struct trial struck = *trial;
    struck.may_fail = true;
    struct driver *driver = driver_start(rank, &struck, 0);
    struct random random = random_seeded(rank_seed(rank), 0);
    uint64_t after = random_below(&random, 1 << random_below(&random, 6));
    if (driver->index == 0)
        driver_inject(driver, "garble:call=send+write:after=%lu:byte=%lu", after,
                      random_below(&random, 16 << random_below(&random, 5)));
    driver->tolerant = true;
    link_carry_everything(link_new(driver, 0, 1));
    driver_finish(driver);
}

enum {
    EACH_CALLER = CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS | CASE_SWEEP | CASE_CALLERS
};

enum {
    REFUSED_FROM_THE_START,
    REFUSED_LATER,
    COMPLETED_IN_ERROR,
};

/* Says whether anything has failed. */
static bool try_to_receive(struct driven_link *link, const char *fault, bool is_connected)
{
    struct driver *driver = link->driver;
    if (driver->index == 1)
        driver_inject(driver, "%s:rank=1:call=recv:count=all", fault);
    if (!is_connected) {
        link_listen(link);
        if (links_establish_or_abort(&link, 1))
            return true;
    }
    /* One at a time, and more of them than a plugin keeps receives posted for. */
    struct flow *flow = flow_uniform(link, 3000, SMALL);
    flow->send_window = flow->receive_window = 1;
    return flows_drain_or_abort(&flow, 1);
}

static void receives_keep_failing(struct rank *rank, const struct trial *trial)
{
    int variant = trial->check->variant;
    struct driver *driver = driver_start(rank, trial, 0);
    bool connects_first = variant != REFUSED_FROM_THE_START;
    struct driven_link *link = connects_first ? link_open(driver, 0, 1) : link_new(driver, 0, 1);
    driver->tolerant = true;
    uint64_t start = rank_now_ns(rank);
    if (!try_to_receive(link, variant == COMPLETED_IN_ERROR ? "error" : "fail", connects_first))
        rank_skip(rank, "it needed no receive that failed");
    uint64_t taken = rank_now_ns(rank) - start;
    const char *warning = plugin_last_warning(driver->plugin);
    bool names_cause = strcasestr(warning, "recv") || strcasestr(warning, "receive");
    if (driver->index == 1 && (!names_cause || taken > 10 * SECOND))
        rank_fail(rank, "within 10 s an error comes, and a warning says that receives fail",
                  "after %s the last warning is '%s'", duration_text((double)taken).text, warning);
    driver_finish(driver);
}

static void pressure_is_no_error(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct flow *flow =
        flow_mixed(link_open_then_inject(driver, "eagain:call=transmit:percent=70"), 32);
    flow->receive_delay = driver_moment(driver);
    flow_run(flow);
    driver_finish(driver);
}

/* Rank 1 dies. Rank 0 keeps sending or receiving for so long, or until an error. */
static struct end *outlive_peer(struct driver *driver, bool sends, uint64_t ns)
{
    struct driven_link *link = link_open(driver, !sends, sends);
    link_exercise(link);
    if (driver->index == 1)
        rank_die(driver->rank);
    driver->tolerant = true;
    rank_barrier(driver->rank);
    flow_run_for(flow_uniform(link, 64, LARGE), ns);
    return link_end(link);
}

static uint64_t time_to_notice(const struct driver *driver)
{
    return rank_is_simulated(driver->rank) || driver->trial->thorough ? 5 * SECOND : SECOND / 20;
}

static void error_codes(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct end *end = outlive_peer(driver, true, time_to_notice(driver));
    if (!end->error)
        rank_skip(rank, "no error came of a killed peer in %s",
                  duration_text((double)time_to_notice(driver)).text);
    if (end->error != ncclSystemError && end->error != ncclRemoteError)
        rank_fail(rank, "a network failure is ncclSystemError or ncclRemoteError", "%s returned %s",
                  end->failed_call, plugin_result_name(end->error));
    if (!driver_warnings(driver))
        rank_fail(rank, "an error comes with a warning", "%s returned %s and logged none",
                  end->failed_call, plugin_result_name(end->error));
    driver_finish(driver);
}

static void peer_death(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct end *end = outlive_peer(driver, trial->check->variant, time_to_notice(driver));
    const char *who = end->sends ? "a sender" : "a waiting receiver";
    if (end->error)
        rank_note(rank, "%s gets %s", who, plugin_result_name(end->error));
    else
        rank_note(rank, "%s is not told within %s", who,
                  duration_text((double)time_to_notice(driver)).text);
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"ERR-1", RULE_MUST, "an error is final, and is returned",
     "NCCL never retries after an error, so none may stand for \"later\". A failure that the "
     "plugin "
     "cannot repair comes back from a call that NCCL is making, and teardown still works."},
    {"ERR-2", RULE_SHOULD, "errors have the right code and a warning",
     "A network failure is `ncclSystemError`, or `ncclRemoteError` for a lost peer. The plugin "
     "logs why, and does not exit."},
    {"ERR-3", RULE_UNSPECIFIED, "noticing a dead peer", "Many plugins wait for ever."},
    {"ERR-4", RULE_PROMISE, "receives that keep failing are reported",
     "They are not retried in silence until the peer is blamed: the rank where they fail says so."},
    {"ERR-5", RULE_PROMISE, "a damaged message crashes nothing",
     "With a byte of a message changed, or a registration that has no key, work may fail, wait or "
     "give wrong bytes. The process goes on."},
    {0},
};

static const struct check_case cases[] = {
    {"ERR-1", "pressure-is-no-error", "Sends into full queues and a late receiver.",
     pressure_is_no_error, .flags = 0},
    {"ERR-1", "one-error", "Fails one operation, chosen by the seed.", transfer_errors,
     CASE_SIMULATED | CASE_SEEDED, .variant = ONE_ERROR},
    {"ERR-1", "burst-of-errors", "Queues six error entries for one poll.", transfer_errors,
     CASE_SIMULATED | CASE_ONCE, .variant = BURST_OF_ERRORS},
    {"ERR-1", "late-errors", "Announces each of four error entries before it can be read.",
     transfer_errors, CASE_SIMULATED | CASE_ONCE, .variant = LATE_ERRORS},
    {"ERR-1", "next-operation-fails",
     "Never completes the oldest operation, and fails all after it.", transfer_errors,
     CASE_SIMULATED | CASE_ONCE, .variant = NEXT_OPERATION_FAILS},
    {"ERR-1", "lasting-error", "Fails every operation of the sender.", transfer_errors,
     CASE_SIMULATED, .variant = LASTING_ERROR},
    {"ERR-1", "later-request-fails",
     "The same, but the one error is a later request's, which NCCL is not testing.",
     transfer_errors, CASE_SIMULATED | CASE_ONCE, .variant = LATER_REQUEST_FAILS},
    {"ERR-1", "setup-errors",
     "Fails each libfabric call of a connection's set-up in turn, at each end.", setup_errors,
     CASE_SIMULATED | CASE_ONCE | CASE_SWEEP, .first_abi = 5, .messages = 80,
     .includes = "CLOSE-3"},
    {"ERR-1", "fail-each-caller",
     "Fails a call of libfabric or CUDA from each place that makes one, from `init` to `close`.",
     each_caller, EACH_CALLER, .first_abi = 5, .variant = CALLER_FAILS, .includes = "CLOSE-3"},
    {"ERR-1", "error-for-each-caller", "Completes with an error what each place has posted.",
     each_caller, EACH_CALLER, .first_abi = 5, .variant = CALLER_GETS_AN_ERROR,
     .includes = "CLOSE-3"},
    {"ERR-1", "starve-each-caller",
     "Fails an allocation, or the opening of a file, from each place that makes one.", each_caller,
     EACH_CALLER | CASE_LONG, .first_abi = 5, .variant = CALLER_GETS_NO_MEMORY,
     .includes = "CLOSE-3"},
    {"FAULT-1", "refuse-each-caller", "Refuses three posts from each place that makes one.",
     each_caller, EACH_CALLER, .first_abi = 5, .variant = CALLER_REFUSED},
    {"ERR-2", "error-codes", "Kills the receiver, and reads the sender's error and log.",
     error_codes, .flags = 0},
    {"ERR-3", "sender-outlives", "Kills the receiver.", peer_death, CASE_ONCE, .variant = true},
    {"ERR-3", "receiver-outlives", "Kills the sender.", peer_death, .variant = false},
    {"ERR-4", "receives-refused", "Fails every fi_recv of one rank from the start.",
     receives_keep_failing, CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .first_abi = 5,
     .variant = REFUSED_FROM_THE_START},
    {"ERR-4", "receives-refused-later", "The same once it is connected.", receives_keep_failing,
     CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .variant = REFUSED_LATER},
    {"ERR-4", "receives-end-in-error", "Completes each of its later receives with an error.",
     receives_keep_failing, CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS,
     .variant = COMPLETED_IN_ERROR},
    {"ERR-5", "garbled-message", "Inverts one byte of one message, both chosen by the seed.",
     garbled_message, CASE_SIMULATED | CASE_ONCE | CASE_GARBLES, .first_abi = 5},
    {0},
};

CHECK_TOPIC(.order = 13, .title = "Errors", .rules = rules, .cases = cases);
