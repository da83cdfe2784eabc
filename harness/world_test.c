/* What a world promises, held against the live and the simulated one; or, under mpirun, the
 * cluster. */
#include "harness/world.h"

#include "common/payload.h"
#include "common/unit/unit.h"
#include "common/units.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define STALL_NS (100 * MILLISECOND)
#define PATIENCE_NS (60 * SECOND)

static void expect_in(enum world_kind on, world_function *function, int ranks,
                      enum world_verdict verdict, const char *observed)
{
    uint64_t limit = verdict == WORLD_HUNG ? STALL_NS : PATIENCE_NS;
    if (on == WORLD_CLUSTER && ranks > 1)
        limit += SECOND / 2; /* other hosts' waits take a while to reach the leader */
    struct world_options options = {.on = on, .ranks = ranks, .stall_ns = limit};
    struct world_outcome outcome;
    struct error error;
    bool ran = world_run(&options, function, NULL, &outcome, &error);
    if (!ran)
        printf("\ndid not run: %s\n", error.text);
    CU_ASSERT_FATAL(ran);
    bool as_expected = outcome.verdict == verdict && strstr(outcome.observed, observed);
    if (!as_expected)
        printf("\nworld %d %s: %s\n%s%s\n", on, world_verdict_name(outcome.verdict),
               outcome.observed, outcome.detail, outcome.output);
    CU_ASSERT(as_expected);
    world_outcome_free(&outcome);
}

static void expect(world_function *function, int ranks, enum world_verdict verdict,
                   const char *observed)
{
    if (world_cluster_size() > 0) {
        expect_in(WORLD_CLUSTER, function, ranks, verdict, observed);
        return;
    }
    expect_in(WORLD_LIVE, function, ranks, verdict, observed);
#ifdef __x86_64__
    expect_in(WORLD_SIM, function, ranks, verdict, observed);
#endif
}

#define REQUIRE(condition) ((condition) ? (void)0 : rank_fail(rank, "true", "not " #condition))

static void swap_large_messages(struct rank *rank, void *unused)
{
    (void)unused;
    int me = rank_index(rank), count = rank_count(rank);
    char *buffer = rank_alloc(rank, RANK_HOST, MIB);
    for (int peer = 0; peer < count; peer++) {
        payload_fill(buffer, MIB, me * count + peer, 0);
        rank_send(rank, peer, buffer, MIB);
        rank_send(rank, peer, NULL, 0);
    }
    rank_barrier(rank);
    for (int peer = 0; peer < count; peer++) {
        REQUIRE(rank_receive(rank, peer, buffer, MIB) == MIB);
        REQUIRE(payload_check(buffer, MIB, peer * count + me, 0) == MIB);
        REQUIRE(rank_receive(rank, peer, NULL, 0) == 0);
        REQUIRE(rank_try_receive(rank, peer, NULL, 0) < 0);
    }
}

static void sends_never_wait_and_keep_their_order(void)
{
    expect(swap_large_messages, 3, WORLD_PASSED, "");
}

static void outlive_the_first(struct rank *rank, void *unused)
{
    (void)unused;
    int mine = 10 + rank_index(rank), all[3] = {-1, -1, -1};
    if (rank_index(rank) == 0) {
        rank_send(rank, 2, &mine, sizeof mine);
        rank_die(rank);
    }
    rank_all_gather(rank, &mine, sizeof mine, all);
    REQUIRE(all[0] == 0 && all[1] == 11 && all[2] == 12);
    if (rank_index(rank) == 2)
        REQUIRE(rank_receive(rank, 0, &mine, sizeof mine) == sizeof mine && mine == 10);
    REQUIRE(rank_receive(rank, 0, &mine, sizeof mine) == RANK_PEER_GONE);
}

static void the_others_go_on_when_a_rank_dies(void)
{
    expect(outlive_the_first, 3, WORLD_PASSED, "");
}

static void overrun(struct rank *rank, void *unused)
{
    (void)unused;
    volatile char *buffer = rank_alloc(rank, RANK_GUARDED, 13);
    buffer[12] = 1;
    if (rank_index(rank) == 1)
        buffer[13] = 1;
    rank_barrier(rank);
}

static void call_exit(struct rank *rank, void *unused)
{
    (void)unused;
    if (rank_index(rank) == 1)
        exit(0);
    rank_barrier(rank);
}

static void vanish(struct rank *rank, void *unused)
{
    (void)rank;
    (void)unused;
    _exit(0);
}

static void a_crash_or_an_exit_is_a_verdict(void)
{
    expect(overrun, 2, WORLD_CRASHED,
           "rank 1 crashed with SIGSEGV, touching byte 13 of a buffer of 13 bytes");
    expect(call_exit, 2, WORLD_CRASHED, "rank 1 called exit(0)");
    expect(vanish, 2, WORLD_CRASHED, "exited with status 0");
}

static void wait_in_a_chain(struct rank *rank, void *unused)
{
    (void)unused;
    if (rank_index(rank) < 2)
        rank_barrier(rank);
    rank_waiting(rank, 0, "receive %d", 7);
    for (;;)
        rank_idle(rank);
}

static void spin(struct rank *rank, void *unused)
{
    (void)rank;
    (void)unused;
    for (volatile bool always = true; always;)
        continue;
}

