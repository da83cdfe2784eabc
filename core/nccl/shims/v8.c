#include "core/nccl/shims/shims.h"

/* With regIsGlobal, NCCL 2.20 to 2.23 rely on oversized sends being truncated. That rules out eager
 * sends, so it is offered only where it buys something: GPU buffers sent in place. */
ncclResult_t get_properties_v8(int device, ncclNetProperties_v8_t *out)
{
    struct net_properties properties;
    ncclResult_t result = net_describe_device(device, &properties);
    if (result == ncclSuccess)
        *out = (ncclNetProperties_v8_t){
            PROPERTIES_V7(properties),
            .regIsGlobal = (properties.memory_kinds & NCCL_PTR_CUDA) != 0,
        };
    return result;
}

ncclResult_t isend_v8(void *comm, void *data, int size, int tag, void *mhandle, void **request)
{
    return size < 0 ? refuse_negative(size, request)
                    : net_send(comm, data, (size_t)size, tag, mhandle, OVERSIZE_TRUNCATES_WITH_GPUS,
                               request);
}

EXPORTED ncclNet_v8_t ncclNetPlugin_v8 = {
    SLOTS_OF_EVERY_VERSION,
    .init = init_v2,
    .getProperties = get_properties_v8,
    .listen = listen_v5,
    .connect = connect_v7,
    .accept = accept_v7,
    .regMr = net_register,
    .regMrDmaBuf = net_register_dma_buf,
    .isend = isend_v8,
    .irecv = irecv_v5,
    .iflush = net_flush,
};
