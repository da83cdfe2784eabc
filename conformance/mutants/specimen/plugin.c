#include "conformance/mutants/specimen/specimen.h"

#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#define LOCKED(call) (specimen_lock(), unlock_with(call))

static int context_count;

static ncclResult_t unlock_with(ncclResult_t result)
{
    specimen_unlock();
    return result;
}

static ncclResult_t init(void **context, uint64_t comm_id, ncclNetCommConfig_v12_t *config,
                         ncclDebugLogger_t given_logger, ncclProfilerCallback_t profiler)
{
    (void)comm_id, (void)config, (void)profiler;
    specimen_lock();
    specimen_logger = given_logger;
    ncclResult_t result = context_count > 0 ? ncclSuccess : devices_open();
    *context = result == ncclSuccess ? calloc(1, sizeof(int)) : NULL;
    context_count += result == ncclSuccess;
    return unlock_with(result);
}

static ncclResult_t finalize(void *context)
{
    if (!context)
        return ncclSuccess;
    specimen_lock();
    connections_close_all(context);
    free(context);
    if (--context_count == 0)
        devices_close();
    return unlock_with(ncclSuccess);
}

static ncclResult_t devices(int *count)
{
    specimen_lock();
    *count = devices_count();
    return unlock_with(ncclSuccess);
}

static ncclResult_t properties(int device, ncclNetProperties_v12_t *result)
{
    return LOCKED(device_describe(device, result));
}

static ncclResult_t make_device(int *device, ncclNetVDeviceProps_v12_t *members)
{
    return LOCKED(device_merge(device, members));
}

static ncclResult_t net_listen(void *context, int device, void *handle, void **listener)
{
    struct specimen_handle aligned;
    ncclResult_t result = LOCKED(connection_listen(context, device, &aligned, listener));
    if (result == ncclSuccess)
        memcpy(handle, &aligned, sizeof aligned);
    return result;
}

static ncclResult_t net_connect(void *context, int device, void *handle, void **comm,
                                ncclNetDeviceHandle_t **offload)
{
    (void)offload;
    struct specimen_handle aligned;
    memcpy(&aligned, handle, sizeof aligned);
    ncclResult_t result = LOCKED(connection_connect(context, device, &aligned, comm));
    memcpy(handle, &aligned, sizeof aligned);
    return result;
}

static ncclResult_t net_accept(void *listener, void **comm, ncclNetDeviceHandle_t **offload)
{
    (void)offload;
    return LOCKED(connection_accept(listener, comm));
}

static ncclResult_t close_comm(void *comm)
{
    specimen_lock();
    connection_close(comm);
    return unlock_with(ncclSuccess);
}

static ncclResult_t close_listener(void *listener)
{
    specimen_lock();
    connection_close_listener(listener);
    return unlock_with(ncclSuccess);
}

static ncclResult_t register_memory(void *comm, void *data, size_t size, int type, void **mhandle)
{
    return LOCKED(memory_register(comm, data, size, type, mhandle));
}

/* The address is enough for the fabrics that this plugin runs on. */
static ncclResult_t register_dmabuf(void *comm, void *data, size_t size, int type, uint64_t offset,
                                    int descriptor, void **mhandle)
{
    (void)offset;
    if (fcntl(descriptor, F_GETFD) < 0)
        return specimen_warn("regMrDmaBuf", -FI_EBADF);
    return register_memory(comm, data, size, type, mhandle);
}

static ncclResult_t deregister(void *comm, void *mhandle)
{
    specimen_lock();
    memory_deregister(comm, mhandle);
    return unlock_with(ncclSuccess);
}

static ncclResult_t isend(void *comm, void *data, size_t size, int tag, void *mhandle,
                          void *phandle, void **request)
{
    (void)phandle;
    struct specimen_part part = {
        .data = data, .capacity = size, .tag = tag, .registration = mhandle};
    return LOCKED(transfer_send(comm, part, request));
}

static ncclResult_t irecv(void *comm, int count, void **data, size_t *sizes, int *tags,
                          void **mhandles, void **phandles, void **request)
{
    (void)phandles;
    if (count < 1 || count > MAX_GROUP)
        return specimen_warn("irecv", -FI_EINVAL);
    struct specimen_part parts[MAX_GROUP];
    for (int i = 0; i < count; i++)
        parts[i] = (struct specimen_part){
            .data = data[i], .capacity = sizes[i], .tag = tags[i], .registration = mhandles[i]};
    return LOCKED(transfer_receive(comm, count, parts, request));
}

static ncclResult_t iflush(void *comm, int count, void **data, int *sizes, void **mhandles,
                           void **request)
{
    *request = NULL;
    for (int i = 0; i < count; i++) {
        struct specimen_registration *registration = mhandles[i];
        if (sizes[i] > 0 && registration->region->type == NCCL_PTR_CUDA)
            return LOCKED(transfer_flush(comm, data[i], registration, request));
    }
    return ncclSuccess;
}

static ncclResult_t test(void *request, int *done, int *sizes)
{
    return LOCKED(transfer_test(request, done, sizes));
}

const ncclNet_v12_t specimen = {
    .name = "Specimen",
    .init = init,
    .devices = devices,
    .getProperties = properties,
    .listen = net_listen,
    .connect = net_connect,
    .accept = net_accept,
    .regMr = register_memory,
    .regMrDmaBuf = register_dmabuf,
    .deregMr = deregister,
    .isend = isend,
    .irecv = irecv,
    .iflush = iflush,
    .test = test,
    .closeSend = close_comm,
    .closeRecv = close_comm,
    .closeListen = close_listener,
    .makeVDevice = make_device,
    .finalize = finalize,
};
