#include "core/nccl/shims/shims.h"

ncclResult_t get_properties_v9(int device, ncclNetProperties_v9_t *out)
{
    struct net_properties properties;
    ncclResult_t result = net_describe_device(device, &properties);
    if (result == ncclSuccess)
        *out = (ncclNetProperties_v9_t){PROPERTIES_V9(properties, device)};
    return result;
}

ncclResult_t isend_v9(void *comm, void *data, size_t size, int tag, void *mhandle, void **request)
{
    return net_send(comm, data, size, tag, mhandle, OVERSIZE_FAILS, request);
}

/* The hint that completion is optional is declined: a rail may fail with the data on its way. */
ncclResult_t irecv_v9(void *comm, int count, void **data, size_t *sizes, int *tags, void **mhandles,
                      void **request)
{
    return net_receive(comm, count, data, sizes, tags, mhandles, request);
}

EXPORTED ncclNet_v9_t ncclNetPlugin_v9 = {
    SLOTS_OF_EVERY_VERSION,
    .init = init_v2,
    .getProperties = get_properties_v9,
    .listen = listen_v5,
    .connect = connect_v7,
    .accept = accept_v7,
    .regMr = net_register,
    .regMrDmaBuf = net_register_dma_buf,
    .isend = isend_v9,
    .irecv = irecv_v9,
    .iflush = net_flush,
};
