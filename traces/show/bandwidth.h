/* A run's measured times, by operation and size. */
#ifndef RAILYARD_TRACES_SHOW_BANDWIDTH_H
#define RAILYARD_TRACES_SHOW_BANDWIDTH_H

#include "traces/diagnose/diagnosis.h"

struct bandwidth {
    int64_t op, members, bytes;
    double time_ns;  /* the median of the comms, without waiting where each rank was timed */
    double bus_gbps; /* in GB/s, as nccl-tests counts it */
};

/* In the order of their first three fields. Free the items. */
struct bandwidths {
    struct bandwidth *items;
    size_t count, capacity;
};

struct bandwidths bandwidths_of(const struct diagnosis *diagnosis);

#endif
