/*
 * Tells from a rank's recorded times where it waited for its collectives. What is left of its time
 * is its own work, which another network would not change. Times here are on that work's clock.
 */
#ifndef RAILYARD_TRACES_PREDICT_WAITS_H
#define RAILYARD_TRACES_PREDICT_WAITS_H

#include "traces/job/job.h"

struct dependence {
    int64_t ready_ns;  /* the collective's input is there */
    int64_t needed_ns; /* the work cannot go on without its result */
};

struct waits {
    struct dependence *of; /* for each entry; neither time ever falls */
    int64_t work_ns;
    int64_t recorded_ns; /* with the waiting; 0 if the trace does not tell */
};

struct waits waits_of(const struct job_rank *rank);

#endif
