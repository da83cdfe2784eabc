/* `--with mpi[=MPIRUN]`: Open MPI over TCP on loopback, in the loops of the native API's rows. */
#include "bench/bench.h"
#include "common/locate.h"

#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define RANK_PROGRAM "railyard-bench-mpi"

static FILE *start(const struct bench_options *options, const struct bench_subject *subject,
                   pid_t *child, struct error *error)
{
    char program[PATH_MAX], job[128];
    int ends[2];
    if (!locate_library(RANK_PROGRAM, program, error))
        return NULL;
    snprintf(job, sizeof job, "%" PRIu64 " %" PRIu64 " %" PRIu64, options->time_ns,
             options->small_bytes, subject->tests & BENCH_BANDWIDTH ? options->large_bytes : 0);
    // clang-format off
    const char *command[] = {
        subject->data, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2",
        "--timeout", "600", "--stdin", "none", "--mca", "pml", "ob1", "--mca", "btl", "tcp,self",
        "--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo",
        "--mca", "mpi_yield_when_idle", "0", program, job, NULL};
    // clang-format on
    if (pipe(ends) != 0) {
        error_set(error, "cannot make a pipe: %m");
        return NULL;
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int failure = posix_spawnp(child, command[0], &actions, NULL, (char **)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (!failure)
        return fdopen(ends[0], "r");
    close(ends[0]);
    error_set(error, "cannot run %s: %s; install Open MPI, or give --with mpi=MPIRUN", command[0],
              strerror(failure));
    return NULL;
}

static bool take_turn(struct bench_sheet *sheet, struct bench_subject *subject, struct error *error)
{
    pid_t child;
    FILE *output = start(&sheet->options, subject, &child, error);
    if (!output)
        return false;
    char line[256] = "", *at = line;
    bool answered = fgets(line, sizeof line, output);
    int status = -1;
    while (answered && fgetc(output) != EOF)
        continue;
    fclose(output);
    if (waitpid(child, &status, 0) != child || status || !answered)
        return error_set(error, "%s failed; it has to be Open MPI's", (const char *)subject->data);
    for (unsigned test = BENCH_LATENCY; test <= BENCH_BANDWIDTH; test <<= 1) {
        struct bench_metric metric = bench_standard_metric(&sheet->options, test);
        double value = strtod(at, &at);
        if (subject->tests & test && value > 0)
            bench_record(sheet, subject, &metric, value);
    }
    return true;
}

static bool add_mpi(struct bench_sheet *sheet, const char *argument, struct error *error)
{
    if (sheet->options.world.on != WORLD_LIVE)
        return error_set(error, "--with mpi runs live, on one host");
    struct bench_subject *subject = bench_add_subject(sheet, "Open MPI over TCP", error);
    if (!subject)
        return false;
    subject->tests &= BENCH_LATENCY | BENCH_RATE | BENCH_BANDWIDTH;
    subject->measure = take_turn;
    subject->data = argument ? argument : "mpirun";
    return true;
}

BENCH_EXTRA("mpi", add_mpi);
