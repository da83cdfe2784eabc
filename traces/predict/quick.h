/*
 * The quick model: the time that a replay would take, from a formula for each algorithm. A replay
 * is a graph of steps that wait for one another, and its longest path either follows one message
 * through every hop or stays at the busiest resource. The formulas take the longer of the two.
 */
#ifndef RAILYARD_TRACES_PREDICT_QUICK_H
#define RAILYARD_TRACES_PREDICT_QUICK_H

#include "traces/predict/hop.h"

struct timing {
    int iterations;  /* back to back, as the mean of all ranks; 0 for one run's slowest rank */
    bool first_rank; /* and not the mean */
};

struct estimate {
    double ns;
    double fixed_ns; /* what would remain if the messages were empty */
    enum time_limit limit;
};

/* The shape's root and target count in the site's members. */
struct traffic traffic_of(const struct site *site, struct shape shape);

struct speeds speeds_of(const struct platform *platform);

struct estimate quick_estimate(const struct traffic *traffic, const struct speeds *speeds,
                               struct timing timing);

#endif
