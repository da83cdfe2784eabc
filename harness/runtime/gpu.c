#include "harness/runtime/gpu.h"

#include "harness/cuda.h"
#include "harness/runtime/child.h"

#include <dlfcn.h>
#include <pthread.h>

enum {
    CUDA_COPY_EITHER_WAY = 4, /* cudaMemcpyDefault */
    CUDA_HANDLE_DMABUF = 1,   /* CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD */
};

/* Each returns 0 for success. */
static struct {
    int (*set_device)(int device);
    int (*alloc)(void **buffer, size_t size);
    int (*free)(void *buffer);
    int (*copy)(void *to, const void *from, size_t size, int direction);
    int (*synchronize)(void *stream);
    int devices;
} cuda;

static void load_runtime(void)
{
    void *library = cuda_runtime_open(rank_current(), &cuda.devices);
    bool complete = library && (cuda.set_device = dlsym(library, "cudaSetDevice")) &&
                    (cuda.alloc = dlsym(library, "cudaMalloc")) &&
                    (cuda.free = dlsym(library, "cudaFree")) &&
                    (cuda.copy = dlsym(library, "cudaMemcpy")) &&
                    (cuda.synchronize = dlsym(library, "cudaStreamSynchronize"));
    if (!complete)
        cuda.devices = 0;
}

bool live_gpu_is_present(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_runtime);
    return cuda.devices > 0;
}

static void check(int status, const char *call)
{
    if (status != 0)
        child_refuse("%s failed on rank %d with CUDA error %d", call, child.rank, status);
}

/* The choice holds for one thread, so every call makes it. */
static void choose_device(void)
{
    check(cuda.set_device(child.local_index % cuda.devices), "cudaSetDevice");
}

void *live_gpu_alloc(size_t size)
{
    void *buffer;
    choose_device();
    return cuda.alloc(&buffer, size) == 0 ? buffer : NULL;
}

void live_gpu_free(void *buffer)
{
    choose_device();
    check(cuda.free(buffer), "cudaFree");
}

void live_gpu_copy(void *to, const void *from, size_t size)
{
    choose_device();
    check(cuda.copy(to, from, size, CUDA_COPY_EITHER_WAY), "cudaMemcpy");
    /* A copy from pageable memory may return before the GPU has the bytes. */
    check(cuda.synchronize(NULL), "cudaStreamSynchronize");
}

int live_gpu_export(void *buffer, size_t size)
{
    int (*get_handle)(int *fd, void *buffer, size_t size, int type, unsigned long long flags);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    get_handle = driver ? dlsym(driver, "cuMemGetHandleForAddressRange") : NULL;
    int fd;
    choose_device();
    return get_handle && get_handle(&fd, buffer, size, CUDA_HANDLE_DMABUF, 0) == 0 ? fd : -1;
}
