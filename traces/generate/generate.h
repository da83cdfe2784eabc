/* Synthetic traces: one collective at a range of sizes, or the pattern of a training job. */
#ifndef RAILYARD_TRACES_GENERATE_GENERATE_H
#define RAILYARD_TRACES_GENERATE_GENERATE_H

#include "common/error.h"

#include <stdint.h>

struct generate_options {
    const char *operation;
    uint64_t ranks, ranks_per_node, channels, root; /* 0 channels: NCCL's usual number */
    uint64_t bytes, max_bytes, factor;              /* 0 max_bytes: one size */
    uint64_t steps;
    const char *algorithm, *protocol; /* NULL or "auto": NCCL's choice */
};

bool generate_trace(const char *path, const struct generate_options *options, struct error *error);

#endif
