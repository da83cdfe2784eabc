/* What every version of NCCL's net plugin interface shares: results, logger and constants. */
#ifndef RAILYARD_NCCL_COMMON_H
#define RAILYARD_NCCL_COMMON_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    ncclSuccess = 0,
    ncclUnhandledCudaError = 1,
    ncclSystemError = 2,
    ncclInternalError = 3,
    ncclInvalidArgument = 4,
    ncclInvalidUsage = 5,
    ncclRemoteError = 6, /* from NCCL 2.13 */
    ncclInProgress = 7,  /* never for a plugin to return */
    ncclTimeout = 8,     /* from NCCL 2.30 */
} ncclResult_t;

typedef enum {
    NCCL_LOG_NONE = 0,
    NCCL_LOG_VERSION = 1,
    NCCL_LOG_WARN = 2,
    NCCL_LOG_INFO = 3,
    NCCL_LOG_ABORT = 4,
    NCCL_LOG_TRACE = 5,
} ncclDebugLogLevel;

/* The logger's subsystems that concern a net plugin. */
#define NCCL_INIT 0x1UL
#define NCCL_NET 0x10UL
#define NCCL_ENV 0x80UL
#define NCCL_ALL (~0UL)

typedef void (*ncclDebugLogger_t)(ncclDebugLogLevel level, unsigned long subsystems,
                                  const char *file, int line, const char *format, ...);

/* From v10. */
typedef ncclResult_t (*ncclProfilerCallback_t)(void **event, int action, void *parent,
                                               int64_t plugin_id, void *data);

#define NCCL_PTR_HOST 0x1
#define NCCL_PTR_CUDA 0x2
#define NCCL_PTR_DMABUF 0x4

#define NCCL_NET_HANDLE_MAXSIZE_V2 64 /* to v4 */
#define NCCL_NET_HANDLE_MAXSIZE 128
#define NCCL_NET_MAX_REQUESTS_V2 8 /* to v6 */
#define NCCL_NET_MAX_REQUESTS 32

/* From v9: the value in *request before an irecv that the caller may never test. */
#define NCCL_NET_OPTIONAL_RECV_COMPLETION 0x1

#define NCCL_MAX_NET_SIZE_BYTES ((size_t)1 << 40) /* the most that properties may offer */
#define MAX_NET_SIZE ((size_t)1 << 30)            /* the largest message that NCCL posts */
#define MAX_COLLNET_SIZE ((size_t)1 << 29)

#define NCCL_NET_MAX_DEVS_PER_NIC_V9 4
#define NCCL_NET_MAX_DEVS_PER_NIC_V12 8

#define NCCL_NET_TRAFFIC_CLASS_UNDEF (-1)
#define NCCL_NET_ATTR_UNDEF (-1)
#define NCCL_NET_ID_UNDEF (-1)

/* From v7: offload to the GPU. */
typedef enum {
    NCCL_NET_DEVICE_HOST = 0,
    NCCL_NET_DEVICE_UNPACK = 1,
    NCCL_NET_DEVICE_GIN_PROXY = 2, /* of a GIN or RMA plugin; the GPU drives those above */
} ncclNetDeviceType;

#define NCCL_NET_DEVICE_INVALID_VERSION 0
#define NCCL_NET_DEVICE_UNPACK_VERSION 7

/* The layout of every version from 7. */
typedef struct {
    ncclNetDeviceType netDeviceType;
    int netDeviceVersion;
    void *handle;
    size_t size;
    int needsProxyProgress;
} ncclNetDeviceHandle_t;

/* The offsets and sizes, in bytes, that NCCL's binaries were built with on 64-bit Linux. */
#define NCCL_ASSERT_SIZE(type, size) _Static_assert(sizeof(type) == (size), "size of " #type)
#define NCCL_ASSERT_FIELD(type, field, offset, size)                                               \
    _Static_assert(offsetof(type, field) == (offset) && sizeof(((type *)0)->field) == (size),      \
                   "place of " #field " in " #type)

NCCL_ASSERT_SIZE(ncclNetDeviceHandle_t, 32);
NCCL_ASSERT_FIELD(ncclNetDeviceHandle_t, netDeviceType, 0, 4);
NCCL_ASSERT_FIELD(ncclNetDeviceHandle_t, netDeviceVersion, 4, 4);
NCCL_ASSERT_FIELD(ncclNetDeviceHandle_t, handle, 8, 8);
NCCL_ASSERT_FIELD(ncclNetDeviceHandle_t, size, 16, 8);
NCCL_ASSERT_FIELD(ncclNetDeviceHandle_t, needsProxyProgress, 24, 4);

#endif
