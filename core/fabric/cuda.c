#include "core/fabric/cuda.h"

#include "core/base/numbers.h"

#include <ctype.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    NOT_INITIALIZED = 3, /* after a fork */
    DEINITIALIZED = 4,   /* at exit */
    MEMORY_TYPE_DEVICE = 2,
    CAPTURE_MODE_RELAXED = 2,
    CONTEXT_SYNC_MEMOPS = 0x80,
};

enum pointer_attribute {
    ATTRIBUTE_CONTEXT = 1,
    ATTRIBUTE_MEMORY_TYPE = 2,
    ATTRIBUTE_SYNC_MEMOPS = 6,
    ATTRIBUTE_BUFFER_ID = 7,
    ATTRIBUTE_IS_MANAGED = 8,
    ATTRIBUTE_DEVICE = 9,
};

static struct cuda_driver shared;

static struct {
    int device_count;
    int (*init)(unsigned flags);
    int (*count_devices)(int *count);
    int (*bus_id)(char *text, int size, int device); /* may be NULL */
    int (*error_text)(int status, const char **text);
    int (*attributes_of)(unsigned count, const int *which, void **values, const void *pointer);
    int (*set_attribute)(const void *value, int which, const void *pointer);
    int (*address_range)(char **base, size_t *size, const void *pointer);
    int (*push_context)(struct CUctx_st *context);
    int (*pop_context)(struct CUctx_st **context);
    int (*exchange_capture_mode)(int *mode);
    int (*context_flags)(unsigned *flags);
    int (*set_context_flags)(unsigned flags); /* NULL before CUDA 12.1 */
} own;

static void open_driver(void)
{
    static const struct {
        const char *name;
        void *place;
        bool optional;
    } functions[] = {
        {"cuInit", &own.init},
        {"cuDeviceGetCount", &own.count_devices},
        {"cuDeviceGetPCIBusId", &own.bus_id, true},
        {"cuGetErrorString", &own.error_text},
        {"cuPointerGetAttributes", &own.attributes_of},
        {"cuPointerSetAttribute", &own.set_attribute},
        {"cuMemGetAddressRange_v2", &own.address_range},
        {"cuCtxPushCurrent_v2", &own.push_context},
        {"cuCtxPopCurrent_v2", &own.pop_context},
        {"cuThreadExchangeStreamCaptureMode", &own.exchange_capture_mode},
        {"cuCtxGetFlags", &own.context_flags},
        {"cuCtxSetFlags", &own.set_context_flags, true},
        {"cuCtxGetDevice", &shared.context_device},
        {"cuDevicePrimaryCtxRetain", &shared.retain_primary},
        {"cuDevicePrimaryCtxRelease_v2", &shared.release_primary},
        {"cuMemHostAlloc", &shared.host_alloc},
        {"cuMemFreeHost", &shared.free_host},
        {"cuCtxGetStreamPriorityRange", &shared.priority_range},
        {"cuStreamCreateWithPriority", &shared.stream_create},
        {"cuStreamDestroy_v2", &shared.stream_destroy},
        {"cuStreamGetCtx", &shared.stream_context},
        {"cuStreamQuery", &shared.stream_query},
        {"cuStreamSynchronize", &shared.stream_synchronize},
        {"cuStreamIsCapturing", &shared.stream_is_capturing},
        {"cuMemcpyAsync", &shared.copy_async},
        {"cuEventCreate", &shared.event_create},
        {"cuEventDestroy_v2", &shared.event_destroy},
        {"cuEventRecord", &shared.event_record},
        {"cuEventQuery", &shared.event_query},
        {"cuStreamWaitValue32_v2", &shared.wait_value, true},
    };
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function && !functions[i].optional)
            return;
        *(void **)functions[i].place = function;
    }
    if (own.init(0) != 0 || own.count_devices(&own.device_count) != 0)
        own.device_count = 0;
}

int cuda_device_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    return own.device_count;
}

const struct cuda_driver *cuda_driver(void)
{
    return cuda_device_count() > 0 ? &shared : NULL;
}

char *cuda_current_path(void)
{
    char path[64] = "/sys/bus/pci/devices/", *id = path + strlen(path);
    int device = 0;
    if (cuda_device_count() == 0 || !own.bus_id ||
        (own.device_count > 1 && shared.context_device(&device) != 0) ||
        own.bus_id(id, (int)(path + sizeof path - id), device) != 0)
        return NULL;
    for (; *id; id++)
        *id = (char)tolower(*id);
    return realpath(path, NULL);
}

