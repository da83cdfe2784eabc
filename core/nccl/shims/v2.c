#include "core/nccl/shims/shims.h"

#include <string.h>

ncclResult_t init_v2(ncclDebugLogger_t logger)
{
    return net_init(NULL, logger);
}

ncclResult_t pci_path_v2(int device, char **path)
{
    struct net_properties properties;
    ncclResult_t result = net_describe_device(device, &properties);
    /* NCCL frees it. */
    *path = result == ncclSuccess && properties.pci_path ? strdup(properties.pci_path) : NULL;
    return result;
}

ncclResult_t ptr_support_v2(int device, int *mask)
{
    struct net_properties properties;
    ncclResult_t result = net_describe_device(device, &properties);
    if (result == ncclSuccess)
        *mask = properties.memory_kinds & ~NCCL_PTR_DMABUF;
    return result;
}

ncclResult_t listen_v2(int device, void *handle, void **comm)
{
    return net_listen(NULL, device, handle, NCCL_NET_HANDLE_MAXSIZE_V2, comm);
}

ncclResult_t connect_v2(int device, void *handle, void **comm)
{
    return net_connect_at_once(device, handle, comm);
}

ncclResult_t reg_mr_v2(void *comm, void *data, int size, int kind, void **mhandle)
{
    return size < 0 ? refuse_negative(size, mhandle)
                    : net_register(comm, data, (size_t)size, kind, mhandle);
}

ncclResult_t isend_v2(void *comm, void *data, int size, void *mhandle, void **request)
{
    return size < 0 ? refuse_negative(size, request)
                    : net_send(comm, data, (size_t)size, 0, mhandle, OVERSIZE_FAILS, request);
}

ncclResult_t irecv_v2(void *comm, void *data, int size, void *mhandle, void **request)
{
    return size < 0
               ? refuse_negative(size, request)
               : net_receive(comm, 1, &data, &(size_t){(size_t)size}, &(int){0}, &mhandle, request);
}

ncclResult_t flush_v2(void *comm, void *data, int size, void *mhandle)
{
    void *request;
    ncclResult_t result = net_flush(comm, 1, &data, &size, &mhandle, &request);
    for (int done = !request; !done && result == ncclSuccess;)
        result = net_test(request, &done, NULL);
    return result;
}

EXPORTED ncclNet_v2_t ncclNetPlugin_v2 = {
    SLOTS_OF_EVERY_VERSION,
    .init = init_v2,
    .pciPath = pci_path_v2,
    .ptrSupport = ptr_support_v2,
    .listen = listen_v2,
    .connect = connect_v2,
    .accept = net_accept_waiting,
    .regMr = reg_mr_v2,
    .isend = isend_v2,
    .irecv = irecv_v2,
    .flush = flush_v2,
};
