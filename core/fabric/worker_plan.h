/* How many workers a device gets, and where they run. */
#ifndef RAILYARD_CORE_FABRIC_WORKER_PLAN_H
#define RAILYARD_CORE_FABRIC_WORKER_PLAN_H

#include "core/fabric/device.h"

#include <sched.h>

struct worker_plan {
    unsigned count;
    cpu_set_t cpus;
};

/* The processors are among those of the calling thread, which NCCL binds to its GPU's. */
struct worker_plan worker_plan_for(const struct device *device, const struct settings *settings);

#endif
