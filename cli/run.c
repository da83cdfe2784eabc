#include "cli/cli.h"
#include "common/units.h"
#include "harness/program.h"

#include <inttypes.h>

#define DEFAULT_STALL (100 * SECOND) /* past the library's own deadline for start-up */
#define DEFAULT_SPIN (60 * SECOND)

enum {
    MOST_RANKS = 4096
};

static uint64_t ranks = 2, ranks_per_node, seeds = 1, stall_ns, timeout_ns;

static const struct cli_option options[] = {
    {"ranks", "N", "how many to start (2)", .letter = 'n', .count = &ranks, .min = 1,
     .max = MOST_RANKS},
    {"ranks-per-node", "N", "simulated: ranks that share a host (1)", .count = &ranks_per_node,
     .min = 1, .max = MOST_RANKS},
    {"seeds", "COUNT", "simulated: run that many seeds, and stop at the first failure",
     .count = &seeds, .min = 1},
    {"stall", "TIME", "simulated: call it a hang when no operation ends for so long (100s)",
     .duration = &stall_ns, .min = MICROSECOND},
    {"timeout", "TIME", "end a run after so much real time", .duration = &timeout_ns,
     .min = MILLISECOND},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard run --ranks 4 -- ./halo", "four processes on this host"},
    {"railyard run --ranks 16 --on sim -- ./halo.so", "sixteen simulated hosts"},
    {"railyard run --ranks 4 --fault random --seeds 100 -- ./halo.so", "look for a rare failure"},
    {0},
};

static void print_repeat(const struct cli_call *call, const struct world_options *world)
{
    FILE *out = stderr;
    fputs("  repeat    ", out);
    cli_print_world_environment(out, world);
    fprintf(out, "railyard run --ranks %d", world->ranks);
    if (ranks_per_node)
        fprintf(out, " --ranks-per-node %" PRIu64, ranks_per_node);
    if (stall_ns)
        fprintf(out, " --stall %" PRIu64 "us", stall_ns / MICROSECOND);
    cli_print_world_options(out, world);
    fputs(" --", out);
    for (char **word = call->arguments; *word; word++) {
        fputc(' ', out);
        cli_print_word(out, *word);
    }
    fputc('\n', out);
}

static json_t *describe(const struct world_options *world, const struct world_outcome *outcome)
{
    char digest[17];
    snprintf(digest, sizeof digest, "%016" PRIx64, outcome->digest);
    json_t *report = json_pack("{s:i, s:s, s:o, s:I, s:f, s:s}", "ranks", world->ranks, "status",
                               world_verdict_name(outcome->verdict), "observed",
                               cli_json_text(outcome->observed), "seed", (json_int_t)world->seed,
                               "time_us", (double)outcome->time_ns / MICROSECOND, "digest", digest);
    return cli_json_add_library(report, outcome);
}

static int conclude(const struct cli_call *call, const struct world_options *world,
                    const struct world_outcome *outcome)
{
    if (cli_status_of(outcome) == CLI_BAD_INPUT)
        return cli_bad_input("%s", outcome->observed);
    if (outcome->verdict == WORLD_PASSED) {
        fprintf(stderr,
                "%d ranks passed %" PRIu64 " seed%s%s; the last took %s of simulated time\n",
                world->ranks, seeds, seeds == 1 ? "" : "s", world_outcome_library(outcome).text,
                duration_text((double)outcome->time_ns).text);
        return cli_finish(call, describe(world, outcome), CLI_OK);
    }
    fprintf(stderr, "FAIL %s %s with seed %" PRIu64 "%s\n", call->arguments[0],
            world_verdict_name(outcome->verdict), world->seed, world_outcome_library(outcome).text);
    cli_print_outcome(stderr, outcome);
    print_repeat(call, world);
    return cli_finish(call, describe(world, outcome), CLI_FAILED);
}

static int run_simulated(const struct cli_call *call, struct world_options *world,
                         const struct program *program)
{
    world->ranks_per_node = (int)ranks_per_node;
    world->stall_ns = stall_ns ?: DEFAULT_STALL;
    world->spin_ns = DEFAULT_SPIN;
    world->inherit_output = world->fail_on_misuse = true;
    for (uint64_t left = seeds;; left--, world->seed++) {
        struct world_outcome outcome;
        struct error error;
        if (!program_run_simulated(world, program, &outcome, &error))
            return cli_bad_input("%s", error.text);
        bool last = left == 1 || outcome.verdict != WORLD_PASSED;
        int status = last ? conclude(call, world, &outcome) : CLI_OK;
        world_outcome_free(&outcome);
        if (last)
            return status;
    }
}

static int run_live(const struct cli_call *call, const struct world_options *world,
                    const struct program *program)
{
    struct error failure, error;
    if (ranks_per_node || seeds > 1 || stall_ns)
        return cli_bad_input("--ranks-per-node, --seeds and --stall need --on sim");
    if (!program_run_live(world, program, &failure, &error))
        return cli_bad_input("%s", error.text);
    bool failed = failure.text[0];
    return cli_finish(call,
                      json_pack("{s:i, s:s, s:o}", "ranks", world->ranks, "status",
                                failed ? "failed" : "passed", "observed",
                                cli_json_text(failure.text)),
                      failed ? cli_failed("%s", failure.text) : CLI_OK);
}

static int run(const struct cli_call *call)
{
    struct world_options world = call->world;
    struct program program;
    struct error error;
    if (world.on == WORLD_CLUSTER)
        return cli_bad_input("under mpirun or srun, start the program itself, with "
                             "RAILYARD_RENDEZVOUS set to an empty folder that all hosts share");
    if (!program_find(&program, call->arguments, call->argument_count, &error))
        return cli_bad_input("%s", error.text);
    world.ranks = (int)ranks;
    world.wall_ns = timeout_ns;
    return world.on == WORLD_SIM ? run_simulated(call, &world, &program)
                                 : run_live(call, &world, &program);
}

CLI_COMMAND(.name = "run", .summary = "Start a program written on the native API",
            .arguments = "-- PROGRAM [ARGUMENT...]",
            .description =
                "Starts the ranks of PROGRAM, which calls ry_context_create with no all-gather of "
                "its own. Live, each is a process on this host.\n"
                "On the simulator PROGRAM is a shared object with a main(): build it with -shared "
                "-fPIC. One seed decides the whole run, and a hang says who waits for whom.",
            .min_arguments = 1, .max_arguments = CLI_ANY_NUMBER, .arguments_are = CLI_ARE_A_COMMAND,
            .options = options, .examples = examples, .shared = CLI_WORLD | CLI_JSON,
            .default_world = WORLD_LIVE, .run = run);
