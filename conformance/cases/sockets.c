#include "conformance/driver/generator.h"
#include "conformance/driver/rounds.h"
#include "harness/world.h"

/* Connects and transfers under each fault. */
static void survive(struct rank *rank, const struct trial *trial, const char *const *faults)
{
    struct driver *driver = driver_start(rank, trial, 0);
    for (size_t i = 0; faults[i]; i++) {
        if (i < trial->first_round)
            continue;
        trial_round(rank, i);
        if (driver->index == 0)
            driver_inject(driver, "%s", faults[i]);
        rank_barrier(rank);
        struct driven_link *link = link_open(driver, 0, 1);
        flow_run(flow_mixed(link, 16));
        link_destroy(link);
        rank_barrier(rank);
        rank_stop_faults(rank);
        rank_barrier(rank);
    }
    driver_finish(driver);
}

static void pieces(struct rank *rank, const struct trial *trial)
{
    survive(
        rank, trial,
        (const char *[]){"short:percent=100", "interrupt:percent=60", "short,small-queue", NULL});
}

static void stranger(struct rank *rank, const struct trial *trial)
{
    survive(rank, trial,
            (const char *[]){phrase("stranger:manner=%d", trial->check->variant).text, NULL});
}

static void refusals(struct rank *rank, const struct trial *trial)
{
    survive(rank, trial, (const char *[]){"refuse", "refuse:count=3", NULL});
}

static void resets(struct rank *rank, const struct trial *trial)
{
    strike_each_step(rank, trial, "reset", 4);
}

static void random_settings(struct rank *rank, const struct trial *trial)
{
    /* From NCCL's manual. */
    static const char *const settings[] = {"NCCL_SOCKET_NTHREADS=1 NCCL_NSOCKS_PERTHREAD=1",
                                           "NCCL_SOCKET_NTHREADS=2 NCCL_NSOCKS_PERTHREAD=3",
                                           "NCCL_SOCKET_NTHREADS=4 NCCL_NSOCKS_PERTHREAD=1"};
    round_sets_some(rank, settings, COUNT_OF(settings));
    struct driver *driver = driver_start(rank, trial, 0);
    link_exercise(link_open(driver, 0, 1));
    if (!world_variable_was_read("NCCL_SOCKET_NTHREADS"))
        rank_skip(rank, "it does not read NCCL_SOCKET_NTHREADS");
    generator_run(driver);
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"SOCK-1", RULE_MUST, "a stream may come in any pieces",
     "A `send` or `recv` may move fewer bytes than asked, and a signal of the host's may interrupt "
     "any call that waits."},
    {"SOCK-2", RULE_MUST, "a reset connection becomes an error",
     "Whenever it comes, the work is done or a call fails. Nothing crashes, and no `SIGPIPE` "
     "reaches the host."},
    {"SOCK-3", RULE_MUST, "NCCL's socket settings keep every rule",
     "Users ask for helper threads and several sockets a connection."},
    {"SOCK-4", RULE_SHOULD, "a stranger does not break a listener",
     "Port scanners and health checks connect, may send a few bytes, and may stay. The real peer "
     "is "
     "still accepted."},
    {"SOCK-5", RULE_SHOULD, "a refused connection is tried again",
     "In a large job a `connect` sometimes gives `ECONNREFUSED`, `ETIMEDOUT` or `EHOSTUNREACH`."},
    {0},
};

#define SWEEP (CASE_SIMULATED | CASE_ONCE | CASE_SWEEP)
#define ONCE (CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS)

static const struct check_case cases[] = {
    {"SOCK-1", "pieces", "Connects and transfers with short transfers and interrupted waits.",
     pieces, SWEEP, .includes = "CONN-1 " ANY_DAMAGE},
    {"SOCK-2", "resets", "Resets the connection at each send in turn, at each end.", resets, SWEEP,
     .first_abi = 5, .messages = 24, .includes = "CLOSE-3"},
    {"SOCK-3", "random-socket-settings", "Runs random traffic under settings that the seed picks.",
     random_settings, CASE_SIMULATED | CASE_ONCE | CASE_SEEDED | CASE_SWARM, .messages = 800,
     .includes = ANY_DAMAGE},
    {"SOCK-4", "stranger-closes", "Before the peer, a stranger connects and closes.", stranger,
     ONCE, .variant = 0, .includes = "CONN-1"},
    {"SOCK-4", "stranger-asks", "It asks for a web page first.", stranger, ONCE, .variant = 1,
     .includes = "CONN-1"},
    {"SOCK-4", "stranger-resets", "It resets the connection.", stranger, ONCE, .variant = 2,
     .includes = "CONN-1"},
    {"SOCK-4", "stranger-stays", "It stays, and says nothing.", stranger, ONCE, .variant = 3,
     .includes = "CONN-1"},
    {"SOCK-5", "refusals", "Refuses the first connects.", refusals, SWEEP | CASE_NO_FAULTS,
     .includes = "CONN-1"},
    {0},
};

CHECK_TOPIC(.order = 32, .title = "Sockets", .interfaces = 1 << SIM_VERBS | 1 << SIM_SOCKETS,
            .rules = rules, .cases = cases);
