/* Ranks meet in a folder that they all see. Each leaves its part in a file RANK.ROUND. */
#include "core/native/startup/bootstrap.h"

#include "core/base/clock.h"
#include "core/native/base/report.h"
#include "core/native/startup/numbering.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FOLDER_VARIABLE "RAILYARD_RENDEZVOUS"
#define POLL_PERIOD (200 * MICROSECOND)

/* Defined by a process that holds many ranks, where the environment cannot tell them apart. */
extern void railyard_launcher_v1(ry_context_options *options, wait_observer **observer)
    __attribute__((weak));

static void name_part(char path[PATH_MAX], int rank, int round)
{
    snprintf(path, PATH_MAX, "%s/%d.%d", getenv(FOLDER_VARIABLE), rank, round);
}

/* Returns the round, which is the first that this rank has not taken part in, or -1. */
static int publish(int rank, const void *part, size_t length)
{
    char draft[PATH_MAX], path[PATH_MAX];
    snprintf(draft, sizeof draft, "%s/draft.XXXXXX", getenv(FOLDER_VARIABLE));
    int file = mkostemp(draft, O_CLOEXEC), round = -1;
    if (file < 0)
        return -1;
    bool written = write(file, part, length) == (ssize_t)length;
    bool linked = false;
    if (close(file) == 0 && written)
        do
            name_part(path, rank, ++round);
        while (!(linked = link(draft, path) == 0) && errno == EEXIST);
    unlink(draft);
    return linked ? round : -1;
}

static bool fetch(int rank, int round, void *part, size_t length)
{
    char path[PATH_MAX];
    name_part(path, rank, round);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool whole = read(file, part, length) == (ssize_t)length;
    close(file);
    return whole;
}

static ry_result gather_in_folder(void *argument, const void *mine, void *all, size_t length,
                                  int64_t timeout_ns)
{
    const ry_context_options *options = argument;
    uint64_t deadline = timeout_ns < 0 ? UINT64_MAX : clock_now() + timeout_ns;
    int round = publish(options->rank, mine, length);
    if (round < 0)
        return RY_SYSTEM_ERROR;
    ry_result result = RY_OK;
    for (int rank = 0; rank < options->ranks; rank++) {
        while (!fetch(rank, round, (char *)all + rank * length, length)) {
            if (clock_now() >= deadline) {
                result = RY_TIMED_OUT;
                break;
            }
            clock_sleep(POLL_PERIOD);
        }
    }
    return result;
}

static ry_result gather_alone(void *argument, const void *mine, void *all, size_t length,
                              int64_t timeout_ns)
{
    (void)argument;
    (void)timeout_ns;
    memcpy(all, mine, length);
    return RY_OK;
}

ry_result bootstrap_fill(ry_context_options *options, wait_observer **observer)
{
    if (options->ranks)
        return report(RY_INVALID, "ranks is %d, but allgather is NULL", options->ranks);
    if (railyard_launcher_v1)
        railyard_launcher_v1(options, observer);
    if (options->allgather)
        return RY_OK;
    ry_result result = numbering_read(&options->rank, &options->ranks);
    if (result || options->ranks == 1) {
        options->allgather = gather_alone;
        return result;
    }
    const char *folder = getenv(FOLDER_VARIABLE);
    if (!folder)
        return report(RY_INVALID,
                      "the %d ranks have no way to meet: use `railyard run`, pass an all-gather, "
                      "or set " FOLDER_VARIABLE " to an empty folder that they share",
                      options->ranks);
    if (access(folder, W_OK | X_OK) != 0)
        return report(RY_INVALID, FOLDER_VARIABLE " is '%.300s': %m", folder);
    options->allgather = gather_in_folder;
    options->allgather_argument = options;
    return RY_OK;
}
