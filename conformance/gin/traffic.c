/* Puts, gets and signals through a GIN table. */
#include "common/random.h"
#include "conformance/gin/script.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define STAGE (4 * MIB)
#define DISORDER "reorder:by=200us:percent=30"

/* Around where plugins change from copying to RDMA, and to striping. */
static const size_t sizes[] = {1, 8, 4 * KIB, 9 * KIB + 1, 70 * KIB, 600 * KIB};

static void add_sizes(struct gin_stage *stage, struct gin_step step)
{
    for (size_t i = COUNT_OF(sizes); i-- > 0;) {
        step.size = sizes[i];
        gin_add_ring(stage, step);
    }
}

static struct gin_stage *begin(struct rank *rank, const struct trial *trial)
{
    return gin_begin(gin_start(rank, trial, trial->check->variant), STAGE, NULL);
}

static void signalled_puts(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = begin(rank, trial);
    for (int round = 0; round < 2; round++) {
        add_sizes(stage, (struct gin_step){.signal = GIN_OWN_WORD, .weak = round});
        gin_play(stage);
    }
    gin_end(stage);
}

static void plain_puts(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = begin(rank, trial);
    add_sizes(stage, (struct gin_step){0});
    gin_end(stage);
}

static void one_way(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = begin(rank, trial);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        gin_add(stage, (struct gin_step){0, 1, sizes[i], GIN_OWN_WORD});
    gin_end(stage);
}

static void full_queues(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = begin(rank, trial);
    const struct gin_team *team = stage->team;
    int group = team->rig->properties.maxRecvs;
    if (group < 1 || group & (group - 1))
        rank_fail(rank, "maxRecvs is a power of two", "it is %d", group);
    for (int i = 0; i < gin_queue_depth(team->rig); i++)
        for (int queue = 0; queue < team->context_count * (team->ranks - 1); queue++)
            gin_add(stage,
                    (struct gin_step){0, 1 + queue % (team->ranks - 1), i % 64 ? 24 : 80 * KIB,
                                      i % 2 ? GIN_COMMON_WORD : GIN_SILENT,
                                      .context = queue / (team->ranks - 1)});
    gin_end(stage);
}

static void to_every_rank(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = begin(rank, trial);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (int peer = 0; peer < 3; peer++)
            gin_add(stage, (struct gin_step){1, peer, sizes[i], i % 2 ? GIN_OWN_WORD : GIN_SILENT});
    gin_end(stage);
}

static void largest_put(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = gin_begin(gin_start(rank, trial, 0), GIB + KIB, NULL);
    gin_add(stage, (struct gin_step){0, 1, GIB, GIN_OWN_WORD});
    gin_end(stage);
}

static void bare_signals(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = begin(rank, trial);
    gin_add_ring(stage, (struct gin_step){.signal = GIN_OWN_WORD});
    gin_add_ring(stage, (struct gin_step){.signal = GIN_OWN_WORD, .add = 7});
    gin_add(stage, (struct gin_step){0, 0, .signal = GIN_OWN_WORD});
    gin_end(stage);
}

static void one_word(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = begin(rank, trial);
    static const uint64_t adds[] = {0, 5, UINT32_MAX, UINT64_C(3) << 40};
    for (uint64_t i = 0; i < trial->messages; i++)
        gin_add(stage, (struct gin_step){(int)(i % stage->team->ranks), 0, i % 5 ? 8 : 20 * KIB,
                                         GIN_COMMON_WORD, adds[i % COUNT_OF(adds)], (int)(i / 7)});
    gin_end(stage);
}

static void signals_after_puts(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = begin(rank, trial);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        gin_add_ring(stage, (struct gin_step){.size = sizes[i],
                                              i % 2 ? GIN_OWN_WORD : GIN_SILENT,
                                              .context = (int)i / 2,
                                              .weak = true});
        gin_add_ring(stage, (struct gin_step){.size = 100 * KIB, .context = (int)i / 2});
        gin_add_ring(stage, (struct gin_step){.size = 8, GIN_OWN_WORD, .context = (int)i / 2});
    }
    gin_end(stage);
}

static void flags_after_puts(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, GIN_SEE_PUT_ORDER);
    struct gin_stage *stage = gin_begin(
        rig, STAGE, &(struct gin_memory){rig->gpu, rig->gpu, rig->gpu, NCCL_NET_MR_FLAG_FORCE_SO});
    for (size_t i = 2; i < COUNT_OF(sizes); i++) {
        gin_add_ring(stage, (struct gin_step){.size = sizes[i]});
        gin_add_ring(stage, (struct gin_step){.size = GIN_FLAG_BYTES});
    }
    gin_end(stage);
}

