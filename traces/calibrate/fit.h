/* Fits a platform's figures to measured times, with NCCL's choices held still. */
#ifndef RAILYARD_TRACES_CALIBRATE_FIT_H
#define RAILYARD_TRACES_CALIBRATE_FIT_H

#include "traces/calibrate/calibrate.h"

enum {
    FIT_FIGURES = 17
};

struct figure {
    const char *key; /* in a platform file */
    size_t offset;
    double least, most;
    double usual; /* to start from where the platform has 0 */
    double trust; /* in the value that it starts from */
};

extern const struct figure fit_figures[FIT_FIGURES];

double *figure_in(struct platform *platform, int figure);
double figure_value(const struct platform *platform, int figure);

/* The points' traffic on one platform, in their order. */
struct fit {
    const struct calibration_point *points;
    size_t count;
    struct traffic *traffic;
    double *ratios; /* of the quick model's times over the formulas'; 1 until fit_refine */
    struct site **sites;
    size_t site_count;
};

void fit_open(struct fit *fit, const struct calibration *calibration,
              const struct platform *platform);
void fit_close(struct fit *fit);

/* Equal for two fits whose points that are not held out have the same traffic. */
uint64_t fit_fingerprint(const struct fit *fit);

/* Improves the figures, starting from the base's and from their own, and returns what is left of
 * the errors and of the departures from the base. A thorough search starts from more places. */
double fit_solve(const struct fit *fit, const struct platform *base, struct platform *platform,
                 bool thorough);
/* The search takes its thousands of times from the formulas alone. This moves the figures on to
 * where the whole quick model fits best. */
void fit_refine(struct fit *fit, const struct platform *base, struct platform *platform);

#endif
