/* Version 12 (NCCL 2.30): up to 8 members in a virtual device; rail and plane. */
#ifndef RAILYARD_NCCL_NET_V12_H
#define RAILYARD_NCCL_NET_V12_H

#include "nccl/net_v11.h"

typedef struct {
    int ndevs;
    int devs[NCCL_NET_MAX_DEVS_PER_NIC_V12];
} ncclNetVDeviceProps_v12_t;

typedef ncclNetCommConfig_v11_t ncclNetCommConfig_v12_t;
typedef ncclNetCommAttr_v11_t ncclNetCommAttr_v12_t;
typedef ncclNetAttr_v11_t ncclNetAttr_v12_t;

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
    ncclNetVDeviceProps_v12_t vProps;
    size_t maxP2pBytes;
    size_t maxCollBytes;
    int maxMultiRequestSize;
    int16_t railId;
    int16_t planeId;
} ncclNetProperties_v12_t;

typedef ncclResult_t (*ncclNetGetProperties_v12_t)(int device, ncclNetProperties_v12_t *properties);
typedef ncclResult_t (*ncclNetMakeVDevice_v12_t)(int *device, ncclNetVDeviceProps_v12_t *members);

typedef struct {
    const char *name;
    ncclNetInit_v11_t init;
    ncclNetDevices_v2_t devices;
    ncclNetGetProperties_v12_t getProperties;
    ncclNetListen_v11_t listen;
    ncclNetConnect_v11_t connect;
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
    ncclNetMakeVDevice_v12_t makeVDevice;
    ncclNetFinalize_v11_t finalize;
    ncclNetSetNetAttr_v11_t setNetAttr;
} ncclNet_v12_t;

NCCL_ASSERT_SIZE(ncclNetVDeviceProps_v12_t, 36);
NCCL_ASSERT_FIELD(ncclNetVDeviceProps_v12_t, ndevs, 0, 4);
NCCL_ASSERT_FIELD(ncclNetVDeviceProps_v12_t, devs, 4, 32);

NCCL_ASSERT_SIZE(ncclNetProperties_v12_t, 128);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, pciPath, 8, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, guid, 16, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, ptrSupport, 24, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, regIsGlobal, 28, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, forceFlush, 32, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, speed, 36, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, port, 40, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, latency, 44, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, maxComms, 48, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, maxRecvs, 52, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, netDeviceType, 56, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, netDeviceVersion, 60, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, vProps, 64, 36);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, maxP2pBytes, 104, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, maxCollBytes, 112, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, maxMultiRequestSize, 120, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, railId, 124, 2);
NCCL_ASSERT_FIELD(ncclNetProperties_v12_t, planeId, 126, 2);

NCCL_ASSERT_SIZE(ncclNet_v12_t, 176);
NCCL_ASSERT_FIELD(ncclNet_v12_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, getProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, listen, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, connect, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, accept, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, regMr, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, regMrDmaBuf, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, deregMr, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, isend, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, irecv, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, iflush, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, test, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, closeSend, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, closeRecv, 120, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, closeListen, 128, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, getDeviceMr, 136, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, irecvConsumed, 144, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, makeVDevice, 152, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, finalize, 160, 8);
NCCL_ASSERT_FIELD(ncclNet_v12_t, setNetAttr, 168, 8);

#endif
