/* Fits a platform's figures to a trace's measured times. */
#ifndef RAILYARD_TRACES_CALIBRATE_FIT_H
#define RAILYARD_TRACES_CALIBRATE_FIT_H

#include "traces/collective/plan.h"

#include "sim/platform/platform.h"

enum {
    FIT_FIGURES = 8
};

struct figure {
    const char *key; /* in a platform file */
    size_t offset;
    double least, most;
    double trust; /* in the starting platform's value: what a factor of e costs, as an error */
};

extern const struct figure fit_figures[FIT_FIGURES];

double *figure_in(struct platform *platform, int figure);
double figure_value(const struct platform *platform, int figure);

struct fit {
    const struct job *job; /* after job_isolate_shapes */
    const struct platform *base;
    const bool *unused; /* for each shape: the fit must not see its time */

    struct platform platform;
    struct plan plan;
    /* For each shape: what the simulator gave, over the estimate. */
    double *correction;
};

double measured_ns(const struct job *job, size_t shape);

/* Takes a fit whose first three fields are set. Tries each algorithm and protocol that the trace
 * leaves open, and keeps the one that fits best. On failure there is nothing to free. */
bool fit_start(struct fit *fit, struct error *error);
/* Learns from simulated times of the present platform how far the estimate is off, and fits again.
 * A time of 0 is one that was not simulated. */
void fit_refine(struct fit *fit, const double *simulated_ns);
/* What the fit makes small, for those times. */
double fit_cost(const struct fit *fit, const double *simulated_ns);
void fit_free(struct fit *fit);

#endif
