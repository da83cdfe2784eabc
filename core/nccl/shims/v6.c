#include "core/nccl/shims/shims.h"

ncclResult_t get_properties_v6(int device, ncclNetProperties_v6_t *out)
{
    struct net_properties properties;
    ncclResult_t result = net_describe_device(device, &properties);
    if (result == ncclSuccess)
        *out = (ncclNetProperties_v6_t){PROPERTIES_V5(properties, ~0)};
    return result;
}

EXPORTED ncclNet_v6_t ncclNetPlugin_v6 = {
    SLOTS_OF_EVERY_VERSION,
    .init = init_v2,
    .getProperties = get_properties_v6,
    .listen = listen_v5,
    .connect = connect_v5,
    .accept = net_accept,
    .regMr = reg_mr_v2,
    .regMrDmaBuf = net_register_dma_buf,
    .isend = isend_v5,
    .irecv = irecv_v5,
    .iflush = net_flush,
};
