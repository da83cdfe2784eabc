/* The entry points of libcuda. */
#include "sim/engine/engine.h"
#include "sim/gpu/cuda.h"
#include "sim/gpu/memory.h"

#include <string.h>

static int succeed(void)
{
    return CUDA_OK;
}

static int unsupported(void)
{
    return CUDA_NOT_SUPPORTED;
}

static int initialise(void)
{
    return cuda_device_count(&(int){0});
}

static int status_text(int status, const char **text)
{
    *text = cuda_status_text(status);
    return CUDA_OK;
}

static int get_address(const char *name, void **function)
{
    cuda_lookup(name, function, NULL);
    return *function ? CUDA_OK : CUDA_NOT_FOUND;
}

static int get_address_v2(const char *name, void **function, int version, uint64_t flags,
                          int *found)
{
    (void)version, (void)flags;
    return cuda_lookup(name, function, found);
}

static int device_get(int *device, int gpu)
{
    *device = gpu;
    return cuda_device_attribute(&(int){0}, 0, gpu);
}

int cuda_can_access_peer(int *can, int gpu, int peer)
{
    *can = gpu != peer;
    return cuda_check_gpu(gpu) ?: cuda_check_gpu(peer);
}

static int context_get(uintptr_t *context)
{
    return context ? cuda_context_retain(context, cuda_current_gpu()) : CUDA_OK;
}

static int context_set(uintptr_t context)
{
    return context ? cuda_set_device((int)context - 1) : CUDA_OK;
}

static int pointer_attribute(void *value, int attribute, void *pointer)
{
    const struct sim_allocation *device = sim_device_find(pointer, 1);
    const struct host_allocation *managed = cuda_find_managed(pointer);
    bool known = device || cuda_is_pinned(pointer);
    int gpu = device ? device->gpu : managed ? managed->gpu : cuda_current_gpu();
    bool synchronous = device ? device->synchronous : managed && managed->synchronous;
    uint64_t id = device ? device->id : managed ? managed->id : 0;
    const struct {
        size_t size;
        uint64_t value;
    } answers[] = {
        [1] = {8, device && (device->segment || device->pooled) ? 0 : gpu + 1}, /* context */
        [2] = {4, device || managed ? 2 : 1},                                   /* memory type */
        [3] = {8, (uintptr_t)pointer},                                          /* device pointer */
        [4] = {8, device ? 0 : (uintptr_t)pointer},                             /* host pointer */
        [6] = {4, synchronous},                           /* synchronous memory operations */
        [7] = {8, id},                                    /* buffer */
        [8] = {4, managed != NULL},                       /* managed */
        [9] = {4, gpu},                                   /* device */
        [11] = {8, device ? (uintptr_t)device->base : 0}, /* start of the range */
        [12] = {8, device ? device->size : 0},            /* size of the range */
    };
    if ((size_t)attribute >= sizeof answers / sizeof *answers || !answers[attribute].size)
        sim_fail(SIM_UNSUPPORTED, "it asks for CUDA pointer attribute %d, which the fake GPU lacks",
                 attribute);
    memcpy(value, known ? &answers[attribute].value : &(uint64_t){0}, answers[attribute].size);
    return known ? CUDA_OK : CUDA_INVALID_VALUE;
}

/* Unlike the single query, this one answers for ordinary memory too, with zeroes. */
static int pointer_attributes(unsigned count, const int *attributes, void **values, void *pointer)
{
    if (cuda_is_struck())
        return CUDA_OUT_OF_MEMORY;
    for (unsigned i = 0; i < count; i++)
        pointer_attribute(values[i], attributes[i], pointer);
    return CUDA_OK;
}

static int set_pointer_attribute(const unsigned *value, int attribute, void *pointer)
{
    enum {
        SYNC_MEMOPS = 6
    };
    struct sim_allocation *device = sim_device_find(pointer, 1);
    struct host_allocation *managed = cuda_find_managed(pointer);
    if (attribute != SYNC_MEMOPS || !(device || cuda_is_pinned(pointer)))
        return CUDA_INVALID_VALUE;
    if (device && device->segment)
        return CUDA_NOT_SUPPORTED;
    if (device || managed)
        *(device ? &device->synchronous : &managed->synchronous) = *value;
    return CUDA_OK;
}

/* In a cuMem range, that of one mapping. */
static int address_range(void **base, size_t *size, const char *pointer)
{
    const struct sim_allocation *allocation = sim_device_find(pointer, 1);
    if (!allocation)
        return CUDA_NOT_FOUND;
    size_t length = allocation->segment ? allocation->segment : allocation->size;
    if (base)
        *base = allocation->base + (pointer - allocation->base) / length * length;
    if (size)
        *size = length;
    return CUDA_OK;
}

static int export_dmabuf(int *descriptor, void *start, size_t size)
{
    if (cuda_is_struck())
        return CUDA_OUT_OF_MEMORY;
    if (!sim_config()->platform.gpu_direct)
        return CUDA_NOT_SUPPORTED;
    if (((uintptr_t)start | size) % 4096)
        return CUDA_INVALID_VALUE;
    *descriptor = sim_device_export(start, size);
    return *descriptor < 0 ? CUDA_INVALID_VALUE : CUDA_OK;
}

static int range_free(void *start)
{
    return sim_device_free(start) ? CUDA_OK : CUDA_INVALID_VALUE;
}

static int wait_32(struct stream *stream, void *address, uint32_t value, int test)
{
    return cuda_wait_value(stream, address, value, sizeof value, test);
}