static void tests_alone(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = begin(rank, trial);
    gin_add(stage, (struct gin_step){0, 0, 8});
    for (size_t i = 0; trial->abi <= 13 && i < COUNT_OF(sizes); i++)
        gin_add(stage, (struct gin_step){0, 1, sizes[i]});
    gin_end(stage);
}

static void gets(struct rank *rank, const struct trial *trial)
{
    struct gin_stage *stage = begin(rank, trial);
    struct gin_rig *rig = stage->team->rig;
    if (!gin_can_get(rig))
        rank_skip(rank, "the table has no iget, or no iflush");
    for (int round = 0; round < 2; round++, rig->liberties |= GIN_BARE_FLUSH) {
        add_sizes(stage, (struct gin_step){.gets = true, .context = round});
        gin_add(stage, (struct gin_step){0, 0, 100, .gets = true});
        gin_play(stage);
    }
    gin_end(stage);
}

static void flush_by_put(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, GIN_FLUSH_BY_PUT);
    struct gin_stage *stage =
        gin_begin(rig, STAGE, &(struct gin_memory){rig->gpu, rig->gpu, RANK_HOST});
    add_sizes(stage, (struct gin_step){.signal = GIN_OWN_WORD});
    gin_end(stage);
}

static struct gin_step random_step(struct random *random, const struct gin_team *team,
                                   const struct gin_step *previous)
{
    struct gin_step step = {(int)random_below(random, team->ranks),
                            (int)random_below(random, team->ranks),
                            .context = (int)random_below(random, 3)};
    if (random_chance(random, 0.5))
        step = (struct gin_step){previous->origin, previous->peer, .context = previous->context};
    size_t most = (size_t)2 << random_below(random, random_chance(random, 0.2) ? 19 : 14);
    step.size = random_between(random, most / 2, most);
    step.aggregates = random_chance(random, 0.3);
    if (random_chance(random, 0.15) && gin_can_get(team->rig)) {
        step.gets = true;
        return step;
    }
    step.signal = random_below(random, 3);
    step.add = random_chance(random, 0.5) ? 0 : random_below(random, UINT64_C(1) << 44);
    step.weak = random_chance(random, 0.3);
    if (step.signal && random_chance(random, 0.2))
        step.size = 0;
    return step;
}

static void random_accesses(struct rank *rank, const struct trial *trial)
{
    struct random random = random_seeded(rank_seed(rank), 0);
    unsigned optional = GIN_RESET_SIGNALS | GIN_TEST_BACKWARDS | GIN_FILL_QUEUES;
    struct gin_rig *rig =
        gin_start(rank, trial, GIN_ALL_LIBERTIES & ~(random_next(&random) & optional));
    struct gin_memory memory = {random_chance(&random, 0.25) ? RANK_HOST : rig->gpu,
                                random_chance(&random, 0.25) ? RANK_HOST : rig->gpu, rig->gpu};
    struct gin_stage *stage = gin_stage_new(
        gin_team_open(rig, (int)random_below(&random, rig->devices), 1, 3), STAGE, &memory);
    struct gin_step step = {0};
    for (uint64_t i = 0; i < trial->messages; i++) {
        step = random_step(&random, stage->team, &step);
        if (!gin_add(stage, step) || random_chance(&random, 0.02))
            gin_play(stage);
    }
    gin_end(stage);
}

static void lose_a_rail(struct rank *rank, const struct trial *trial)
{
    if (trial->rails < 2 || !trial->transport || strcmp(trial->transport, "rdma") != 0)
        rank_skip(rank, "it needs Railyard's rdma transport, on several rails");
    struct random random = random_seeded(rank_seed(rank), 0);
    struct gin_stage *stage = begin(rank, trial);
    struct phrase fault = phrase("rail-down:rank=%lu:rail=%lu:after=%lu", random_below(&random, 2),
                                 random_below(&random, trial->rails), random_below(&random, 40));
    if (rank_index(rank) == 0)
        rank_inject(rank, fault.text);
    for (int round = 0; round < 2; round++) {
        add_sizes(stage, (struct gin_step){.signal = GIN_OWN_WORD});
        add_sizes(stage, (struct gin_step){.signal = GIN_COMMON_WORD, .add = 3});
        gin_play(stage);
    }
    gin_end(stage);
}

enum {
    RIVAL_SIGNALS = 40
};

struct rival {
    struct gin_team *team;
    struct gin_area *word;
    atomic_bool *over;
    atomic_int *sent;
};

static void add_to_word(void *argument)
{
    const struct rival *rival = argument;
    const struct gin_team *team = rival->team;
    for (int i = 0; team->rank == 1 && i < RIVAL_SIGNALS; i++) {
        gin_run(team, &(struct gin_operation){
                          team->contexts, .signal = rival->word->handles.for_gpu, .signal_value = 1,
                          .signal_operation = NCCL_NET_SIGNAL_OP_INC});
        rank_sleep(team->rig->rank, 5 * MICROSECOND);
    }
    ++*rival->sent;
    while (!*rival->over) {
        gin_progress_once(team);
        rank_idle(team->rig->rank);
    }
}

