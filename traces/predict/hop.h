/* One message's way from a GPU to the next: how long it takes, and what it keeps busy. */
#ifndef RAILYARD_TRACES_PREDICT_HOP_H
#define RAILYARD_TRACES_PREDICT_HOP_H

#include "traces/collective/kernel.h"
#include "traces/predict/load.h"
#include "traces/predict/manners.h"

enum time_limit {
    LIMIT_LATENCY,
    LIMIT_KERNEL,
    LIMIT_NVLINK,
    LIMIT_PROXY,
    LIMIT_NIC,
    LIMIT_LEAF_UPLINKS,
    LIMIT_POD_UPLINKS,
    LIMITS
};

/* What an operation sends, ready to be timed on any figures. */
struct traffic {
    const struct site *site;
    struct shape shape;
    struct schedule schedule;
    struct load load;
    /* Of the fullest channel; of an exchange, one that sends to a GPU of another node if any does,
     * and then `local_task` is one that stays in the node. */
    struct task task, local_task;
    double nvlink_load;
    int parts, waves; /* of an exchange: channels for each peer, and turns that its sends take */
    double effort;    /* of sketching one run, counted in the GPUs' steps */
};

struct timing {
    int iterations;  /* back to back, as the mean of all ranks; 0 for one run's slowest rank */
    bool first_rank; /* and not the mean */
};

struct speeds {
    const struct platform *platform;
    struct gpu_costs gpu;
    struct manners manners;
};

/* For each limit, how long some messages keep it busy. Under latency stands the time for which they
 * hold a connection's slots. */
struct usage {
    double ns[LIMITS];
};

struct hop {
    double sync_ns;    /* of each step */
    double copy_ns;    /* on top of that, in a step that sends within the node */
    double sending_ns; /* the same in one that sends to the network or to nobody, */
    double landing_ns; /* and in one that receives from the network */
    double network_ns; /* from the end of the sending step until the next can begin */
    double wait_ns;    /* for the receiver to ask, at the start of an operation */
    double drain_ns;   /* from the end of the sending step until its slot is free */
    double own_ns;     /* the least time between two messages of one connection */
    double shared_ns;  /* for which it holds up another channel's message */
    struct usage round;
};

struct hop hop_of(const struct traffic *traffic, const struct task *task,
                  const struct speeds *speeds, uint64_t payload);

void usage_add(struct usage *usage, const struct usage *more, double times);
/* Of the busiest. */
double usage_ns(const struct usage *usage);

#endif
