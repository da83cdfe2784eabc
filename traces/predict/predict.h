/* A job's times on a platform, perhaps on another number of nodes, by the quick model. */
#ifndef RAILYARD_TRACES_PREDICT_PREDICT_H
#define RAILYARD_TRACES_PREDICT_PREDICT_H

#include "traces/predict/consult.h"
#include "traces/predict/limit.h"
#include "traces/predict/range.h"
#include "traces/predict/steps.h"

enum {
    PREDICT_MAX_RANKS = 1 << 17
};

struct predict_options {
    const struct platform *platform;
    int nodes; /* 0 for the job's own */
    const struct fault_list *faults;
    struct consultation *nccl; /* NULL leaves the choices to the trace, and then to the model */
};

/* Operations that differ only in their ranks share a row, which gives the slowest of them. */
struct predicted_row {
    enum trace_op op;
    uint64_t bytes, count;
    int ranks, nodes;
    struct schedule schedule;
    struct estimate estimate;
    enum time_limit limit;
    struct time_range range;
    struct measurement measured; /* none on another number of nodes, or under a fault */
};

struct prediction {
    int ranks, nodes;
    struct predicted_row *rows;
    size_t row_count;
    double median_error, worst_error, in_range; /* NAN without measured times */

    bool has_steps; /* the job is an application */
    struct step_time step;
    struct time_range step_range;
};

static inline double row_measured_ns(const struct predicted_row *row)
{
    return row->measured.total_ns / row->measured.count;
}

/* Reads one job from whatever `import` takes. On failure there is nothing to free. */
bool predict_load(struct job *job, const char *const *paths, size_t count, int ranks_per_node,
                  struct error *error);

/* How the job's own times were taken. */
struct timing timing_of(const struct job *job);

/* On failure there is nothing to free. */
bool predict(const struct job *job, const struct predict_options *options,
             struct prediction *prediction, struct error *error);
void prediction_free(struct prediction *prediction);

/* Time against size with the ranges, as SVG. */
void prediction_plot(FILE *out, const struct prediction *prediction, const char *title);

#endif
