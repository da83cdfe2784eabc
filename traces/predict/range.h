/* How far to trust a predicted time, by its distance from what the platform was fitted to. */
#ifndef RAILYARD_TRACES_PREDICT_RANGE_H
#define RAILYARD_TRACES_PREDICT_RANGE_H

#include "traces/predict/quick.h"

enum regime {
    REGIME_SMALL,
    REGIME_MIDDLE,
    REGIME_LARGE,
    REGIMES
};

enum regime regime_of(struct estimate estimate);

/* Meant to hold four measurements in five. */
struct time_range {
    double low_ns, high_ns;
};

struct time_range range_of(const struct traffic *traffic, const struct speeds *speeds,
                           struct timing timing, struct estimate estimate);

#endif
