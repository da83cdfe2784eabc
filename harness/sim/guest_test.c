/* Unmodified libraries in the simulated world. */
#include "common/locate.h"
#include "common/unit/unit.h"
#include "common/units.h"
#include "harness/world.h"

#include <stdlib.h>
#include <string.h>

struct scenario {
    const char *library, *name;
};

static void play(struct rank *rank, void *argument)
{
    const struct scenario *scenario = argument;
    char path[PATH_MAX];
    struct error error;
    snprintf(path, sizeof path, "../test/harness/sim/libfixture-%s.so", scenario->library);
    char found[PATH_MAX];
    void *library =
        locate_library(path, found, &error) ? rank_library_open(rank, found, &error) : NULL;
    if (!library)
        rank_fail(rank, "it loads", "%s", error.text);
    const char *(*function)(int) = rank_library_symbol(rank, library, scenario->name);
    const char *problem = function(rank_index(rank));
    if (problem)
        rank_fail(rank, "no problem", "%s", problem);
    rank_library_close(rank, library);
}

static struct world_outcome run(struct scenario scenario, int ranks, uint64_t seed)
{
    bool spins = strstr(scenario.name, "counts");
    struct world_options options = {
        .on = WORLD_SIM, .ranks = ranks, .seed = seed, .spin_ns = spins ? SECOND : 0};
    struct world_outcome outcome;
    struct error error;
    CU_ASSERT_FATAL(world_run(&options, play, &scenario, &outcome, &error));
    return outcome;
}

static void expect(const char *library, const char *name, enum world_verdict verdict,
                   const char *text)
{
    for (uint64_t seed = 0; seed < (verdict == WORLD_PASSED ? 4 : 1); seed++) {
        struct world_outcome outcome = run((struct scenario){library, name}, 3, seed);
        bool as_expected = outcome.verdict == verdict &&
                           (strstr(outcome.observed, text) || strstr(outcome.detail, text));
        if (!as_expected)
            printf("\n%s %s: %s\n%s%s\n", name, world_verdict_name(outcome.verdict),
                   outcome.observed, outcome.detail, outcome.output);
        CU_ASSERT(as_expected);
        world_outcome_free(&outcome);
    }
}

static void each_rank_is_a_process_of_its_own(void)
{
    expect("posix", "keeps_its_own_state", WORLD_PASSED, "");
    expect("posix", "sees_a_p5", WORLD_PASSED, "");
    expect("posix", "exits", WORLD_CRASHED, "exit(3)");
}

static void threads_locks_and_clocks_are_simulated(void)
{
    expect("posix", "locks_exclude", WORLD_PASSED, "");
    expect("posix", "waits_in_virtual_time", WORLD_PASSED, "");
    expect("cxx", "uses_the_standard_library", WORLD_PASSED, "");
}

static void the_seed_decides_turns_and_random_numbers(void)
{
    struct scenario scenario = {"posix", "tells_its_luck"};
    struct world_outcome first = run(scenario, 1, 4), again = run(scenario, 1, 4),
                         other = run(scenario, 1, 8);
    CU_ASSERT_STRING_EQUAL(first.observed, again.observed);
    CU_ASSERT(first.digest == again.digest && first.digest != other.digest);
    CU_ASSERT(strncmp(first.observed, other.observed, 60) != 0);
    CU_ASSERT_STRING_NOT_EQUAL(first.observed + 60, other.observed + 60);
    /* Written out, so that the optimised and the sanitised build must agree. */
    CU_ASSERT_STRING_EQUAL(first.observed,
                           "aaaaaacbbaacbbacccccacbacaaaabbbbbcccbaaaacbacbcbcbcccbbcbbb 81294617");
    world_outcome_free(&first);
    world_outcome_free(&again);
    world_outcome_free(&other);
}

static void spinning_on_memory_lets_others_run(void)
{
    expect("posix", "spins_on_a_flag", WORLD_PASSED, "");
    struct scenario scenario = {"posix", "has_its_own_lock"};
    struct world_outcome first = run(scenario, 2, 1), again = run(scenario, 2, 1);
    CU_ASSERT(first.verdict == WORLD_PASSED && first.digest == again.digest);
    world_outcome_free(&first);
    world_outcome_free(&again);
}

static void looking_for_a_spin_harms_no_thread(void)
{
    struct world_outcome outcome =
        run((struct scenario){"posix", "computes_at_the_top_of_its_stack"}, 1, 1);
    CU_ASSERT_EQUAL(outcome.verdict, WORLD_PASSED);
    world_outcome_free(&outcome);
}

static void a_deadlock_names_the_blocked_threads(void)
{
    expect("posix", "deadlocks", WORLD_HUNG, "thread 1 is blocked in pthread_mutex_lock");
}

static void the_gpu_has_streams_and_memory_of_its_own(void)
{
    expect("cuda", "streams_keep_order", WORLD_PASSED, "");
    expect("static_cuda", "finds_the_gpus", WORLD_PASSED, "");
    expect("cuda", "touches_device_memory", WORLD_CRASHED, "touching device memory");
}

static void sockets_behave_as_those_of_linux(void)
{
    static const char *const names[] = {"streams_until_the_end", "closing_with_unread_bytes_resets",
                                        "is_refused_without_a_listener",
                                        "fills_up_and_tells_epoll"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct world_outcome outcome;
        struct error error;
        expect("sockets", names[i], WORLD_PASSED, "");
        CU_ASSERT_FATAL(world_run(&(struct world_options){.on = WORLD_LIVE, .ranks = 1}, play,
                                  &(struct scenario){"sockets", names[i]}, &outcome, &error));
        CU_ASSERT_STRING_EQUAL(outcome.observed, "");
        world_outcome_free(&outcome);
    }
}

static void what_cannot_be_carried_gets_no_verdict(void)
{
    expect("posix", "opens_a_socket", WORLD_UNSUPPORTED, "it calls socket");
    expect("posix", "counts_as_it_waits", WORLD_UNSUPPORTED, "loops without any call");
    expect("initial_exec", "uses_it", WORLD_UNSUPPORTED, "thread-local");
    expect("cuda", "launches_a_graph", WORLD_UNSUPPORTED,
           "cudaGraphLaunch: the fake GPU lacks it. Run it with --on live");
}

UNIT_TESTS(UNIT(each_rank_is_a_process_of_its_own), UNIT(threads_locks_and_clocks_are_simulated),
           UNIT(the_seed_decides_turns_and_random_numbers),
           UNIT(spinning_on_memory_lets_others_run), UNIT(looking_for_a_spin_harms_no_thread),
           UNIT(a_deadlock_names_the_blocked_threads),
           UNIT(the_gpu_has_streams_and_memory_of_its_own), UNIT(sockets_behave_as_those_of_linux),
           UNIT(what_cannot_be_carried_gets_no_verdict));
