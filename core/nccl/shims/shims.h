/* An entry point carries the number of the version that introduced it, and is defined in that
 * version's file. A new version adds a file and changes no old one. */
#ifndef RAILYARD_CORE_NCCL_SHIMS_SHIMS_H
#define RAILYARD_CORE_NCCL_SHIMS_SHIMS_H

#include "core/nccl/net.h"
#include "nccl/net.h"

#define EXPORTED __attribute__((visibility("default")))

#define SLOTS_OF_EVERY_VERSION                                                                     \
    .name = NET_NAME, .devices = net_count_devices, .deregMr = net_deregister, .test = net_test,   \
    .closeSend = net_close, .closeRecv = net_close, .closeListen = net_close_listener

/* Initialisers for the fields that a version has; those not named are 0. */
#define PROPERTIES_V3(from, known_kinds)                                                           \
    .name = (from).name, .pciPath = (from).pci_path, .guid = (from).guid,                          \
    .ptrSupport = (from).memory_kinds & (known_kinds), .speed = (from).speed_mbps,                 \
    .maxComms = (from).comms_max
#define PROPERTIES_V5(from, known_kinds)                                                           \
    PROPERTIES_V3(from, known_kinds), .latency = (from).latency_us, .maxRecvs = NET_GROUP_MAX
#define PROPERTIES_V7(from) PROPERTIES_V5(from, ~0), .netDeviceType = NCCL_NET_DEVICE_HOST
#define PROPERTIES_V9(from, device)                                                                \
    PROPERTIES_V7(from), .regIsGlobal = 1, .vProps = {.ndevs = 1, .devs = {device}},               \
                         .maxP2pBytes = (from).message_max, .maxCollBytes = MAX_COLLNET_SIZE
#define PROPERTIES_V11(from, device) PROPERTIES_V9(from, device), .maxMultiRequestSize = 1

static inline ncclResult_t refuse_negative(int size, void **output)
{
    *output = NULL;
    return net_misuse("the size %d is negative: this ABI version ends at 2 GiB", size);
}

ncclResult_t init_v2(ncclDebugLogger_t logger);
ncclResult_t pci_path_v2(int device, char **path);
ncclResult_t ptr_support_v2(int device, int *mask);
ncclResult_t listen_v2(int device, void *handle, void **comm);
ncclResult_t connect_v2(int device, void *handle, void **comm);
ncclResult_t reg_mr_v2(void *comm, void *data, int size, int kind, void **mhandle);
ncclResult_t isend_v2(void *comm, void *data, int size, void *mhandle, void **request);
ncclResult_t irecv_v2(void *comm, void *data, int size, void *mhandle, void **request);
ncclResult_t flush_v2(void *comm, void *data, int size, void *mhandle);
ncclResult_t get_properties_v3(int device, ncclNetProperties_v3_t *out);
ncclResult_t iflush_v4(void *comm, void *data, int size, void *mhandle, void **request);
ncclResult_t get_properties_v5(int device, ncclNetProperties_v5_t *out);
ncclResult_t listen_v5(int device, void *handle, void **comm);
ncclResult_t connect_v5(int device, void *handle, void **comm);
ncclResult_t isend_v5(void *comm, void *data, int size, int tag, void *mhandle, void **request);
ncclResult_t irecv_v5(void *comm, int count, void **data, int *sizes, int *tags, void **mhandles,
                      void **request);
ncclResult_t get_properties_v6(int device, ncclNetProperties_v6_t *out);
ncclResult_t get_properties_v7(int device, ncclNetProperties_v7_t *out);
ncclResult_t connect_v7(int device, void *handle, void **comm, ncclNetDeviceHandle_t **offload);
ncclResult_t accept_v7(void *listen_comm, void **comm, ncclNetDeviceHandle_t **offload);
ncclResult_t get_properties_v8(int device, ncclNetProperties_v8_t *out);
ncclResult_t isend_v8(void *comm, void *data, int size, int tag, void *mhandle, void **request);
ncclResult_t get_properties_v9(int device, ncclNetProperties_v9_t *out);
ncclResult_t isend_v9(void *comm, void *data, size_t size, int tag, void *mhandle, void **request);
ncclResult_t irecv_v9(void *comm, int count, void **data, size_t *sizes, int *tags, void **mhandles,
                      void **request);
ncclResult_t init_v10(ncclDebugLogger_t logger, ncclProfilerCallback_t profiler);
ncclResult_t connect_v10(int device, ncclNetCommConfig_v10_t *config, void *handle, void **comm,
                         ncclNetDeviceHandle_t **offload);
ncclResult_t isend_v10(void *comm, void *data, size_t size, int tag, void *mhandle, void *phandle,
                       void **request);
ncclResult_t irecv_v10(void *comm, int count, void **data, size_t *sizes, int *tags,
                       void **mhandles, void **phandles, void **request);
ncclResult_t init_v11(void **context, uint64_t comm_id, ncclNetCommConfig_v11_t *config,
                      ncclDebugLogger_t logger, ncclProfilerCallback_t profiler);
ncclResult_t get_properties_v11(int device, ncclNetProperties_v11_t *out);
ncclResult_t listen_v11(void *context, int device, void *handle, void **comm);
ncclResult_t connect_v11(void *context, int device, void *handle, void **comm,
                         ncclNetDeviceHandle_t **offload);
ncclResult_t finalize_v11(void *context);
ncclResult_t get_properties_v12(int device, ncclNetProperties_v12_t *out);

#endif
