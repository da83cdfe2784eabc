/* Fits one platform to the measured times of several runs. */
#ifndef RAILYARD_TRACES_CALIBRATE_CALIBRATE_H
#define RAILYARD_TRACES_CALIBRATE_CALIBRATE_H

#include "traces/predict/predict.h"

enum {
    /* Of a lone run with at least so many distinct operations, every second one is kept from the
     * fit. Several runs are better judged by one more, and need every size to show where NCCL's
     * choice changes. */
    CALIBRATE_LEAST_TO_HOLD_OUT = 16,
    CALIBRATE_MAX_RUNS = 256,
};

struct runs {
    struct job *jobs;
    size_t count;
};

/* Adds a run, or each benchmark's log of a folder. */
bool runs_add(struct runs *runs, const char *path, int ranks_per_node, struct error *error);
void runs_free(struct runs *runs);

/* The logs know the GPU and NCCL's release better than the nearest platform does. */
void start_take_from_runs(struct platform *platform, const struct runs *runs);
/* For a user who names no platform: InfiniBand, with NICs enough for what the runs reached. */
struct platform start_guessed(const struct runs *runs);

struct calibration_point {
    const struct job *job;
    const struct shape *shape;
    double measured_ns;
    bool held_out;

    /* On the fitted platform. */
    int nodes, ranks;
    struct schedule schedule;
    struct estimate estimate;
    bool replayed; /* its time is the full simulation's */
};

static inline double point_error(const struct calibration_point *point)
{
    return point->estimate.ns / point->measured_ns - 1;
}

struct calibration {
    struct platform platform;
    bool guessed; /* the platform that it started from, so the number of NICs is open */
    struct calibration_point *points; /* by run, operation and size */
    size_t point_count;
    double fitted_error, held_out_error; /* medians; NAN without such points */
    double worst_error;
};

void calibrate(const struct runs *runs, const struct platform *base, bool guessed, bool hold_out,
               struct calibration *calibration);
void calibration_free(struct calibration *calibration);

/* Takes the times from a replay through the plugin, where that is not too long. `failed` says that
 * a replay did not pass, for which the input is not to blame. */
struct replay_options;
bool calibration_replay(struct calibration *calibration, struct runs *runs,
                        const struct replay_options *options, bool *failed, struct error *error);
/* Sets the errors from the points. */
void calibration_judge(struct calibration *calibration);

/* Predicted against measured time, as SVG. */
void calibration_plot(FILE *out, const struct calibration *calibration, const char *title);

#endif
