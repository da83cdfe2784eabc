/* The entry points of libcudart. Trailing arguments that change nothing here are left unnamed:
 * the calling convention lets a callee ignore them. */
#include "sim/engine/thread.h"
#include "sim/gpu/cuda.h"
#include "sim/gpu/memory.h"

/* The runtime keeps each thread's last error. */
static int noted(int status)
{
    if (status && status != CUDA_NOT_READY)
        thread_current->gpu.error = status;
    return status;
}

static int take_error(bool clear)
{
    int status = thread_current->gpu.error;
    if (clear)
        thread_current->gpu.error = CUDA_OK;
    return status;
}

struct pointer_attributes {
    enum {
        UNREGISTERED,
        HOST,
        DEVICE,
        MANAGED
    } type;
    int gpu;
    const void *device, *host;
};

static int describe_pointer(struct pointer_attributes *attributes, const void *pointer)
{
    const struct sim_allocation *allocation = sim_device_find(pointer, 1);
    const struct host_allocation *managed = cuda_find_managed(pointer);
    if (allocation)
        *attributes = (struct pointer_attributes){DEVICE, allocation->gpu, pointer, NULL};
    else if (managed)
        *attributes = (struct pointer_attributes){MANAGED, managed->gpu, pointer, pointer};
    else if (cuda_is_pinned(pointer))
        *attributes = (struct pointer_attributes){HOST, cuda_current_gpu(), pointer, pointer};
    else
        *attributes = (struct pointer_attributes){UNREGISTERED, -2, NULL, pointer};
    return sim_config()->platform.gpus ? CUDA_OK : CUDA_NO_DEVICE;
}

// clang-format off
#define CALLS(X) \
    X(cudaRuntimeGetVersion, (int *version), cuda_version(version)) \
    X(cudaDriverGetVersion, (int *version), cuda_version(version)) \
    X(cudaGetDriverEntryPoint, (const char *name, void **function, uint64_t flags, int *found), \
      ((void)flags, cuda_lookup(name, function, found))) \
    X(cudaGetDriverEntryPointByVersion, \
      (const char *name, void **function, unsigned version, uint64_t flags, int *found), \
      ((void)version, (void)flags, cuda_lookup(name, function, found))) \
    X(cudaGetDeviceCount, (int *count), cuda_device_count(count)) \
    X(cudaGetDevice, (int *gpu), cuda_get_device(gpu)) \
    X(cudaSetDevice, (int gpu), cuda_set_device(gpu)) \
    X(cudaDeviceGetAttribute, (int *value, int which, int gpu), \
      cuda_device_attribute(value, which, gpu)) \
    X(cudaDeviceGetPCIBusId, (char *text, int size, int gpu), cuda_bus_id(text, size, gpu)) \
    X(cudaDeviceGetStreamPriorityRange, (int *least, int *most), \
      cuda_priority_range(least, most)) \
    X(cudaDeviceFlushGPUDirectRDMAWrites, (void), cuda_flush_writes()) \
    X(cudaDeviceSynchronize, (void), cuda_synchronize()) \
    X(cudaThreadExchangeStreamCaptureMode, (int *mode), cuda_exchange_capture_mode(mode)) \
    X(cudaPointerGetAttributes, (struct pointer_attributes *attributes, const void *pointer), \
      describe_pointer(attributes, pointer)) \
    X(cudaMalloc, (void **device, size_t size), cuda_malloc(device, size)) \
    X(cudaMallocManaged, (void **memory, size_t size), cuda_malloc_managed(memory, size)) \
    X(cudaMallocAsync, (void **device, size_t size), cuda_malloc_pooled(device, size)) \
    X(cudaFree, (void *device), cuda_free(device)) \
    X(cudaHostAlloc, (void **host, size_t size), cuda_host_alloc(host, size)) \
    X(cudaMallocHost, (void **host, size_t size), cuda_host_alloc(host, size)) \
    X(cudaFreeHost, (void *host), cuda_host_free(host)) \
    X(cudaHostRegister, (void *host, size_t size), cuda_host_register(host, size)) \
    X(cudaHostUnregister, (void *host), cuda_host_unregister(host)) \
    X(cudaHostGetDevicePointer, (void **device, void *host), \
      cuda_host_device_pointer(device, host)) \
    X(cudaMemcpy, (void *to, const void *from, size_t size), cuda_copy(to, from, size)) \
    X(cudaMemcpyAsync, (void *to, const void *from, size_t size, int kind, void *stream), \
      ((void)kind, cuda_copy_async(to, from, size, stream))) \
    X(cudaMemset, (void *to, int byte, size_t size), cuda_fill(to, byte, size)) \
    X(cudaMemsetAsync, (void *to, int byte, size_t size, void *stream), \
      cuda_fill_async(to, byte, size, stream)) \
    X(cudaStreamCreate, (void *stream), cuda_stream_create(stream, 0)) \
    X(cudaStreamCreateWithFlags, (void *stream, int flags), cuda_stream_create(stream, flags)) \
    X(cudaStreamCreateWithPriority, (void *stream, int flags), cuda_stream_create(stream, flags)) \
    X(cudaStreamDestroy, (void *stream), cuda_stream_destroy(stream)) \
    X(cudaStreamQuery, (void *stream), cuda_stream_query(stream)) \
    X(cudaStreamSynchronize, (void *stream), cuda_stream_synchronize(stream)) \
    X(cudaStreamWaitEvent, (void *stream, void *event), cuda_stream_wait_event(stream, event)) \
    X(cudaStreamIsCapturing, (void *stream, int *is), cuda_stream_is_capturing(stream, is)) \
    X(cudaStreamBeginCapture, (void *stream, int mode), cuda_stream_begin_capture(stream, mode)) \
    X(cudaStreamEndCapture, (void *stream, void **graph), cuda_stream_end_capture(stream, graph)) \
    X(cudaLaunchHostFunc, (void *stream, void (*function)(void *), void *argument), \
      cuda_host_function(stream, function, argument)) \
    X(cudaEventCreate, (void *event), cuda_event_create(event)) \
    X(cudaEventCreateWithFlags, (void *event), cuda_event_create(event)) \
    X(cudaEventDestroy, (void *event), cuda_event_destroy(event)) \
    X(cudaEventRecord, (void *event, void *stream), cuda_event_record(event, stream)) \
    X(cudaEventQuery, (void *event), cuda_event_query(event)) \
    X(cudaEventSynchronize, (void *event), cuda_event_synchronize(event))

#define DEFINE(name, parameters, result) static int name parameters { return noted(result); }
#define ROW(name, parameters, result) {#name, (void *)(name)},
// clang-format on

CALLS(DEFINE)

static int cudaGetLastError(void)
{
    return take_error(true);
}

static int cudaPeekAtLastError(void)
{
    return take_error(false);
}

/* A library with kernels announces them as it loads, whether or not any will run. */
static void *note_nothing(void)
{
    return NULL;
}

const struct sim_symbol cuda_runtime_symbols[] = {
    {"__cudaRegisterFatBinary", (void *)note_nothing},
    {"__cudaRegisterFatBinaryEnd", (void *)note_nothing},
    {"__cudaRegisterFunction", (void *)note_nothing},
    {"__cudaRegisterVar", (void *)note_nothing},
    {"__cudaUnregisterFatBinary", (void *)note_nothing},
    {"cudaGetLastError", (void *)cudaGetLastError},
    {"cudaPeekAtLastError", (void *)cudaPeekAtLastError},
    {"cudaGetErrorString", (void *)cuda_status_text},
    {"cudaGetErrorName", (void *)cuda_status_text},
    CALLS(ROW){NULL, NULL},
};