int cuda_check(int status, const char *call, struct cause *cause)
{
    if (status == 0)
        return 0;
    const char *text = NULL;
    own.error_text(status, &text);
    return cause_set(cause, -EIO, "%s: %s (CUDA error %d)", call, text ? text : "failed", status);
}

int cuda_describe(const void *pointer, struct cuda_memory *memory)
{
    static const int which[] = {ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED, ATTRIBUTE_DEVICE,
                                ATTRIBUTE_CONTEXT, ATTRIBUTE_BUFFER_ID};
    *memory = (struct cuda_memory){.device = -1};
    if (cuda_device_count() == 0)
        return 0;
    unsigned type = 0, managed = 0;
    int device = 0;
    void *values[] = {&type, &managed, &device, &memory->context, &memory->allocation};
    int status = own.attributes_of(COUNT_OF(which), which, values, pointer);
    if (status == 0 && (type == MEMORY_TYPE_DEVICE || managed)) {
        memory->device = device < 0 ? 0 : device;
        memory->managed = managed;
    }
    /* In those two states the process has no GPU memory. */
    return status == NOT_INITIALIZED || status == DEINITIALIZED ? 0 : status;
}

int cuda_device_of(const void *pointer)
{
    struct cuda_memory memory;
    cuda_describe(pointer, &memory);
    return memory.device;
}

struct cuda_visit cuda_enter(struct CUctx_st *context)
{
    struct cuda_visit visit = {.capture_mode = CAPTURE_MODE_RELAXED, .retained = -1};
    own.exchange_capture_mode(&visit.capture_mode);
    visit.pushed = context && own.push_context(context) == 0;
    return visit;
}

struct cuda_visit cuda_enter_owner(const struct cuda_memory *memory)
{
    struct CUctx_st *context = memory->context;
    bool retained = !context && shared.retain_primary(&context, memory->device) == 0;
    struct cuda_visit visit = cuda_enter(context);
    if (retained)
        visit.retained = memory->device;
    return visit;
}

void cuda_leave(struct cuda_visit visit)
{
    struct CUctx_st *context;
    if (visit.pushed)
        own.pop_context(&context);
    if (visit.retained >= 0)
        shared.release_primary(visit.retained);
    own.exchange_capture_mode(&visit.capture_mode);
}

bool cuda_make_synchronous(const void *pointer, const struct cuda_memory *memory)
{
    const unsigned on = 1;
    if (memory->context && own.set_attribute(&on, ATTRIBUTE_SYNC_MEMOPS, pointer) == 0)
        return true;
    /* cuMemCreate's memory refuses the attribute, and cudaMallocAsync's takes it to no effect. */
    unsigned flags;
    return own.set_context_flags && own.context_flags(&flags) == 0 &&
           (flags & CONTEXT_SYNC_MEMOPS || own.set_context_flags(flags | CONTEXT_SYNC_MEMOPS) == 0);
}

bool cuda_is_one_allocation(const void *start, size_t size)
{
    struct cuda_memory memory;
    if (cuda_describe(start, &memory) != 0 || memory.device < 0)
        return false;
    char *base;
    size_t length;
    struct cuda_visit visit = cuda_enter_owner(&memory);
    int status = own.address_range(&base, &length, start);
    cuda_leave(visit);
    return status == 0 && size <= length - (size_t)((const char *)start - base);
}

int cuda_copy(void *to, const void *from, size_t size, struct cause *cause)
{
    struct cuda_memory memory;
    if (cuda_describe(to, &memory) != 0 || memory.device < 0)
        return cause_set(cause, -EINVAL, "CUDA does not know %p as GPU memory", to);
    struct cuda_visit visit = cuda_enter_owner(&memory);
    struct CUstream_st *stream;
    int error = cuda_check(shared.stream_create(&stream, CUDA_STREAM_NON_BLOCKING, 0),
                           "cuStreamCreateWithPriority", cause);
    if (!error) {
        error = cuda_check(shared.copy_async(to, from, size, stream), "cuMemcpyAsync", cause);
        if (!error)
            error = cuda_check(shared.stream_synchronize(stream), "cuStreamSynchronize", cause);
        shared.stream_destroy(stream);
    }
    cuda_leave(visit);
    return error;
}