static int wait_64(struct stream *stream, void *address, uint64_t value, int test)
{
    return cuda_wait_value(stream, address, value, sizeof value, test);
}

static int write_32(struct stream *stream, void *address, uint32_t value)
{
    return cuda_write_value(stream, address, value, sizeof value);
}

static int write_64(struct stream *stream, void *address, uint64_t value)
{
    return cuda_write_value(stream, address, value, sizeof value);
}

// clang-format off
#define ROW(name, function) {#name, (void *)(function)}
// clang-format on

const struct sim_symbol cuda_driver_symbols[] = {
    ROW(cuInit, initialise),
    ROW(cuDriverGetVersion, cuda_version),
    ROW(cuGetErrorString, status_text),
    ROW(cuGetErrorName, status_text),
    ROW(cuGetProcAddress, get_address),
    ROW(cuGetProcAddress_v2, get_address_v2),
    ROW(cuDeviceGet, device_get),
    ROW(cuDeviceCanAccessPeer, cuda_can_access_peer),
    ROW(cuDeviceGetCount, cuda_device_count),
    ROW(cuDeviceGetAttribute, cuda_device_attribute),
    ROW(cuDeviceGetPCIBusId, cuda_bus_id),
    ROW(cuDevicePrimaryCtxRetain, cuda_context_retain),
    ROW(cuDevicePrimaryCtxRelease, succeed),
    ROW(cuCtxGetDevice, cuda_get_device),
    ROW(cuCtxGetCurrent, context_get),
    ROW(cuCtxSetCurrent, context_set),
    ROW(cuCtxPushCurrent, cuda_context_push),
    ROW(cuCtxPopCurrent, cuda_context_pop),
    ROW(cuCtxGetFlags, cuda_context_get_flags),
    ROW(cuCtxSetFlags, cuda_context_set_flags),
    ROW(cuCtxGetStreamPriorityRange, cuda_priority_range),
    ROW(cuDevicePrimaryCtxGetState, cuda_context_state),
    ROW(cuCtxSynchronize, cuda_synchronize),
    ROW(cuThreadExchangeStreamCaptureMode, cuda_exchange_capture_mode),
    ROW(cuFlushGPUDirectRDMAWrites, cuda_flush_writes),
    ROW(cuPointerGetAttribute, pointer_attribute),
    ROW(cuPointerGetAttributes, pointer_attributes),
    ROW(cuPointerSetAttribute, set_pointer_attribute),
    ROW(cuMemGetAddressRange, address_range),
    ROW(cuMemGetHandleForAddressRange, export_dmabuf),
    ROW(cuMemAlloc, cuda_malloc),
    ROW(cuMemAllocManaged, cuda_malloc_managed),
    ROW(cuMemFree, cuda_free),
    ROW(cuMemAllocHost, cuda_host_alloc),
    ROW(cuMemHostAlloc, cuda_host_alloc),
    ROW(cuMemFreeHost, cuda_host_free),
    ROW(cuMemHostRegister, cuda_host_register),
    ROW(cuMemHostUnregister, cuda_host_unregister),
    ROW(cuMemHostGetDevicePointer, cuda_host_device_pointer),
    ROW(cuMemGetAllocationGranularity, cuda_granularity),
    ROW(cuMemCreate, cuda_physical_create),
    ROW(cuMemRelease, succeed),
    ROW(cuMemAddressReserve, cuda_malloc),
    ROW(cuMemAddressFree, range_free),
    ROW(cuMemMap, cuda_physical_map),
    ROW(cuMemUnmap, succeed),
    ROW(cuMemSetAccess, succeed),
    ROW(cuMemRetainAllocationHandle, unsupported),
    ROW(cuMemcpy, cuda_copy),
    ROW(cuMemcpyHtoD, cuda_copy),
    ROW(cuMemcpyDtoH, cuda_copy),
    ROW(cuMemcpyDtoD, cuda_copy),
    ROW(cuMemcpyAsync, cuda_copy_async),
    ROW(cuMemcpyHtoDAsync, cuda_copy_async),
    ROW(cuMemcpyDtoHAsync, cuda_copy_async),
    ROW(cuMemcpyDtoDAsync, cuda_copy_async),
    ROW(cuMemsetD8, cuda_fill),
    ROW(cuMemsetD8Async, cuda_fill_async),
    ROW(cuStreamCreate, cuda_stream_create),
    ROW(cuStreamCreateWithPriority, cuda_stream_create),
    ROW(cuStreamDestroy, cuda_stream_destroy),
    ROW(cuStreamQuery, cuda_stream_query),
    ROW(cuStreamSynchronize, cuda_stream_synchronize),
    ROW(cuStreamWaitEvent, cuda_stream_wait_event),
    ROW(cuStreamIsCapturing, cuda_stream_is_capturing),
    ROW(cuStreamBeginCapture, cuda_stream_begin_capture),
    ROW(cuStreamEndCapture, cuda_stream_end_capture),
    ROW(cuStreamGetCtx, cuda_stream_context),
    ROW(cuStreamWaitValue32, wait_32),
    ROW(cuStreamWaitValue64, wait_64),
    ROW(cuStreamWriteValue32, write_32),
    ROW(cuStreamWriteValue64, write_64),
    ROW(cuLaunchHostFunc, cuda_host_function),
    ROW(cuEventCreate, cuda_event_create),
    ROW(cuEventDestroy, cuda_event_destroy),
    ROW(cuEventRecord, cuda_event_record),
    ROW(cuEventQuery, cuda_event_query),
    ROW(cuEventSynchronize, cuda_event_synchronize),
    {NULL, NULL},
};
