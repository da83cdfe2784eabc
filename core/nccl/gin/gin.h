/* GIN and RMA in proxy mode, once, on the native API's windows. Each table is a shim over this.
 *
 * A collComm is a group: one native context, on an endpoint of its own, so that nothing here shares
 * a lock or a lane with collectives. Each of NCCL's contexts is a native communicator. Nothing is
 * allocated or started before the first listen. */
#ifndef RAILYARD_CORE_NCCL_GIN_GIN_H
#define RAILYARD_CORE_NCCL_GIN_GIN_H

#include "nccl/gin.h"

struct gin_group;
struct gin_contexts;
struct gin_window;

struct gin_place {
    struct gin_window *window;
    uint64_t offset;
};

struct gin_access {
    struct gin_contexts *contexts;
    int context;
    uint32_t rank;
    struct gin_place from, to;
    size_t size;
};

struct gin_signal {
    struct gin_place word;
    uint64_t value;
    uint32_t operation;
};

/* `has_rival` says that this NCCL falls back to its own plugin for InfiniBand if we decline. */
ncclResult_t gin_init(ncclDebugLogger_t logger, bool has_rival);
ncclResult_t gin_count_devices(int *count);

ncclResult_t gin_listen(void *context, int device, void *handle, void **listener);
ncclResult_t gin_close_listener(void *listener);
/* The group comes with `contexts` of its own, for the versions that create none. */
ncclResult_t gin_connect(void *listener, void *handles[], int ranks, int rank, int contexts,
                         void **group);
ncclResult_t gin_close(void *group);
struct gin_contexts *gin_own_contexts(struct gin_group *group);

ncclResult_t gin_create_contexts(struct gin_group *group, int count, void **contexts);
ncclResult_t gin_destroy_contexts(void *contexts);

/* `descriptor` is a DMA-BUF in which the range starts at `offset`, or -1. */
ncclResult_t gin_register(void *group, void *data, size_t size, int kind, uint64_t offset,
                          int descriptor, uint64_t flags, void **window);
ncclResult_t gin_deregister(void *group, void *window);

/* `signal` may be NULL. Every signal is strong. */
ncclResult_t gin_put(const struct gin_access *access, const struct gin_signal *signal,
                     void **request);
ncclResult_t gin_get(const struct gin_access *access, void **request);
ncclResult_t gin_test(void *group, void *request, int *done);
ncclResult_t gin_progress(void *contexts);
ncclResult_t gin_query_error(void *contexts, bool *has_error);

#endif
