#include "core/nccl/shims/shims.h"

ncclResult_t get_properties_v3(int device, ncclNetProperties_v3_t *out)
{
    struct net_properties properties;
    ncclResult_t result = net_describe_device(device, &properties);
    if (result == ncclSuccess)
        *out = (ncclNetProperties_v3_t){PROPERTIES_V3(properties, ~NCCL_PTR_DMABUF)};
    return result;
}

EXPORTED ncclNet_v3_t ncclNetPlugin_v3 = {
    SLOTS_OF_EVERY_VERSION, .init = init_v2,       .getProperties = get_properties_v3,
    .listen = listen_v2,    .connect = connect_v2, .accept = net_accept_waiting,
    .regMr = reg_mr_v2,     .isend = isend_v2,     .irecv = irecv_v2,
    .flush = flush_v2,
};
