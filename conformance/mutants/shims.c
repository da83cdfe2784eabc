/* Versions 4 and 8 over version 12: between them every change of handle size and integer width. */
#include "conformance/mutants/mutant.h"

#include <string.h>

static ncclNet_v12_t *const newest = &ncclNetPlugin_v12;
static void *only_context;

static ncclResult_t init_v8(ncclDebugLogger_t logger)
{
    static ncclNetCommConfig_v12_t config = {NCCL_NET_TRAFFIC_CLASS_UNDEF};
    return only_context ? ncclSuccess : newest->init(&only_context, 0, &config, logger, NULL);
}

static ncclResult_t init_v4(ncclDebugLogger_t logger)
{
    specimen_connects_lazily = true;
    return init_v8(logger);
}

__attribute__((destructor)) static void unload(void)
{
    specimen.finalize(only_context);
}

static ncclResult_t devices(int *count)
{
    return newest->devices(count);
}

static ncclResult_t properties_v8(int device, ncclNetProperties_v8_t *result)
{
    ncclNetProperties_v12_t all = {0};
    ncclResult_t status = newest->getProperties(device, &all);
    *result = (ncclNetProperties_v8_t){
        .name = all.name,
        .guid = all.guid,
        .ptrSupport = all.ptrSupport,
        .regIsGlobal = all.regIsGlobal,
        .speed = mutant_is("v8-speed-in-gigabits") ? all.speed / 1000 : all.speed,
        .port = all.port,
        .maxComms = all.maxComms,
        .maxRecvs = all.maxRecvs,
    };
    return status;
}

static ncclResult_t properties_v4(int device, ncclNetProperties_v4_t *result)
{
    ncclNetProperties_v12_t all = {0};
    ncclResult_t status = newest->getProperties(device, &all);
    if (mutant_is("v4-writes-v6-properties"))
        ((volatile ncclNetProperties_v6_t *)result)->maxRecvs = 1;
    *result = (ncclNetProperties_v4_t){
        all.name,  all.pciPath, all.guid,     all.ptrSupport & ~NCCL_PTR_DMABUF,
        all.speed, all.port,    all.maxComms,
    };
    return status;
}

static ncclResult_t listen_v8(int device, void *handle, void **listener)
{
    return newest->listen(only_context, device, handle, listener);
}

static ncclResult_t listen_v4(int device, void *handle, void **listener)
{
    char whole[NCCL_NET_HANDLE_MAXSIZE] = {0};
    ncclResult_t status = listen_v8(device, whole, listener);
    memcpy(handle, whole,
           mutant_is("v4-handle-too-long") ? HANDLE_BYTES : NCCL_NET_HANDLE_MAXSIZE_V2);
    return status;
}

static ncclResult_t connect_v8(int device, void *handle, void **comm,
                               ncclNetDeviceHandle_t **offload)
{
    return newest->connect(only_context, device, handle, comm, offload);
}

static ncclResult_t connect_v4(int device, void *handle, void **comm)
{
    char whole[NCCL_NET_HANDLE_MAXSIZE] = {0};
    memcpy(whole, handle, NCCL_NET_HANDLE_MAXSIZE_V2);
    return connect_v8(device, whole, comm, NULL);
}

static ncclResult_t accept_v8(ACCEPT)
{
    return newest->accept(listener, comm, offload);
}

static ncclResult_t accept_v4(void *listener, void **comm)
{
    return accept_v8(listener, comm, NULL);
}

static ncclResult_t register_v8(REGISTER)
{
    if (mutant_is("v8-length-through-int"))
        size = (size_t)(int)size;
    if (mutant_is("v8-length-through-unsigned"))
        size = (unsigned)size;
    return newest->regMr(comm, data, size, type, mhandle);
}

static ncclResult_t register_v4(void *comm, void *data, int size, int type, void **mhandle)
{
    return newest->regMr(comm, data, size, type, mhandle);
}

static ncclResult_t register_dmabuf(void *comm, void *data, size_t size, int type, uint64_t offset,
                                    int descriptor, void **mhandle)
{
    return newest->regMrDmaBuf(comm, data, size, type, offset, descriptor, mhandle);
}

static ncclResult_t deregister(void *comm, void *mhandle)
{
    return newest->deregMr(comm, mhandle);
}

static ncclResult_t isend_v8(void *comm, void *data, int size, int tag, void *mhandle,
                             void **request)
{
    return newest->isend(comm, data, size, tag, mhandle, NULL, request);
}

static ncclResult_t isend_v4(void *comm, void *data, int size, void *mhandle, void **request)
{
    return isend_v8(comm, data, size, 0, mhandle, request);
}

static ncclResult_t irecv_v8(void *comm, int count, void **data, int *sizes, int *tags,
                             void **mhandles, void **request)
{
    size_t wide[MAX_GROUP];
    if (count < 1 || count > MAX_GROUP)
        return ncclInternalError;
    for (int i = 0; i < count; i++)
        wide[i] = sizes[i];
    if (mutant_is("v8-reads-sizes-as-size_t"))
        memcpy(wide, sizes, count * sizeof *wide);
    return newest->irecv(comm, count, data, wide, tags, mhandles, NULL, request);
}

static ncclResult_t irecv_v4(void *comm, void *data, int size, void *mhandle, void **request)
{
    return newest->irecv(comm, 1, &data, &(size_t){size}, &(int){0}, &mhandle, NULL, request);
}

static ncclResult_t iflush_v8(IFLUSH)
{
    return newest->iflush(comm, count, data, sizes, mhandles, request);
}

static ncclResult_t iflush_v4(void *comm, void *data, int size, void *mhandle, void **request)
{
    return iflush_v8(comm, 1, &data, &size, &mhandle, request);
}

static ncclResult_t test(TEST)
{
    return newest->test(request, done, sizes);
}

static ncclResult_t close_send(void *comm)
{
    return newest->closeSend(comm);
}

static ncclResult_t close_receive(void *comm)
{
    return newest->closeRecv(comm);
}

static ncclResult_t close_listener(void *listener)
{
    return newest->closeListen(listener);
}

__attribute__((visibility("default"))) const ncclNet_v8_t ncclNetPlugin_v8 = {
    .name = "Specimen",
    .init = init_v8,
    .devices = devices,
    .getProperties = properties_v8,
    .listen = listen_v8,
    .connect = connect_v8,
    .accept = accept_v8,
    .regMr = register_v8,
    .regMrDmaBuf = register_dmabuf,
    .deregMr = deregister,
    .isend = isend_v8,
    .irecv = irecv_v8,
    .iflush = iflush_v8,
    .test = test,
    .closeSend = close_send,
    .closeRecv = close_receive,
    .closeListen = close_listener,
};

__attribute__((visibility("default"))) const ncclNet_v4_t ncclNetPlugin_v4 = {
    .name = "Specimen",
    .init = init_v4,
    .devices = devices,
    .getProperties = properties_v4,
    .listen = listen_v4,
    .connect = connect_v4,
    .accept = accept_v4,
    .regMr = register_v4,
    .deregMr = deregister,
    .isend = isend_v4,
    .irecv = irecv_v4,
    .iflush = iflush_v4,
    .test = test,
    .closeSend = close_send,
    .closeRecv = close_receive,
    .closeListen = close_listener,
};
