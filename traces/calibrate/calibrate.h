/* Fits a platform to a trace, and then has the simulator say how well it predicts. */
#ifndef RAILYARD_TRACES_CALIBRATE_CALIBRATE_H
#define RAILYARD_TRACES_CALIBRATE_CALIBRATE_H

#include "traces/replay/replay.h"

enum {
    /* With at least so many distinct operations, every second one is kept from the fit. */
    CALIBRATE_LEAST_TO_HOLD_OUT = 16
};

struct calibration_point {
    const struct shape *shape;
    struct schedule schedule;
    double measured_ns, simulated_ns;
    bool held_out;
    bool estimated; /* too large to replay: its time is the quick estimate's */
};

static inline double point_error(const struct calibration_point *point)
{
    return point->simulated_ns / point->measured_ns - 1;
}

struct calibration {
    struct platform platform;
    struct calibration_point *points; /* by operation, then by size */
    size_t point_count;
    double fitted_error, held_out_error; /* medians; NAN without such points */
    double worst_error;
    bool failed; /* a simulated run did not pass: the trace is not to blame */
};

/* Starts from the options' platform, and turns the job into a benchmark. */
bool calibrate(struct job *job, const struct replay_options *options, bool hold_out,
               struct calibration *calibration, struct error *error);
void calibration_free(struct calibration *calibration);

/* Predicted against measured time, as SVG. */
void calibration_plot(FILE *out, const struct calibration *calibration, const char *title);

#endif
