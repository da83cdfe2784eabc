#ifndef RAILYARD_CORE_NCCL_GIN_GROUP_H
#define RAILYARD_CORE_NCCL_GIN_GROUP_H

#include "core/base/list.h"
#include "core/nccl/gin/gin.h"
#include "railyard.h"

#include <stdatomic.h>

struct gin_group {
    ry_context *context;
    ry_comm *testing, *registering; /* NCCL does the two on different threads */
    struct gin_contexts *own;
    struct list windows;
    int64_t linger_ns;
    _Atomic ncclResult_t failure; /* the first of an access; it stays */
};

struct gin_contexts {
    struct list of_process;
    struct gin_group *group;
    int count;
    atomic_uint turn;
    ry_comm *comms[];
};

struct gin_window {
    struct list of_group;
    ry_window *window;
    char *start;
    size_t size;
    bool keeps_order;
    struct region *dma_buf, *exposed;
    /* Of the accesses that have this window as their local side. */
    ry_counter *finished;
    _Atomic uint64_t started;
};

/* Gives NCCL's result for a native call's on this thread, and logs a failure. */
ncclResult_t gin_result(ry_result result, const char *doing);
/* The same for an access, whose failure becomes the group's. Only the first is logged. */
ncclResult_t gin_access_result(struct gin_group *group, ry_result result);

void gin_destroy_all_contexts(const struct gin_group *group);

#endif
