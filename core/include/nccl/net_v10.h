/* Version 10 (NCCL 2.26): profiler hooks, and a configuration for connect. */
#ifndef RAILYARD_NCCL_NET_V10_H
#define RAILYARD_NCCL_NET_V10_H

#include "nccl/net_v9.h"

typedef ncclNetVDeviceProps_v9_t ncclNetVDeviceProps_v10_t;

typedef struct {
    int trafficClass;
} ncclNetCommConfig_v10_t;

typedef ncclNetProperties_v9_t ncclNetProperties_v10_t;

typedef ncclResult_t (*ncclNetInit_v10_t)(ncclDebugLogger_t logger,
                                          ncclProfilerCallback_t profiler);
typedef ncclResult_t (*ncclNetConnect_v10_t)(int device, ncclNetCommConfig_v10_t *config,
                                             void *handle, void **comm,
                                             ncclNetDeviceHandle_t **device_handle);
typedef ncclResult_t (*ncclNetIsend_v10_t)(void *comm, void *data, size_t size, int tag,
                                           void *mhandle, void *phandle, void **request);
typedef ncclResult_t (*ncclNetIrecv_v10_t)(void *comm, int count, void **data, size_t *sizes,
                                           int *tags, void **mhandles, void **phandles,
                                           void **request);

typedef struct {
    const char *name;
    ncclNetInit_v10_t init;
    ncclNetDevices_v2_t devices;
    ncclNetGetProperties_v9_t getProperties;
    ncclNetListen_v2_t listen;
    ncclNetConnect_v10_t connect;
    ncclNetAccept_v7_t accept;
    ncclNetRegMr_v8_t regMr;
    ncclNetRegMrDmaBuf_v6_t regMrDmaBuf;
    ncclNetDeregMr_v2_t deregMr;
    ncclNetIsend_v10_t isend;
    ncclNetIrecv_v10_t irecv;
    ncclNetIflush_v5_t iflush;
    ncclNetTest_v2_t test;
    ncclNetClose_v2_t closeSend;
    ncclNetClose_v2_t closeRecv;
    ncclNetClose_v2_t closeListen;
    ncclNetGetDeviceMr_v7_t getDeviceMr;
    ncclNetIrecvConsumed_v7_t irecvConsumed;
    ncclNetMakeVDevice_v9_t makeVDevice;
} ncclNet_v10_t;

NCCL_ASSERT_SIZE(ncclNetCommConfig_v10_t, 4);
NCCL_ASSERT_FIELD(ncclNetCommConfig_v10_t, trafficClass, 0, 4);

NCCL_ASSERT_SIZE(ncclNet_v10_t, 160);
NCCL_ASSERT_FIELD(ncclNet_v10_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, getProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, listen, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, connect, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, accept, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, regMr, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, regMrDmaBuf, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, deregMr, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, isend, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, irecv, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, iflush, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, test, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, closeSend, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, closeRecv, 120, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, closeListen, 128, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, getDeviceMr, 136, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, irecvConsumed, 144, 8);
NCCL_ASSERT_FIELD(ncclNet_v10_t, makeVDevice, 152, 8);

#endif
