/* An application's step time: its ranks' own work as recorded, with other times for collectives. */
#ifndef RAILYARD_TRACES_PREDICT_STEPS_H
#define RAILYARD_TRACES_PREDICT_STEPS_H

#include "traces/job/job.h"

struct step_time {
    double ns;
    double exposed;     /* the share in which the ranks only wait for communication */
    double recorded_ns; /* 0 if the trace does not tell */
    size_t steps;       /* 0 if the trace marks none: then all of it is one */
    bool sees_computation;
};

struct step_time step_time_of(const struct job *job, const double *shape_ns);

#endif