static void word_in_two_teams(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, 0);
    atomic_bool over = false;
    atomic_int sent = 0;
    struct rival one = {gin_team_open(rig, 0, 1, 1), NULL, &over, &sent};
    struct rival other = {gin_team_open(rig, 0, 1, 1), NULL, &over, &sent};
    one.word = gin_area_new(one.team, rig->gpu, 4 * KIB, NCCL_NET_MR_FLAG_FORCE_SO);
    struct gin_area again = *one.word;
    again.descriptor = -1;
    rig->liberties |= GIN_CLOSE_DESCRIPTOR;
    gin_area_register(other.team, other.word = &again, NCCL_NET_MR_FLAG_FORCE_SO);
    struct rank_thread *threads[] = {rank_thread_start(rank, add_to_word, &one),
                                     rank_thread_start(rank, add_to_word, &other)};
    while (sent < 2)
        rank_sleep(rank, 100 * MICROSECOND);
    rank_barrier(rank);
    uint64_t value = 0, due = rank_index(rank) ? 0 : 2 * RIVAL_SIGNALS;
    for (uint64_t pause = 100 * MICROSECOND; value != due && pause < 8 * SECOND; pause *= 2) {
        rank_sleep(rank, pause);
        rank_advanced(rank);
        rank_read(rank, again.kind, &value, again.base, sizeof value);
    }
    if (value != due)
        rank_fail(rank, "no addition is lost", "%lu increments left the word at %lu", due, value);
    rank_barrier(rank);
    over = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        rank_thread_join(rank, threads[i]);
    gin_require(rig,
                gin_call_deregister(&rig->table, other.team->coll_comm, again.handles.for_host),
                "deregMrSym");
    gin_team_close(other.team);
    gin_team_close(one.team);
    gin_finish(rig);
}

static const struct rule rules[] = {
    {"GIN-10", RULE_MUST, "queues hold 32 times maxRecvs",
     "`maxRecvs` is a power of two. NCCL opens 32 times that many requests for each peer and "
     "context."},
    {"GIN-11", RULE_MUST, "every put and get gives a request",
     "Unlike `isend`, they cannot ask NCCL to try again, however busy the NIC is."},
    {"GIN-12", RULE_MUST, "any rank and any size",
     "A target may be the rank itself, and a put has up to 1 GiB."},
    {"GIN-13", RULE_MUST, "a signal needs no data",
     "Its size is then 0, and both handles for data are NULL."},
    {"GIN-14", RULE_MUST, "a signal adds once, in 64 bits",
     "It adds 1 or its value, atomically. Many ranks may add to one word."},
    {"GIN-15", RULE_MUST, "a signal follows its own data",
     "A kernel that sees the signal, strong or weak, sees the put's bytes."},
    {"GIN-16", RULE_MUST, "a strong signal follows all before it",
     "Earlier puts and signals of that context to that peer show first. Before v14 every signal is "
     "strong."},
    {"GIN-17", RULE_MUST, "a signal may be reset",
     "A kernel may zero a quiet signal, unless its region has the flag 2, \"never reset\"."},
    {"GIN-18", RULE_MUST, "a finished put's source is free",
     "The kernel may overwrite it. The bytes need not have arrived."},
    {"GIN-19", RULE_MUST, "requests are tested in any order",
     "None is tested again once it is done."},
    {"GIN-20", RULE_MUST, "test makes progress",
     "NCCL's host API spins on `test` with no progress call: for a put to itself, and before v14 "
     "for every put."},
    {"GIN-21", RULE_MUST, "a target only makes progress calls",
     "It posts nothing and tests nothing."},
    {"GIN-22", RULE_MUST, "iflush makes finished gets visible",
     "It is aimed at the rank itself, and may give no request. Its handle is NULL if there are no "
     "signals."},
    {"GIN-23", RULE_MUST, "a put to oneself is a flush",
     "NCCL's host API sees a signal in host memory, and then puts to itself in a region with the "
     "flag 1, \"strict order\". Once that is done, the GPU sees what came before the signal."},
    {"GIN-30", RULE_MUST, "any legal sequence of accesses works",
     "All of the above hold together, at every version."},
    {"GIN-31", RULE_MUST, "the fabric and CUDA are used by the book",
     "As FAB-1, for these tables. A report in any of their MUST cases counts here."},
    {"GIN-36", RULE_MUST, "a target may make no call",
     "From 2.29.7 to 2.30.4, NCCL's host API never calls the progress function."},
    {"GIN-37", RULE_SHOULD, "an ordered region orders plain puts",
     "A put into a region with the flag 1 passes no earlier put of its context, as on InfiniBand. "
     "NCCL's own code counts on that only for signals and flushes."},
    {"GIN-38", RULE_PROMISE, "collComms may share a signal",
     "NCCL registers a window with all its collComms, and additions through them are all kept."},
    {"GIN-39", RULE_PROMISE, "accesses survive a lost rail",
     "Every byte arrives, in order with its signal, and no signal adds twice."},
    {0},
};

