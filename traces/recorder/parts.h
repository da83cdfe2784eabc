/*
 * TRACE.parts, the folder that the tasks of one job share. Beside the recorded processes' files it
 * holds a lock, the job's name and a mark for each task, by which another job is told from this
 * one.
 */
#ifndef RAILYARD_TRACES_RECORDER_PARTS_H
#define RAILYARD_TRACES_RECORDER_PARTS_H

#include "common/error.h"

#include <limits.h>

#define PARTS_SUFFIX ".parts"

struct parts {
    const char *output;
    char path[PATH_MAX];
    char earlier[PATH_MAX]; /* TRACE.N, where this task moved an earlier recording; or empty */
    char mark[NAME_MAX];
    int folder, lock;
};

struct parts_census {
    size_t files;
    size_t unwritten;  /* files whose process could not write so much as a header */
    size_t running;    /* files whose process still lives */
    size_t unfinished; /* tasks that failed, were killed, or left processes behind */
};

/* Joins the job's other tasks. The first moves an earlier recording out of the way. */
bool parts_enter(struct parts *parts, const char *output, struct error *error);
/* Of one host's processes, or with NULL of all. */
struct parts_census parts_count(const struct parts *parts, const char *host);

enum parts_turn {
    PARTS_NOT_LAST,
    PARTS_LAST,
    PARTS_MAYBE_LAST /* the file system has no locks */
};

enum parts_turn parts_leave(struct parts *parts, bool finished);
/* Both are for the last task: once the trace is safe, and when this job recorded nothing. */
void parts_remove(struct parts *parts);
void parts_restore(struct parts *parts);

#endif
