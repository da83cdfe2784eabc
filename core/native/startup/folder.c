/*
 * Rank 0 writes a random number to the file "call". Each rank answers in the file RANK, with that
 * number, one of its own and its part. Once all have answered this call, rank 0 writes their
 * answers to "all", and each rank knows that file by its own number in it. Files are replaced
 * whole.
 */
#include "core/native/startup/folder.h"

#include "core/base/clock.h"
#include "core/base/secret.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define POLL_PERIOD (200 * MICROSECOND)

enum {
    CALL_FILE = -1,
    ALL_FILE = -2,
};

struct folder_answer {
    uint64_t call, nonce;
    char part[];
};

struct folder_meeting {
    int rank, ranks;
    size_t size; /* of an answer */
    char *answers;
    uint64_t deadline;
};

static void name_file(char path[PATH_MAX], int file)
{
    const char *folder = getenv(FOLDER_VARIABLE);
    if (file >= 0)
        snprintf(path, PATH_MAX, "%s/%d", folder, file);
    else
        snprintf(path, PATH_MAX, "%s/%s", folder, file == CALL_FILE ? "call" : "all");
}

static bool publish(int file, const void *bytes, size_t size)
{
    char draft[PATH_MAX], path[PATH_MAX];
    snprintf(draft, sizeof draft, "%s/draft.XXXXXX", getenv(FOLDER_VARIABLE));
    name_file(path, file);
    int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool written = write(descriptor, bytes, size) == (ssize_t)size;
    if (close(descriptor) == 0 && written && rename(draft, path) == 0)
        return true;
    unlink(draft);
    return false;
}

static bool fetch(int file, size_t offset, void *bytes, size_t size)
{
    char path[PATH_MAX];
    name_file(path, file);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool whole = pread(descriptor, bytes, size, (off_t)offset) == (ssize_t)size;
    close(descriptor);
    return whole;
}

static struct folder_answer *answer_of(const struct folder_meeting *meeting, int rank)
{
    return (void *)(meeting->answers + rank * meeting->size);
}

static bool has_answered(const struct folder_meeting *meeting, int rank)
{
    struct folder_answer *answer = answer_of(meeting, rank);
    if (rank == meeting->rank || (fetch(rank, 0, answer, meeting->size) &&
                                  answer->call == answer_of(meeting, meeting->rank)->call))
        return true;
    memset(answer, 0, meeting->size);
    return false;
}

static bool rest(const struct folder_meeting *meeting)
{
    if (clock_now() >= meeting->deadline)
        return false;
    clock_sleep(POLL_PERIOD);
    return true;
}

/* Leaves zeroes for those who never came. If everybody seems to have, rank 0's answer is an old
 * one. */
static ry_result time_out(const struct folder_meeting *meeting)
{
    bool everybody = true;
    for (int rank = 0; rank < meeting->ranks; rank++)
        everybody &= has_answered(meeting, rank);
    if (everybody && meeting->rank)
        memset(answer_of(meeting, 0), 0, meeting->size);
    return RY_TIMED_OUT;
}

static ry_result lead(const struct folder_meeting *meeting)
{
    struct folder_answer *own = answer_of(meeting, 0);
    own->call = own->nonce;
    if (!publish(0, own, meeting->size) || !publish(CALL_FILE, &own->call, sizeof own->call))
        return RY_SYSTEM_ERROR;
    for (int rank = 1; rank < meeting->ranks; rank++)
        while (!has_answered(meeting, rank))
            if (!rest(meeting))
                return time_out(meeting);
    return publish(ALL_FILE, meeting->answers, meeting->ranks * meeting->size) ? RY_OK
                                                                               : RY_SYSTEM_ERROR;
}

static ry_result follow(const struct folder_meeting *meeting)
{
    struct folder_answer *own = answer_of(meeting, meeting->rank), listed;
    bool answered = false;
    do {
        /* In this order: rank 0 makes its next call only after it has written "all". */
        uint64_t call = 0;
        fetch(CALL_FILE, 0, &call, sizeof call);
        if (fetch(ALL_FILE, meeting->rank * meeting->size, &listed, sizeof listed) &&
            listed.nonce == own->nonce)
            return fetch(ALL_FILE, 0, meeting->answers, meeting->ranks * meeting->size)
                       ? RY_OK
                       : RY_SYSTEM_ERROR;
        if (answered && call == own->call)
            continue;
        own->call = call;
        answered = publish(meeting->rank, own, meeting->size);
        if (!answered)
            return RY_SYSTEM_ERROR;
    } while (rest(meeting));
    return time_out(meeting);
}

ry_result folder_gather(void *argument, const void *mine, void *all, size_t length,
                        int64_t timeout_ns)
{
    const ry_context_options *options = argument;
    size_t size = sizeof(struct folder_answer) + length;
    struct folder_meeting meeting = {options->rank, options->ranks, size,
                                     calloc(options->ranks, size),
                                     timeout_ns < 0 ? UINT64_MAX : clock_now() + timeout_ns};
    if (!meeting.answers)
        return RY_NO_MEMORY;
    answer_of(&meeting, meeting.rank)->nonce = secret_draw();
    memcpy(answer_of(&meeting, meeting.rank)->part, mine, length);
    ry_result result = meeting.rank ? follow(&meeting) : lead(&meeting);
    for (int rank = 0; rank < meeting.ranks; rank++)
        memcpy((char *)all + rank * length, answer_of(&meeting, rank)->part, length);
    free(meeting.answers);
    return result;
}
