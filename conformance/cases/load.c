#include "conformance/audit.h"
#include "conformance/driver/crowd.h"

#include <sys/param.h>

#define LONG_PAUSE (150 * SECOND) /* longer than a closed tcp socket keeps trying */
#define EAGER ((size_t)60000)     /* on tcp */

#define DRAW(random, ...)                                                                          \
    ((const uint64_t[]){__VA_ARGS__}[random_below(                                                 \
        random, sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))])

enum {
    PAUSED_RECEIVER,
    PAUSED_SENDER,
    SLOW_CLOSE,
    BACKLOG,
    STARVED,
    MANY_CONNECTIONS,
    DEEP_BACKLOG,
};

static void run_shape(struct rank *rank, const struct trial *trial)
{
    static const struct crowd shapes[] = {
        [PAUSED_RECEIVER] = {16, 16, 4000, 8000, .one_way = true, .paused_rank = 1,
                             .pause_ns = 20 * SECOND},
        [PAUSED_SENDER] = {4, 4, 8, EAGER, .one_way = true, .paused_rank = 0,
                           .pause_ns = 20 * SECOND, .pause_after = 16},
        [SLOW_CLOSE] = {16, 8, 8000, EAGER, .one_way = true},
        [BACKLOG] = {16, 8, 4000, 2 * EAGER},
        [STARVED] = {4, 16, 8, 2 * EAGER},
        [MANY_CONNECTIONS] = {64, 8, 4000, 8000},
        [DEEP_BACKLOG] = {40, 8, 33000, 40000, .one_way = true, .receives_first = true},
    };
    audit_focus(trial->check->rule);
    crowd_run(driver_start(rank, trial, REUSE_SENT), &shapes[trial->check->variant]);
}

static void bounded_memory(struct rank *rank, const struct trial *trial)
{
    if (!trial->transport)
        rank_skip(rank, "the bound is Railyard's own");
    run_shape(rank, trial);
}

/* One seed in 8 has more than 8 connections, one in 64 more than 64, and one in 1,024 thousands. */
static size_t draw_connections(struct random *random)
{
    if (random_below(random, 8))
        return random_between(random, 1, 8);
    if (random_below(random, 8))
        return random_between(random, 9, 64);
    return random_below(random, 16) ? random_between(random, 65, 512)
                                    : random_between(random, 1000, 4200);
}

static void random_load(struct rank *rank, const struct trial *trial)
{
    struct random random = random_seeded(rank_seed(rank), 0);
    struct crowd crowd = {.connections = draw_connections(&random)};
    crowd.most = DRAW(&random, 200, 8000, 8000, EAGER, EAGER, 200 * KIB, MIB);
    crowd.least = random_below(&random, 2) ? 0 : crowd.most / 2;
    /* Enough for seconds of backlog on a slow link, and now and then to fill a socket's buffers. */
    uint64_t bytes = random_below(&random, 32) ? MIB : 16 * MIB;
    if (crowd.connections > 64)
        crowd.most = MIN(crowd.most, 16 * MIB / crowd.connections);
    crowd.least = MIN(crowd.least, crowd.most);
    crowd.messages = MIN(1 + bytes / crowd.most / crowd.connections, 1 + 256 / crowd.connections);
    crowd.messages =
        MIN(random_between(&random, crowd.messages / 2 + 1, crowd.messages + 1), trial->messages);
    crowd.one_way = !random_below(&random, 3);
    crowd.on_gpu = !random_below(&random, 4);
    crowd.abort_chance = random_below(&random, 6) ? 0 : 0.3;
    if (!random_below(&random, 4)) {
        crowd.paused_rank = (int)random_below(&random, rank_count(rank));
        crowd.pause_ns = random_below(&random, 16)
                             ? DRAW(&random, 1500, 3000, 7000, 12000, 35000) * MILLISECOND
                             : LONG_PAUSE;
        crowd.pause_after = random_below(&random, 1 << random_below(&random, 10));
    }
    crowd.receives_first = random_below(&random, 2);
    crowd_run(driver_start(rank, trial, REUSE_SENT | FREE_LENT | CLOSE_LISTENERS), &crowd);
}

static const struct rule rules[] = {
    {"LOAD-1", RULE_PROMISE, "done means delivered",
     "A send that was reported done arrives, however long its receiver pauses or the link takes, "
     "and although the sender has closed, finalised and exited. Nor does a sender get an error "
     "for what has arrived. Every run of Railyard's own transports is held to this rule and the "
     "next three."},
    {"LOAD-2", RULE_PROMISE, "nothing is blamed without a fault",
     "A slow link, a backlog, other traffic or a starved thread causes no warning. A warning "
     "about a rail names a NIC that a fault has struck."},
    {"LOAD-3", RULE_PROMISE, "the payload crosses once",
     "The wire carries at most 1.1 times the payload, and headers. Only a lost rail or an abort "
     "may send it again."},
    {"LOAD-4", RULE_PROMISE, "memory stays in bounds",
     "A rank holds at most 8 MiB for each device in use, 5 MiB for each peer, 16 KiB for each end "
     "of a connection, and one buffer for each message that comes before its receive."},
    {"LOAD-5", RULE_PROMISE, "any load is carried",
     "Slow is not dead: work finishes on any link, with any number of connections, through pauses "
     "longer than every time-out."},
    {0},
};

#define ONCE_SIMULATED (CASE_SIMULATED | CASE_ONCE)

static const struct check_case cases[] = {
    {"LOAD-1", "done-then-close",
     "Stops the receiver for 20 s, while the sender sends, closes and exits.", run_shape,
     ONCE_SIMULATED, .variant = PAUSED_RECEIVER},
    {"LOAD-1", "received-then-close",
     "Stops the sender for 20 s, while the receiver finishes, closes and exits.", run_shape,
     ONCE_SIMULATED, .variant = PAUSED_SENDER},
    {"LOAD-1", "close-on-slow-link", "Closes and exits with seconds of data on a slow link.",
     run_shape, ONCE_SIMULATED, .variant = SLOW_CLOSE, .faults = "slow-link:mbps=2"},
    {"LOAD-2", "backlog", "Queues seconds of data on slow links that others also use.", run_shape,
     ONCE_SIMULATED, .variant = BACKLOG, .faults = "slow-link:mbps=2,cross-traffic:by=1s"},
    {"LOAD-2", "starved-threads", "Takes the processor from each thread for up to 2 s at a time.",
     run_shape, ONCE_SIMULATED, .variant = STARVED, .faults = "starve:by=2s:after=60:for=30s"},
    {"LOAD-3", "slow-links", "Counts the bytes that 64 connections put on slow links.", run_shape,
     ONCE_SIMULATED, .variant = MANY_CONNECTIONS, .faults = "slow-link:mbps=2"},
    {"LOAD-4", "held-in-backlog", "Measures the memory held behind seconds of backlog.",
     bounded_memory, ONCE_SIMULATED, .variant = DEEP_BACKLOG, .faults = "slow-link:mbps=50"},
    {"LOAD-5", "random-load",
     "The seed picks up to 4,200 connections, their traffic, aborts, a pause of up to 150 s, slow "
     "links, other traffic and starved threads.",
     random_load, ONCE_SIMULATED | CASE_SEEDED | CASE_ANY_RANKS, .messages = 6000,
     .faults = "random-load", .includes = "LOAD-1 LOAD-2 LOAD-3 LOAD-4"},
    {0},
};

CHECK_TOPIC(.order = 20, .title = "Load", .rules = rules, .cases = cases);
