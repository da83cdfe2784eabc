/*
 * About the time that a replay would take, from a formula for each algorithm. A replay
 * is a graph of steps that wait for one another, and its longest path either follows one message
 * through every hop or stays at the busiest resource. The formulas take the longer of the two.
 */
#ifndef RAILYARD_TRACES_PREDICT_FORMULA_H
#define RAILYARD_TRACES_PREDICT_FORMULA_H

#include "traces/predict/hop.h"

struct estimate {
    double ns;
    double fixed_ns; /* what would remain if the messages were empty */
};

/* The shape's root and target count in the site's members. */
struct traffic traffic_of(const struct site *site, struct shape shape);

struct speeds speeds_of(const struct platform *platform);

struct estimate formula_estimate(const struct traffic *traffic, const struct speeds *speeds,
                                 struct timing timing);

#endif
