/* What limits an operation: of all that it uses, that on which its time depends most. */
#ifndef RAILYARD_TRACES_PREDICT_LIMIT_H
#define RAILYARD_TRACES_PREDICT_LIMIT_H

#include "traces/predict/formula.h"

enum time_limit limit_of(const struct traffic *traffic, const struct platform *platform,
                         struct timing timing);
const char *limit_name(enum time_limit limit);

#endif
