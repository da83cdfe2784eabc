/* The simulated ranks: each starts NCCL and enqueues the question's operations, as a job would. */
#ifndef RAILYARD_TRACES_NCCL_RANKS_H
#define RAILYARD_TRACES_NCCL_RANKS_H

#include "common/output.h"
#include "traces/nccl/ask.h"

struct nccl_run {
    const struct nccl_question *question;
    struct temporary logs[PLATFORM_MAX_GPUS]; /* of the first host's ranks */
};

/* The first rank's result is one of these, and then a launch for each operation. */
struct nccl_start {
    int version;
    double latency_us;
    char variables[sizeof((struct nccl_answer *)NULL)->variables];
    uint64_t log_size;
};

struct nccl_launch {
    uint64_t blocks;
    uint64_t log_size; /* after it */
    double estimate_us;
};

/* The argument is a struct nccl_run. */
world_function nccl_rank;

#endif
