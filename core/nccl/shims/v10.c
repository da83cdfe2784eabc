#include "core/nccl/shims/shims.h"

ncclResult_t init_v10(ncclDebugLogger_t logger, ncclProfilerCallback_t profiler)
{
    (void)profiler;
    return net_init(NULL, logger);
}

ncclResult_t connect_v10(int device, ncclNetCommConfig_v10_t *config, void *handle, void **comm,
                         ncclNetDeviceHandle_t **offload)
{
    (void)offload;
    struct net_wishes wishes = {config ? config->trafficClass : NCCL_NET_TRAFFIC_CLASS_UNDEF};
    return net_connect_as(NULL, wishes, device, handle, comm);
}

ncclResult_t isend_v10(void *comm, void *data, size_t size, int tag, void *mhandle, void *phandle,
                       void **request)
{
    (void)phandle;
    return net_send(comm, data, size, tag, mhandle, OVERSIZE_FAILS, request);
}

ncclResult_t irecv_v10(void *comm, int count, void **data, size_t *sizes, int *tags,
                       void **mhandles, void **phandles, void **request)
{
    (void)phandles;
    return net_receive(comm, count, data, sizes, tags, mhandles, request);
}

EXPORTED ncclNet_v10_t ncclNetPlugin_v10 = {
    SLOTS_OF_EVERY_VERSION,
    .init = init_v10,
    .getProperties = get_properties_v9,
    .listen = listen_v5,
    .connect = connect_v10,
    .accept = accept_v7,
    .regMr = net_register,
    .regMrDmaBuf = net_register_dma_buf,
    .isend = isend_v10,
    .irecv = irecv_v10,
    .iflush = net_flush,
};