static void a_hang_names_who_waits(void)
{
    expect(wait_in_a_chain, 3, WORLD_HUNG, "rank 2 waits for rank 0: receive 7");
    expect_in(WORLD_LIVE, spin, 1, WORLD_HUNG, "rank 0 is running");

#ifdef __x86_64__
    struct world_options options = {.on = WORLD_SIM, .spin_ns = STALL_NS};
    struct world_outcome outcome;
    struct error error;
    CU_ASSERT_FATAL(world_run(&options, spin, NULL, &outcome, &error));
    CU_ASSERT_EQUAL(outcome.verdict, WORLD_HUNG);
    world_outcome_free(&outcome);
#endif
}

static void rest_then_hang(struct rank *rank, void *unused)
{
    (void)unused;
    rank_sleep(rank, 2 * STALL_NS);
    rank_pause(rank, 2 * STALL_NS);
    REQUIRE(rank_now_ns(rank) >= 4 * STALL_NS);
    rank_waiting(rank, -1, "the end");
    for (;;)
        rank_sleep(rank, STALL_NS / 100);
}

static void long_rests_are_no_hang_and_short_ones_are(void)
{
    expect(rest_then_hang, 1, WORLD_HUNG, "rank 0 waits for the end");
}

static void fetch_in_a_thread(void *value)
{
    struct rank *rank = rank_current();
    rank_receive(rank, 1 - rank_index(rank), value, sizeof(int));
}

static void swap_through_threads(struct rank *rank, void *unused)
{
    (void)unused;
    int mine = rank_index(rank), theirs = -1;
    struct rank_thread *thread = rank_thread_start(rank, fetch_in_a_thread, &theirs);
    rank_barrier(rank);
    rank_send(rank, 1 - mine, &mine, sizeof mine);
    rank_thread_join(rank, thread);
    REQUIRE(theirs == 1 - mine);
}

static void a_waiting_thread_holds_up_no_other(void)
{
    expect(swap_through_threads, 2, WORLD_PASSED, "");
}

static void report_then_fail(struct rank *rank, void *unused)
{
    (void)unused;
    rank_result(rank, "ab", 2);
    rank_result(rank, "cd", 3);
    rank_barrier(rank);
    if (rank_index(rank) == 1) {
        rank_note(rank, "%s, %s", getenv("GIVEN"), getenv("PATH") ? "set" : "unset");
        puts("printed");
        rank_label(rank, "RULE-1");
        rank_fail(rank, "four", "%d", 5);
    }
    rank_barrier(rank);
}

static void the_outcome_holds_all_that_was_reported(void)
{
    struct world_options options = {.on = WORLD_LIVE,
                                    .environment = (const char *[]){"GIVEN=yes", "PATH", NULL}};
    struct world_outcome outcome;
    struct error error;
    CU_ASSERT_FATAL(world_run(&options, report_then_fail, NULL, &outcome, &error));
    CU_ASSERT(outcome.verdict == WORLD_FAILED && outcome.rank == 1);
    CU_ASSERT_STRING_EQUAL(outcome.label, "RULE-1");
    CU_ASSERT_STRING_EQUAL(outcome.expected, "four");
    CU_ASSERT_STRING_EQUAL(outcome.observed, "5");
    CU_ASSERT_STRING_EQUAL(outcome.output, "printed\n");
    CU_ASSERT_STRING_EQUAL(outcome.results[0].data, "abcd");
    CU_ASSERT_EQUAL_FATAL(outcome.entry_count, 1);
    CU_ASSERT_STRING_EQUAL(outcome.entries[0].text, "yes, unset");
    CU_ASSERT_PTR_NULL(getenv("GIVEN"));
    world_outcome_free(&outcome);
}

static void tell_process_and_wait(struct rank *rank, void *pipe_end)
{
    pid_t process = getpid();
    signal(SIGINT, SIG_IGN);
    REQUIRE(write(*(int *)pipe_end, &process, sizeof process) == sizeof process);
    rank_sleep(rank, PATIENCE_NS);
}

static void no_rank_outlives_its_parent(void)
{
    int ends[2];
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) {
        puts(
            "\nskip no_rank_outlives_its_parent: it cannot adopt orphans here, as under qemu-user");
        return;
    }
    CU_ASSERT_FATAL(pipe(ends) == 0);
    fflush(NULL);
    pid_t parent = fork(), ranks[2];
    if (parent == 0) {
        struct world_outcome outcome;
        struct error error;
        _exit(world_run(&(struct world_options){.on = WORLD_LIVE}, tell_process_and_wait, &ends[1],
                        &outcome, &error));
    }
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        CU_ASSERT_FATAL(read(ends[0], &ranks[i], sizeof *ranks) == sizeof *ranks);
    kill(parent, SIGKILL);
    waitpid(parent, NULL, 0);
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        int status = 0;
        CU_ASSERT(waitpid(ranks[i], &status, 0) == ranks[i] && WTERMSIG(status) == SIGKILL);
    }
}

UNIT_TESTS(UNIT(sends_never_wait_and_keep_their_order), UNIT(the_others_go_on_when_a_rank_dies),
           UNIT(a_crash_or_an_exit_is_a_verdict), UNIT(long_rests_are_no_hang_and_short_ones_are),
           UNIT(a_waiting_thread_holds_up_no_other), UNIT(the_outcome_holds_all_that_was_reported),
           UNIT(no_rank_outlives_its_parent), UNIT(a_hang_names_who_waits));
