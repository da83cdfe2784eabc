/* Version 9 (NCCL 2.24): isend and irecv take size_t, iflush and test do not; virtual devices. */
#ifndef RAILYARD_NCCL_NET_V9_H
#define RAILYARD_NCCL_NET_V9_H

#include "nccl/net_v8.h"

typedef struct {
    int ndevs;
    int devs[NCCL_NET_MAX_DEVS_PER_NIC_V9];
} ncclNetVDeviceProps_v9_t;

typedef struct {
    char *name;
    char *pciPath;
    uint64_t guid;
    int ptrSupport;
    int regIsGlobal;
    int forceFlush;
    int speed;
    int port;
    float latency;
    int maxComms;
    int maxRecvs;
    ncclNetDeviceType netDeviceType;
    int netDeviceVersion;
    ncclNetVDeviceProps_v9_t vProps;
    size_t maxP2pBytes;
    size_t maxCollBytes;
} ncclNetProperties_v9_t;

typedef ncclResult_t (*ncclNetGetProperties_v9_t)(int device, ncclNetProperties_v9_t *properties);
typedef ncclResult_t (*ncclNetIsend_v9_t)(void *comm, void *data, size_t size, int tag,
                                          void *mhandle, void **request);
typedef ncclResult_t (*ncclNetIrecv_v9_t)(void *comm, int count, void **data, size_t *sizes,
                                          int *tags, void **mhandles, void **request);
typedef ncclResult_t (*ncclNetMakeVDevice_v9_t)(int *device, ncclNetVDeviceProps_v9_t *members);

typedef struct {
    const char *name;
    ncclNetInit_v2_t init;
    ncclNetDevices_v2_t devices;
    ncclNetGetProperties_v9_t getProperties;
    ncclNetListen_v2_t listen;
    ncclNetConnect_v7_t connect;
    ncclNetAccept_v7_t accept;
    ncclNetRegMr_v8_t regMr;
    ncclNetRegMrDmaBuf_v6_t regMrDmaBuf;
    ncclNetDeregMr_v2_t deregMr;
    ncclNetIsend_v9_t isend;
    ncclNetIrecv_v9_t irecv;
    ncclNetIflush_v5_t iflush;
    ncclNetTest_v2_t test;
    ncclNetClose_v2_t closeSend;
    ncclNetClose_v2_t closeRecv;
    ncclNetClose_v2_t closeListen;
    ncclNetGetDeviceMr_v7_t getDeviceMr;
    ncclNetIrecvConsumed_v7_t irecvConsumed;
    ncclNetMakeVDevice_v9_t makeVDevice;
} ncclNet_v9_t;

NCCL_ASSERT_SIZE(ncclNetVDeviceProps_v9_t, 20);
NCCL_ASSERT_FIELD(ncclNetVDeviceProps_v9_t, ndevs, 0, 4);
NCCL_ASSERT_FIELD(ncclNetVDeviceProps_v9_t, devs, 4, 16);

NCCL_ASSERT_SIZE(ncclNetProperties_v9_t, 104);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, pciPath, 8, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, guid, 16, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, ptrSupport, 24, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, regIsGlobal, 28, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, forceFlush, 32, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, speed, 36, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, port, 40, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, latency, 44, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, maxComms, 48, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, maxRecvs, 52, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, netDeviceType, 56, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, netDeviceVersion, 60, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, vProps, 64, 20);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, maxP2pBytes, 88, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v9_t, maxCollBytes, 96, 8);

NCCL_ASSERT_SIZE(ncclNet_v9_t, 160);
NCCL_ASSERT_FIELD(ncclNet_v9_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, getProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, listen, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, connect, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, accept, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, regMr, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, regMrDmaBuf, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, deregMr, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, isend, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, irecv, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, iflush, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, test, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, closeSend, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, closeRecv, 120, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, closeListen, 128, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, getDeviceMr, 136, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, irecvConsumed, 144, 8);
NCCL_ASSERT_FIELD(ncclNet_v9_t, makeVDevice, 152, 8);

#endif
