#include "core/fabric/cuda_stream.h"

enum {
    CUDA_12 = 12000
};

static void *driver_function(const char *name)
{
    int (*by_version)(const char *, void **, unsigned, unsigned long long, int *) =
        cuda_symbol("cudaGetDriverEntryPointByVersion");
    int (*before_12_5)(const char *, void **, unsigned long long, int *) =
        cuda_symbol("cudaGetDriverEntryPoint");
    void *function = NULL;
    int found = 0;
    if (by_version)
        return by_version(name, &function, CUDA_12, 0, &found) ? NULL : function;
    return before_12_5 && !before_12_5(name, &function, 0, &found) ? function : NULL;
}

static void *needed(const char *name, bool *complete)
{
    void *function = cuda_symbol(name);
    *complete = *complete && function;
    return function;
}

bool cuda_streams_load(struct cuda_streams *cuda)
{
    if (cuda_device_count() == 0)
        return false;
    bool complete = true;
    cuda->get_device = needed("cudaGetDevice", &complete);
    cuda->set_device = needed("cudaSetDevice", &complete);
    cuda->host_alloc = needed("cudaHostAlloc", &complete);
    cuda->free_host = needed("cudaFreeHost", &complete);
    cuda->priority_range = needed("cudaDeviceGetStreamPriorityRange", &complete);
    cuda->stream_create = needed("cudaStreamCreateWithPriority", &complete);
    cuda->stream_destroy = needed("cudaStreamDestroy", &complete);
    cuda->stream_synchronize = needed("cudaStreamSynchronize", &complete);
    cuda->stream_is_capturing = needed("cudaStreamIsCapturing", &complete);
    cuda->copy_async = needed("cudaMemcpyAsync", &complete);
    cuda->event_create = needed("cudaEventCreateWithFlags", &complete);
    cuda->event_destroy = needed("cudaEventDestroy", &complete);
    cuda->event_record = needed("cudaEventRecord", &complete);
    cuda->event_query = needed("cudaEventQuery", &complete);
    cuda->wait_value = driver_function("cuStreamWaitValue32");
    return complete;
}
