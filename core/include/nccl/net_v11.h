/* Version 11 (NCCL 2.28): a context for each communicator, from init to finalize. */
#ifndef RAILYARD_NCCL_NET_V11_H
#define RAILYARD_NCCL_NET_V11_H

#include "nccl/net_v10.h"

typedef ncclNetVDeviceProps_v10_t ncclNetVDeviceProps_v11_t;
typedef ncclNetCommConfig_v10_t ncclNetCommConfig_v11_t;

typedef struct {
    int32_t maxConcurrentPeers;
    int32_t minConcurrentPeers;
    int32_t maxFlowsPerPeer;
    int32_t minFlowsPerPeer;
} ncclNetCommAttr_v11_t;

typedef struct {
    ncclNetCommAttr_v11_t sendCommAttr;
    ncclNetCommAttr_v11_t recvCommAttr;
    uint32_t op;
    uint32_t algo;
    uint32_t proto;
} ncclNetAttr_v11_t;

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
    ncclNetVDeviceProps_v11_t vProps;
    size_t maxP2pBytes;
    size_t maxCollBytes;
    int maxMultiRequestSize;
} ncclNetProperties_v11_t;

typedef ncclResult_t (*ncclNetInit_v11_t)(void **context, uint64_t comm_id,
                                          ncclNetCommConfig_v11_t *config, ncclDebugLogger_t logger,
                                          ncclProfilerCallback_t profiler);
typedef ncclResult_t (*ncclNetGetProperties_v11_t)(int device, ncclNetProperties_v11_t *properties);
typedef ncclResult_t (*ncclNetListen_v11_t)(void *context, int device, void *handle, void **comm);
typedef ncclResult_t (*ncclNetConnect_v11_t)(void *context, int device, void *handle, void **comm,
                                             ncclNetDeviceHandle_t **device_handle);
typedef ncclResult_t (*ncclNetFinalize_v11_t)(void *context);
typedef ncclResult_t (*ncclNetSetNetAttr_v11_t)(void *context, ncclNetAttr_v11_t *attributes);

typedef struct {
    const char *name;
    ncclNetInit_v11_t init;
    ncclNetDevices_v2_t devices;
    ncclNetGetProperties_v11_t getProperties;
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
    ncclNetMakeVDevice_v9_t makeVDevice;
    ncclNetFinalize_v11_t finalize;
    ncclNetSetNetAttr_v11_t setNetAttr;
} ncclNet_v11_t;

NCCL_ASSERT_SIZE(ncclNetCommAttr_v11_t, 16);
NCCL_ASSERT_FIELD(ncclNetCommAttr_v11_t, maxConcurrentPeers, 0, 4);
NCCL_ASSERT_FIELD(ncclNetCommAttr_v11_t, minConcurrentPeers, 4, 4);
NCCL_ASSERT_FIELD(ncclNetCommAttr_v11_t, maxFlowsPerPeer, 8, 4);
NCCL_ASSERT_FIELD(ncclNetCommAttr_v11_t, minFlowsPerPeer, 12, 4);

NCCL_ASSERT_SIZE(ncclNetAttr_v11_t, 44);
NCCL_ASSERT_FIELD(ncclNetAttr_v11_t, sendCommAttr, 0, 16);
NCCL_ASSERT_FIELD(ncclNetAttr_v11_t, recvCommAttr, 16, 16);
NCCL_ASSERT_FIELD(ncclNetAttr_v11_t, op, 32, 4);
NCCL_ASSERT_FIELD(ncclNetAttr_v11_t, algo, 36, 4);
NCCL_ASSERT_FIELD(ncclNetAttr_v11_t, proto, 40, 4);

NCCL_ASSERT_SIZE(ncclNetProperties_v11_t, 112);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, pciPath, 8, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, guid, 16, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, ptrSupport, 24, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, regIsGlobal, 28, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, forceFlush, 32, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, speed, 36, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, port, 40, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, latency, 44, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, maxComms, 48, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, maxRecvs, 52, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, netDeviceType, 56, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, netDeviceVersion, 60, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, vProps, 64, 20);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, maxP2pBytes, 88, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, maxCollBytes, 96, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v11_t, maxMultiRequestSize, 104, 4);

NCCL_ASSERT_SIZE(ncclNet_v11_t, 176);
NCCL_ASSERT_FIELD(ncclNet_v11_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, getProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, listen, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, connect, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, accept, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, regMr, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, regMrDmaBuf, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, deregMr, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, isend, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, irecv, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, iflush, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, test, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, closeSend, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, closeRecv, 120, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, closeListen, 128, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, getDeviceMr, 136, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, irecvConsumed, 144, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, makeVDevice, 152, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, finalize, 160, 8);
NCCL_ASSERT_FIELD(ncclNet_v11_t, setNetAttr, 168, 8);

#endif
