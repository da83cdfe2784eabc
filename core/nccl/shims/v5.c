#include "core/nccl/shims/shims.h"

ncclResult_t get_properties_v5(int device, ncclNetProperties_v5_t *out)
{
    struct net_properties properties;
    ncclResult_t result = net_describe_device(device, &properties);
    if (result == ncclSuccess)
        *out = (ncclNetProperties_v5_t){PROPERTIES_V5(properties, ~NCCL_PTR_DMABUF)};
    return result;
}

ncclResult_t listen_v5(int device, void *handle, void **comm)
{
    return net_listen(NULL, device, handle, NCCL_NET_HANDLE_MAXSIZE, comm);
}

ncclResult_t connect_v5(int device, void *handle, void **comm)
{
    struct net_wishes wishes = {NCCL_NET_TRAFFIC_CLASS_UNDEF, .before_accept = true};
    return net_connect_as(NULL, wishes, device, handle, comm);
}

ncclResult_t isend_v5(void *comm, void *data, int size, int tag, void *mhandle, void **request)
{
    return size < 0 ? refuse_negative(size, request)
                    : net_send(comm, data, (size_t)size, tag, mhandle, OVERSIZE_FAILS, request);
}

ncclResult_t irecv_v5(void *comm, int count, void **data, int *sizes, int *tags, void **mhandles,
                      void **request)
{
    size_t wide[NET_GROUP_MAX] = {0};
    for (int i = 0; i < count && i < NET_GROUP_MAX; i++) {
        if (sizes[i] < 0)
            return refuse_negative(sizes[i], request);
        wide[i] = (size_t)sizes[i];
    }
    return net_receive(comm, count, data, wide, tags, mhandles, request);
}

EXPORTED ncclNet_v5_t ncclNetPlugin_v5 = {
    SLOTS_OF_EVERY_VERSION, .init = init_v2,       .getProperties = get_properties_v5,
    .listen = listen_v5,    .connect = connect_v5, .accept = net_accept,
    .regMr = reg_mr_v2,     .isend = isend_v5,     .irecv = irecv_v5,
    .iflush = net_flush,
};
