#include "core/nccl/shims/shims.h"

ncclResult_t get_properties_v12(int device, ncclNetProperties_v12_t *out)
{
    struct net_properties properties;
    ncclResult_t result = net_describe_device(device, &properties);
    if (result == ncclSuccess)
        *out = (ncclNetProperties_v12_t){
            PROPERTIES_V11(properties, device),
            .railId = NCCL_NET_ID_UNDEF,
            .planeId = NCCL_NET_ID_UNDEF,
        };
    return result;
}

EXPORTED ncclNet_v12_t ncclNetPlugin_v12 = {
    SLOTS_OF_EVERY_VERSION,
    .init = init_v11,
    .getProperties = get_properties_v12,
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
