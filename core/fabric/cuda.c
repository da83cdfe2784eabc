#include "core/fabric/cuda.h"

#include "core/base/numbers.h"

#include <dlfcn.h>
#include <pthread.h>

enum {
    MEMORY_TYPE_DEVICE = 2,
    MEMORY_TYPE_MANAGED = 3,
    COPY_BY_ADDRESS = 4,
};

#define STREAM_OF_THIS_THREAD ((void *)2)

struct pointer_attributes {
    int type;
    int device;
    void *device_pointer, *host_pointer;
    long reserved[8]; /* since CUDA 13 */
};

static struct {
    void *library;
    int device_count;
    int (*attributes_of)(struct pointer_attributes *attributes, const void *pointer);
    int (*last_error)(void);
} runtime;

static pthread_once_t runtime_once = PTHREAD_ONCE_INIT;

static void open_runtime(void)
{
    static const char *const names[] = {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0",
                                        "libcudart.so"};
    /* The application's own copy first, so that streams and the current device are shared. */
    for (size_t i = 0; !runtime.library && i < COUNT_OF(names); i++)
        runtime.library = dlopen(names[i], RTLD_NOW | RTLD_NOLOAD);
    for (size_t i = 0; !runtime.library && i < COUNT_OF(names); i++)
        runtime.library = dlopen(names[i], RTLD_NOW);
    if (!runtime.library)
        return;

    int (*count_devices)(int *count) = dlsym(runtime.library, "cudaGetDeviceCount");
    runtime.attributes_of = dlsym(runtime.library, "cudaPointerGetAttributes");
    runtime.last_error = dlsym(runtime.library, "cudaGetLastError");
    if (!count_devices || !runtime.attributes_of || count_devices(&runtime.device_count) != 0)
        runtime.device_count = 0;
}

void *cuda_symbol(const char *name)
{
    pthread_once(&runtime_once, open_runtime);
    return runtime.library ? dlsym(runtime.library, name) : NULL;
}

int cuda_check(int status, const char *call, struct cause *cause)
{
    if (status == 0)
        return 0;
    const char *(*describe)(int status) = cuda_symbol("cudaGetErrorString");
    return cause_set(cause, -EIO, "%s: %s (CUDA error %d)", call,
                     describe ? describe(status) : "failed", status);
}

int cuda_device_count(void)
{
    pthread_once(&runtime_once, open_runtime);
    return runtime.device_count;
}

int cuda_device_of(const void *pointer)
{
    if (cuda_device_count() == 0)
        return -1;
    struct pointer_attributes attributes = {0};
    if (runtime.attributes_of(&attributes, pointer) != 0) {
        if (runtime.last_error)
            runtime.last_error(); /* or the application would find it */
        return -1;
    }
    bool on_device =
        attributes.type == MEMORY_TYPE_DEVICE || attributes.type == MEMORY_TYPE_MANAGED;
    return on_device ? attributes.device : -1;
}

bool cuda_is_one_allocation(const void *start, size_t size)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*range_of)(char **base, size_t *length, const void *pointer) =
        driver ? dlsym(driver, "cuMemGetAddressRange_v2") : NULL;
    char *base;
    size_t length;
    return range_of && range_of(&base, &length, start) == 0 &&
           size <= length - (size_t)((const char *)start - base);
}

int cuda_copy(void *to, const void *from, size_t size, struct cause *cause)
{
    int (*start)(void *to, const void *from, size_t size, int kind, void *stream) =
        cuda_symbol("cudaMemcpyAsync");
    int (*finish)(void *stream) = cuda_symbol("cudaStreamSynchronize");
    if (!start || !finish)
        return cause_set(cause, -ENOSYS, "cannot copy GPU memory without the CUDA runtime");
    int error = cuda_check(start(to, from, size, COPY_BY_ADDRESS, STREAM_OF_THIS_THREAD),
                           "cudaMemcpyAsync", cause);
    return error ? error
                 : cuda_check(finish(STREAM_OF_THIS_THREAD), "cudaStreamSynchronize", cause);
}
