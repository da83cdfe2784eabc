#include "common/quantile.h"

#include <math.h>
#include <stdlib.h>

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double quantile_of(double *values, size_t count, double fraction)
{
    if (!count)
        return NAN;
    qsort(values, count, sizeof *values, by_value);
    double place = fraction * (double)(count - 1);
    size_t below = (size_t)place;
    double past = place - (double)below;
    return past > 0 ? values[below] * (1 - past) + values[below + 1] * past : values[below];
}
