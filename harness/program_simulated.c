#include "harness/program.h"

#include "harness/native_api.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void observe(int peer, const char *awaited)
{
    struct rank *rank = rank_current();
    if (rank && awaited)
        rank_waiting(rank, peer, "%s", awaited);
    else if (rank)
        rank_advanced(rank);
}

/* Simulated ranks share one environment, so the library asks the process for its place instead. */
RY_API void railyard_launcher_v1(ry_context_options *options, __typeof__(observe) **observer);

void railyard_launcher_v1(ry_context_options *options, __typeof__(observe) **observer)
{
    struct rank *rank = rank_current();
    if (!rank)
        return;
    ry_context_options joined = native_context_options(rank);
    options->rank = joined.rank;
    options->ranks = joined.ranks;
    options->allgather = joined.allgather;
    options->allgather_argument = joined.allgather_argument;
    *observer = observe;
}

/* A copy for each rank, since a program may change its arguments. */
static char **copy_arguments(struct rank *rank, const struct program *program)
{
    size_t size = (program->argument_count + 1) * sizeof(char *);
    for (int i = 0; i < program->argument_count; i++)
        size += strlen(program->arguments[i]) + 1;
    char **copy = rank_alloc(rank, RANK_HOST, size);
    char *text = (char *)(copy + program->argument_count + 1);
    for (int i = 0; i < program->argument_count; i++) {
        copy[i] = text;
        text = stpcpy(text, program->arguments[i]) + 1;
    }
    return copy;
}

static void run_main(struct rank *rank, void *argument)
{
    const struct program *program = argument;
    struct error error;
    void *library = rank_library_open(rank, program->path, &error);
    if (!library)
        rank_skip(rank, "%s", error.text);
    program_main *entry = rank_library_symbol(rank, library, "main");
    if (!entry)
        rank_skip(rank, "%s exports no main()", program->path);
    int status = entry(program->argument_count, copy_arguments(rank, program), environ);
    fflush(NULL);
    if (status)
        rank_fail(rank, "every rank's main() returns 0", "rank %d's returned %d", rank_index(rank),
                  status);
}

bool program_run_simulated(const struct world_options *options, const struct program *program,
                           struct world_outcome *outcome, struct error *error)
{
    if (!program->is_shared_object)
        return error_set(error,
                         "the simulator runs a program built as a shared object: add -shared -fPIC "
                         "to the command that builds %s, or use --on live",
                         program->arguments[0]);
    return world_run(options, run_main, (void *)program, outcome, error);
}