enum {
    AT_NEWEST = CASE_ONCE | CASE_SEEDED,
    SEE_ALL = GIN_SEE_OWN_DATA | GIN_SEE_EARLIER,
};

static const struct check_case cases[] = {
    {"GIN-10", "gin-full-queues", "Fills every queue of one rank before it tests any request.",
     full_queues, CASE_ONCE, .ranks = 3, .variant = GIN_FILL_QUEUES},
    {"GIN-11", "gin-busy-nic", "Puts while the provider refuses most posts.", signalled_puts,
     AT_NEWEST | CASE_SIMULATED, .faults = "eagain:call=transmit:percent=70"},
    {"GIN-12", "gin-every-rank", "Puts sizes from 1 B up to each rank, itself included.",
     to_every_rank, CASE_ONCE, .ranks = 3},
    {"GIN-12", "gin-largest-put", "Puts 1 GiB.", largest_put, CASE_ONCE | CASE_LONG},
    {"GIN-13", "gin-bare-signals", "Signals with no data, to a peer and to itself.", bare_signals,
     CASE_ONCE},
    {"GIN-14", "gin-one-word", "All ranks add small and wide values to one word.", one_word,
     AT_NEWEST | CASE_ANY_RANKS, .ranks = 3, .messages = 120, .faults = DISORDER},
    {"GIN-15", "gin-own-data", "Reads a put's bytes the moment that its signal shows.",
     signalled_puts, AT_NEWEST, .variant = GIN_SEE_OWN_DATA, .faults = DISORDER},
    {"GIN-16", "gin-earlier-data", "Follows large puts with a small one that signals.",
     signals_after_puts, CASE_SEEDED, .variant = GIN_SEE_EARLIER, .faults = DISORDER},
    {"GIN-17", "gin-reset-signals", "Zeroes the signals between two rounds.", signalled_puts,
     CASE_ONCE, .variant = GIN_RESET_SIGNALS},
    {"GIN-18", "gin-reused-source", "Overwrites each source as its put finishes.", plain_puts,
     AT_NEWEST, .variant = GIN_REUSE_SOURCE, .faults = "small-queue"},
    {"GIN-19", "gin-test-backwards", "Tests the newest request first.", plain_puts, CASE_ONCE,
     .variant = GIN_TEST_BACKWARDS},
    {"GIN-20", "gin-tests-alone", "Makes those puts, and calls only test.", tests_alone,
     .first_abi = 12, .variant = GIN_ONLY_TEST},
    {"GIN-21", "gin-one-way", "Puts to a rank that only makes progress calls.", one_way, CASE_ONCE},
    {"GIN-22", "gin-gets", "Gets each size, flushes with and without a handle, and reads.", gets,
     AT_NEWEST, .first_abi = 13},
    {"GIN-23", "gin-flush-by-put", "Follows each signal in host memory with such a put.",
     flush_by_put, AT_NEWEST, .first_abi = 13},
    {"GIN-30", "gin-random-accesses", "Plays random puts, gets and signals among all ranks.",
     random_accesses, CASE_SEEDED | CASE_ANY_RANKS, .ranks = 3, .messages = 400},
    {"GIN-31", "gin-whole-life", "Connects, puts, signals and closes.", signalled_puts,
     CASE_SIMULATED | CASE_ONCE},
    {"GIN-36", "gin-idle-target", "Puts to a rank that only watches its memory.", one_way,
     CASE_ONCE, .first_abi = 12, .last_abi = 13, .variant = GIN_IDLE_TARGET},
    {"GIN-37", "gin-flags-after-puts", "Follows each put with a few bytes, and watches for those.",
     flags_after_puts, CASE_ONCE, .faults = DISORDER},
    {"GIN-38", "gin-shared-word", "Two threads add to one word, each through its own collComm.",
     word_in_two_teams, AT_NEWEST},
    {"GIN-39", "gin-lose-rail", "Takes a rail down in the middle of puts and signals.", lose_a_rail,
     AT_NEWEST | CASE_SIMULATED, .variant = SEE_ALL},
    {0},
};

CHECK_TOPIC(.order = 81, .title = "GIN and RMA: accesses", .table = INTERFACE_GIN, .rules = rules,
            .cases = cases);
