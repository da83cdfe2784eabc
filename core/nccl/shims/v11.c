#include "core/nccl/shims/shims.h"

ncclResult_t init_v11(void **context, uint64_t comm_id, ncclNetCommConfig_v11_t *config,
                      ncclDebugLogger_t logger, ncclProfilerCallback_t profiler)
{
    (void)comm_id;
    (void)profiler;
    struct net_context *made;
    ncclResult_t result = net_init(&made, logger);
    if (made && config)
        net_set_traffic_class(made, config->trafficClass);
    *context = made;
    return result;
}

ncclResult_t get_properties_v11(int device, ncclNetProperties_v11_t *out)
{
    struct net_properties properties;
    ncclResult_t result = net_describe_device(device, &properties);
    if (result == ncclSuccess)
        *out = (ncclNetProperties_v11_t){PROPERTIES_V11(properties, device)};
    return result;
}

ncclResult_t listen_v11(void *context, int device, void *handle, void **comm)
{
    return net_listen(context, device, handle, NCCL_NET_HANDLE_MAXSIZE, comm);
}

ncclResult_t connect_v11(void *context, int device, void *handle, void **comm,
                         ncclNetDeviceHandle_t **offload)
{
    (void)offload;
    return net_connect(context, device, handle, comm);
}

ncclResult_t finalize_v11(void *context)
{
    return net_finalize(context);
}

EXPORTED ncclNet_v11_t ncclNetPlugin_v11 = {
    SLOTS_OF_EVERY_VERSION,
    .init = init_v11,
    .getProperties = get_properties_v11,
    .listen = listen_v11,
    .connect = connect_v11,
    .accept = accept_v7,
    .regMr = net_register,
    .regMrDmaBuf = net_register_dma_buf,
    .isend = isend_v10,
    .irecv = irecv_v10,
    .iflush = net_flush,
    .finalize = finalize_v11,
};
