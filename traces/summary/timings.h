/* How long each rank spent in operations, step by step, and how fast each size went.
 *
 * Only durations, and differences on one rank's own clock, are used: hosts' clocks differ. */
#ifndef RAILYARD_TRACES_SUMMARY_TIMINGS_H
#define RAILYARD_TRACES_SUMMARY_TIMINGS_H

#include "traces/summary/layout.h"

enum {
    TIMINGS_MAX_SAMPLES = 1 << 22, /* of all ranks together; each gives its first */
    TIMINGS_MAX_WINDOWS = 128
};

struct rank_timing {
    int64_t samples, stage; /* its place along a pipeline, or 0 */
    int64_t peers;          /* that it sends to or receives from */
    /* Operations with others, those that it entered last, and by how much after half of them. */
    int64_t shared, came_last;
    double lateness_ns;
    double network_ns;   /* the time that its operations took once everybody had come */
    double *occupied_ns; /* by window: its time in operations. NULL if it has none */
};

/* One size of one operation on one comm. */
struct speed {
    int64_t comm, op, bytes, members;
    VECTOR(double) times_ns;
    double time_ns; /* their median */
};

struct timings {
    const struct layout *layout;
    bool runs_from_issue; /* a duration includes the wait behind the operation before */
    VECTOR(struct sample) samples;
    struct table timed_series, timed_parties, pairs;
    int64_t transfers, untimed_transfers;
    bool truncated;

    /* Set by timings_finish. */
    struct rank_timing *ranks; /* NULL if nothing was timed */
    struct table speeds;
    int64_t steps;    /* 0 if the operations do not repeat */
    int64_t windows;  /* steps, several steps, or else equal parts of the run */
    double window_ns; /* 0 if not known */
};

void timings_init(struct timings *timings, const struct layout *layout, const char *source);
void timings_free(struct timings *timings);
void timings_add(struct timings *timings, const struct trace_event *event);
void timings_finish(struct timings *timings);

#endif
