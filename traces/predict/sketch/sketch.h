/*
 * Plays one operation in outline. The GPUs take the same steps as in a replay, but no plugin is
 * loaded, no thread runs and no byte moves, so it is some hundred times as quick.
 */
#ifndef RAILYARD_TRACES_PREDICT_SKETCH_SKETCH_H
#define RAILYARD_TRACES_PREDICT_SKETCH_SKETCH_H

#include "traces/predict/hop.h"

/* Of so many runs back to back, at most the timing's iterations; the rest count as the later ones.
 */
double sketch_ns(const struct traffic *traffic, const struct speeds *speeds, struct timing timing,
                 int runs);

#endif
