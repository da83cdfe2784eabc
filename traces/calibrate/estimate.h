/*
 * A quick estimate of what the simulator would report: the same GPU model, over a network of
 * queues that moves no bytes and runs no plugin. The fit needs thousands of such answers.
 */
#ifndef RAILYARD_TRACES_CALIBRATE_ESTIMATE_H
#define RAILYARD_TRACES_CALIBRATE_ESTIMATE_H

#include "traces/collective/gpu.h"

/* Of a job after job_isolate_shapes. Leaves the times of skipped shapes alone. */
void estimate_times(const struct plan *plan, const struct platform *platform, const bool *skipped,
                    double *shape_ns);

#endif
