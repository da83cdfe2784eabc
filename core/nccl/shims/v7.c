#include "core/nccl/shims/shims.h"

ncclResult_t get_properties_v7(int device, ncclNetProperties_v7_t *out)
{
    struct net_properties properties;
    ncclResult_t result = net_describe_device(device, &properties);
    if (result == ncclSuccess)
        *out = (ncclNetProperties_v7_t){PROPERTIES_V7(properties)};
    return result;
}

ncclResult_t connect_v7(int device, void *handle, void **comm, ncclNetDeviceHandle_t **offload)
{
    (void)offload;
    return net_connect(NULL, device, handle, comm);
}

ncclResult_t accept_v7(void *listen_comm, void **comm, ncclNetDeviceHandle_t **offload)
{
    (void)offload;
    return net_accept(listen_comm, comm);
}

EXPORTED ncclNet_v7_t ncclNetPlugin_v7 = {
    SLOTS_OF_EVERY_VERSION,
    .init = init_v2,
    .getProperties = get_properties_v7,
    .listen = listen_v5,
    .connect = connect_v7,
    .accept = accept_v7,
    .regMr = reg_mr_v2,
    .regMrDmaBuf = net_register_dma_buf,
    .isend = isend_v5,
    .irecv = irecv_v5,
    .iflush = net_flush,
};
