/* A CUDA runtime and driver that load, know every entry point, and have no device. */
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#define EXPORT_AS(name, function)                                                                  \
    EXPORTED __typeof__(function)(name) __attribute__((alias(#function)));

enum {
    VERSION = 13000,
    NO_DEVICE = 100 /* to the runtime and the driver alike */
};

static int refuse(void)
{
    return NO_DEVICE;
}

static int give_version(int *version)
{
    *version = VERSION;
    return 0;
}

static int count_devices(int *count)
{
    *count = 0;
    return NO_DEVICE;
}

static const char *error_text(void)
{
    return "this host has no GPU";
}

static int give_error_text(int error, const char **text)
{
    (void)error;
    *text = error_text();
    return 0;
}

static int look_up(const char *name, void **function)
{
    *function = !strcmp(name, "cuDriverGetVersion")  ? (void *)give_version
                : !strcmp(name, "cuDeviceGetCount")  ? (void *)count_devices
                : strstr(name, "cuGetError") == name ? (void *)give_error_text
                                                     : (void *)refuse;
    return 0;
}

static int look_up_by_version(const char *name, void **function, int version, long flags,
                              int *status)
{
    (void)version, (void)flags;
    if (status)
        *status = 0;
    return look_up(name, function);
}

#define REFUSED(name) EXPORT_AS(name, refuse)

// clang-format off
EXPORT_AS(cudaRuntimeGetVersion, give_version)
EXPORT_AS(cudaDriverGetVersion, give_version)
EXPORT_AS(cuDriverGetVersion, give_version)
EXPORT_AS(cudaGetDeviceCount, count_devices)
EXPORT_AS(cuDeviceGetCount, count_devices)
EXPORT_AS(cudaGetErrorString, error_text)
EXPORT_AS(cudaGetErrorName, error_text)
EXPORT_AS(cuGetErrorString, give_error_text)
EXPORT_AS(cuGetErrorName, give_error_text)
EXPORT_AS(cudaGetDriverEntryPoint, look_up) /* sets no status, since CUDA 11 passes none */
EXPORT_AS(cuGetProcAddress, look_up)
EXPORT_AS(cudaGetDriverEntryPointByVersion, look_up_by_version)
EXPORT_AS(cuGetProcAddress_v2, look_up_by_version)
REFUSED(cudaGetDevice) REFUSED(cudaSetDevice) REFUSED(cudaDeviceGetAttribute)
REFUSED(cudaDeviceGetPCIBusId) REFUSED(cudaDeviceFlushGPUDirectRDMAWrites) REFUSED(cudaGetLastError)
REFUSED(cudaPointerGetAttributes) REFUSED(cudaMalloc) REFUSED(cudaFree) REFUSED(cudaMemcpy)
REFUSED(cudaMemset) REFUSED(cudaHostAlloc) REFUSED(cudaFreeHost) REFUSED(cudaHostRegister)
REFUSED(cudaHostUnregister) REFUSED(cudaDeviceSynchronize) REFUSED(cudaStreamSynchronize)
REFUSED(cuInit) REFUSED(cuDeviceGet) REFUSED(cuDeviceGetAttribute) REFUSED(cuCtxGetDevice)
REFUSED(cuCtxGetCurrent) REFUSED(cuCtxSetCurrent) REFUSED(cuPointerGetAttribute)
REFUSED(cuPointerGetAttributes) REFUSED(cuPointerSetAttribute) REFUSED(cuFlushGPUDirectRDMAWrites)
REFUSED(cuMemGetHandleForAddressRange) REFUSED(cuMemGetAddressRange_v2) REFUSED(cuMemAlloc_v2)
REFUSED(cuMemFree_v2)
    // clang-format on
