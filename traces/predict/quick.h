/*
 * The quick model. A small operation is played as a sketch. A large one is cut down to fewer bytes
 * and nodes, and the formulas carry that sketch's time up to the whole.
 */
#ifndef RAILYARD_TRACES_PREDICT_QUICK_H
#define RAILYARD_TRACES_PREDICT_QUICK_H

#include "traces/predict/formula.h"

/* The sketch's time over the formulas'. `ratios` is a TABLE_OF(double) for these speeds, through
 * which operations that are much alike share a sketch. */
double quick_ratio(const struct traffic *traffic, const struct speeds *speeds, struct timing timing,
                   struct table *ratios);

struct estimate quick_estimate(const struct traffic *traffic, const struct speeds *speeds,
                               struct timing timing, struct table *ratios);

#endif
