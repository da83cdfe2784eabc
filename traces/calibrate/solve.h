/* Robust least squares in a few unknowns (Levenberg-Marquardt, with numerical slopes). */
#ifndef RAILYARD_TRACES_CALIBRATE_SOLVE_H
#define RAILYARD_TRACES_CALIBRATE_SOLVE_H

#include <stddef.h>

enum {
    SOLVE_MAX_UNKNOWNS = 12
};

struct problem {
    size_t unknown_count, residual_count;
    void (*evaluate)(void *context, const double *unknowns, double *residuals);
    void *context;
};

/* A residual counts by its square while small and by its size beyond, so outliers pull little. */
double solve_cost(const double *residuals, size_t count);
/* Improves the unknowns for at most so many rounds, and returns their cost. */
double solve(const struct problem *problem, double *unknowns, int rounds);

#endif
