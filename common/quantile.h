#ifndef RAILYARD_COMMON_QUANTILE_H
#define RAILYARD_COMMON_QUANTILE_H

#include <stddef.h>

/* Sorts the values, and gives the one at that fraction of them, or between two. NAN of none. */
double quantile_of(double *values, size_t count, double fraction);

static inline double median_of(double *values, size_t count)
{
    return quantile_of(values, count, 0.5);
}

#endif
