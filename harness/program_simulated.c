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

/* One all-gather. Simulated ranks share memory, and letters between all pairs of 4,096 would not
 * fit in it. */
struct board {
    struct board *next;
    int written;
    char parts[];
};

static struct board first_board;
static struct program_rank {
    struct board *board;
    bool waits;
} * places;

static ry_result gather_on_board(void *argument, const void *mine, void *all, size_t length,
                                 int64_t timeout_ns)
{
    struct rank *rank = argument;
    size_t ranks = rank_count(rank);
    if (!places && !(places = calloc(ranks, sizeof *places)))
        return RY_NO_MEMORY;
    struct program_rank *place = &places[rank_index(rank)];
    if (!place->waits) {
        struct board **next = &(place->board ?: &first_board)->next;
        if (!*next && !(*next = calloc(1, sizeof **next + ranks * length)))
            return RY_NO_MEMORY;
        place->board = *next;
        memcpy(place->board->parts + rank_index(rank) * length, mine, length);
        if (++place->board->written == (int)ranks)
            for (size_t other = 0; other < ranks; other++)
                rank_wake(rank, (int)other);
    }
    bool whole = place->board->written == (int)ranks;
    place->waits = !whole && timeout_ns != 0;
    if (place->waits)
        rank_idle(rank);
    else
        memcpy(all, place->board->parts, ranks * length);
    return whole ? RY_OK : RY_PENDING;
}

/* Simulated ranks share one environment, so the library asks the process for its place instead. */
RY_API void railyard_launcher_v1(ry_context_options *options, __typeof__(observe) **observer);

void railyard_launcher_v1(ry_context_options *options, __typeof__(observe) **observer)
{
    struct rank *rank = rank_current();
    if (!rank)
        return;
    options->rank = rank_index(rank);
    options->ranks = rank_count(rank);
    options->allgather = gather_on_board;
    options->allgather_argument = rank;
    *observer = observe;
}

/* A copy for each rank, since a program may change its arguments. */
static char **copy_arguments(struct rank *rank, const struct program *program)
{
    size_t size = (program->argument_count + 1) * sizeof(char *);
    for (int i = 0; i < program->argument_count; i++)
        size += strlen(program->arguments[i]) + 1;
    char **copy = calloc(1, size);
    if (!copy)
        rank_skip(rank, "out of memory");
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
    char **arguments = copy_arguments(rank, program);
    int status = entry(program->argument_count, arguments, environ);
    free(arguments);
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
