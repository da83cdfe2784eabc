/* Version 8 (NCCL 2.20): regMr takes a size_t; regIsGlobal. */
#ifndef RAILYARD_NCCL_NET_V8_H
#define RAILYARD_NCCL_NET_V8_H

#include "nccl/net_v7.h"

typedef struct {
    char *name;
    char *pciPath;
    uint64_t guid;
    int ptrSupport;
    int regIsGlobal;
    int speed;
    int port;
    float latency;
    int maxComms;
    int maxRecvs;
    ncclNetDeviceType netDeviceType;
    int netDeviceVersion;
} ncclNetProperties_v8_t;

typedef ncclResult_t (*ncclNetGetProperties_v8_t)(int device, ncclNetProperties_v8_t *properties);
typedef ncclResult_t (*ncclNetRegMr_v8_t)(void *comm, void *data, size_t size, int type,
                                          void **mhandle);

typedef struct {
    const char *name;
    ncclNetInit_v2_t init;
    ncclNetDevices_v2_t devices;
    ncclNetGetProperties_v8_t getProperties;
    ncclNetListen_v2_t listen;
    ncclNetConnect_v7_t connect;
    ncclNetAccept_v7_t accept;
    ncclNetRegMr_v8_t regMr;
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
} ncclNet_v8_t;

NCCL_ASSERT_SIZE(ncclNetProperties_v8_t, 64);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, pciPath, 8, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, guid, 16, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, ptrSupport, 24, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, regIsGlobal, 28, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, speed, 32, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, port, 36, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, latency, 40, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, maxComms, 44, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, maxRecvs, 48, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, netDeviceType, 52, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v8_t, netDeviceVersion, 56, 4);

NCCL_ASSERT_SIZE(ncclNet_v8_t, 152);
NCCL_ASSERT_FIELD(ncclNet_v8_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, getProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, listen, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, connect, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, accept, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, regMr, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, regMrDmaBuf, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, deregMr, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, isend, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, irecv, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, iflush, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, test, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, closeSend, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, closeRecv, 120, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, closeListen, 128, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, getDeviceMr, 136, 8);
NCCL_ASSERT_FIELD(ncclNet_v8_t, irecvConsumed, 144, 8);

#endif
