/* Version 7 (NCCL 2.19): device handles. */
#ifndef RAILYARD_NCCL_NET_V7_H
#define RAILYARD_NCCL_NET_V7_H

#include "nccl/net_v6.h"

typedef struct {
    char *name;
    char *pciPath;
    uint64_t guid;
    int ptrSupport;
    int speed;
    int port;
    float latency;
    int maxComms;
    int maxRecvs;
    ncclNetDeviceType netDeviceType;
    int netDeviceVersion;
} ncclNetProperties_v7_t;

typedef ncclResult_t (*ncclNetGetProperties_v7_t)(int device, ncclNetProperties_v7_t *properties);
typedef ncclResult_t (*ncclNetConnect_v7_t)(int device, void *handle, void **comm,
                                            ncclNetDeviceHandle_t **device_handle);
typedef ncclResult_t (*ncclNetAccept_v7_t)(void *listen_comm, void **comm,
                                           ncclNetDeviceHandle_t **device_handle);
typedef ncclResult_t (*ncclNetGetDeviceMr_v7_t)(void *comm, void *mhandle, void **device_mhandle);
typedef ncclResult_t (*ncclNetIrecvConsumed_v7_t)(void *comm, int count, void *request);

typedef struct {
    const char *name;
    ncclNetInit_v2_t init;
    ncclNetDevices_v2_t devices;
    ncclNetGetProperties_v7_t getProperties;
    ncclNetListen_v2_t listen;
    ncclNetConnect_v7_t connect;
    ncclNetAccept_v7_t accept;
    ncclNetRegMr_v2_t regMr;
    ncclNetRegMrDmaBuf_v6_t regMrDmaBuf;
    ncclNetDeregMr_v2_t deregMr;
    ncclNetIsend_v5_t isend;
    ncclNetIrecv_v5_t irecv;
    ncclNetIflush_v5_t iflush;
    ncclNetTest_v2_t test;
    ncclNetClose_v2_t closeSend;
    ncclNetClose_v2_t closeRecv;
    ncclNetClose_v2_t closeListen;
    ncclNetGetDeviceMr_v7_t getDeviceMr;
    ncclNetIrecvConsumed_v7_t irecvConsumed;
} ncclNet_v7_t;

NCCL_ASSERT_SIZE(ncclNetProperties_v7_t, 56);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, pciPath, 8, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, guid, 16, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, ptrSupport, 24, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, speed, 28, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, port, 32, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, latency, 36, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, maxComms, 40, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, maxRecvs, 44, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, netDeviceType, 48, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v7_t, netDeviceVersion, 52, 4);

NCCL_ASSERT_SIZE(ncclNet_v7_t, 152);
NCCL_ASSERT_FIELD(ncclNet_v7_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, getProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, listen, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, connect, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, accept, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, regMr, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, regMrDmaBuf, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, deregMr, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, isend, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, irecv, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, iflush, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, test, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, closeSend, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, closeRecv, 120, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, closeListen, 128, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, getDeviceMr, 136, 8);
NCCL_ASSERT_FIELD(ncclNet_v7_t, irecvConsumed, 144, 8);

#endif
