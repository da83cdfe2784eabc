/* Starting, connecting and closing. */
#include "core/nccl/gin/group.h"

#include "core/native/context.h"
#include "core/nccl/gin/ring.h"
#include "core/nccl/plugin.h"

#include <stdlib.h>
#include <string.h>

static _Atomic(ncclDebugLogger_t) init_logger;

/* Keeps nothing for the communicator: releases differ in how many inits one finalize follows. */
ncclResult_t gin_init(ncclDebugLogger_t logger, bool has_rival)
{
    atomic_store(&init_logger, logger);
    const struct network *network = plugin_network();
    if (!network)
        return ncclInvalidUsage; /* the job runs on another net plugin */
    const char *refusal = !network->settings.gin ? "RAILYARD_GIN is 0"
                          : has_rival && strncmp(network->provider.name, "verbs", 5) == 0
                              ? "NCCL has its own for this network"
                              : NULL;
    if (refusal) {
        log_line(&nccl_logger, LOG_INFO, "GIN is not offered: %s", refusal);
        return ncclInvalidUsage;
    }
    /* NCCL would move collectives on symmetric windows to GIN, at the NIC's supposed latency. */
    if (!getenv("NCCL_SYM_GIN_KERNELS_ENABLE") && !setenv("NCCL_SYM_GIN_KERNELS_ENABLE", "0", 0))
        log_line(&nccl_logger, LOG_INFO,
                 "sets NCCL_SYM_GIN_KERNELS_ENABLE=0: collectives stay off GIN");
    return ncclSuccess;
}

/* NCCL keeps its GIN plugin for later communicators, even if they choose another net plugin. */
ncclResult_t gin_count_devices(int *count)
{
    ncclResult_t result =
        plugin_network() ? ncclSuccess : net_init(NULL, atomic_load(&init_logger));
    return result ? result : net_count_devices(count);
}

ncclResult_t gin_listen(void *context, int device, void *handle, void **listener)
{
    (void)context;
    *listener = NULL;
    struct ring *ring = calloc(1, sizeof *ring);
    if (!ring)
        return gin_result(report_no_memory(), "cannot listen");
    ring->device = device;
    ncclResult_t result =
        net_init(&ring->net, atomic_load(&init_logger))
            ?: net_listen(ring->net, device, handle, NCCL_NET_HANDLE_MAXSIZE, &ring->listen_comm);
    if (result)
        gin_close_listener(ring);
    else
        *listener = ring;
    return result;
}

ncclResult_t gin_close_listener(void *listener)
{
    struct ring *ring = listener;
    ncclResult_t result = ring ? net_finalize(ring->net) : ncclSuccess;
    free(ring);
    return result;
}

static ry_result join_group(struct gin_group *group, struct ring *ring)
{
    const ry_context_options options = {.size = sizeof options,
                                        .flags = RY_CONTEXT_PROGRESS_THREAD,
                                        .rank = ring->rank,
                                        .ranks = ring->ranks,
                                        .allgather = ring_all_gather,
                                        .allgather_argument = ring};
    const struct embedding embedding = {true, nccl_logger, (unsigned)ring->device};
    ry_result result = context_create(&options, embedding, &group->context);
    ring_close(ring);
    if (result)
        return result;
    group->linger_ns = RY_MILLISECONDS(group->context->network.settings.linger_ms);
    return ry_comm_create(group->context, &group->testing)
               ?: ry_comm_create(group->context, &group->registering);
}

ncclResult_t gin_connect(void *listener, void *handles[], int ranks, int rank, int contexts,
                         void **connected)
{
    *connected = NULL;
    struct ring *ring = listener;
    if (!ring || rank < 0 || rank >= ranks)
        return net_misuse("GIN: cannot connect as rank %d of %d on listener %p", rank, ranks,
                          listener);
    struct gin_group *group = calloc(1, sizeof *group);
    if (!group)
        return gin_result(report_no_memory(), "cannot connect");
    list_init(&group->windows);
    ring->rank = rank;
    ring->ranks = ranks;
    ring->next_handle = handles[(rank + 1) % ranks];
    void *own = NULL;
    ncclResult_t result = gin_result(join_group(group, ring), "cannot connect");
    if (!result && contexts)
        result = gin_create_contexts(group, contexts, &own);
    group->own = own;
    if (result)
        gin_close(group);
    else
        *connected = group;
    return result;
}

/* Closing only warns: an error would keep NCCL from cleaning up the rest. */
ncclResult_t gin_close(void *opaque)
{
    struct gin_group *group = opaque;
    if (!group)
        return ncclSuccess;
    gin_destroy_all_contexts(group);
    list_for_each_safe (window, &group->windows, struct gin_window, of_group)
        gin_deregister(group, window);
    gin_result(ry_context_destroy(group->context), "at close");
    free(group);
    return ncclSuccess;
}

struct gin_contexts *gin_own_contexts(struct gin_group *group)
{
    return group ? group->own : NULL;
}
