/* Version 3 (NCCL 2.6): getProperties, whose strings stay with the plugin. */
#ifndef RAILYARD_NCCL_NET_V3_H
#define RAILYARD_NCCL_NET_V3_H

#include "nccl/net_v2.h"

typedef struct {
    char *name;
    char *pciPath;
    uint64_t guid;
    int ptrSupport;
    int speed;
    int port;
    int maxComms;
} ncclNetProperties_v3_t;

typedef ncclResult_t (*ncclNetGetProperties_v3_t)(int device, ncclNetProperties_v3_t *properties);

typedef struct {
    const char *name;
    ncclNetInit_v2_t init;
    ncclNetDevices_v2_t devices;
    ncclNetGetProperties_v3_t getProperties;
    ncclNetListen_v2_t listen;
    ncclNetConnect_v2_t connect;
    ncclNetAccept_v2_t accept;
    ncclNetRegMr_v2_t regMr;
    ncclNetDeregMr_v2_t deregMr;
    ncclNetIsend_v2_t isend;
    ncclNetIrecv_v2_t irecv;
    ncclNetFlush_v2_t flush;
    ncclNetTest_v2_t test;
    ncclNetClose_v2_t closeSend;
    ncclNetClose_v2_t closeRecv;
    ncclNetClose_v2_t closeListen;
} ncclNet_v3_t;

NCCL_ASSERT_SIZE(ncclNetProperties_v3_t, 40);
NCCL_ASSERT_FIELD(ncclNetProperties_v3_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v3_t, pciPath, 8, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v3_t, guid, 16, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v3_t, ptrSupport, 24, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v3_t, speed, 28, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v3_t, port, 32, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v3_t, maxComms, 36, 4);

NCCL_ASSERT_SIZE(ncclNet_v3_t, 128);
NCCL_ASSERT_FIELD(ncclNet_v3_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, getProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, listen, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, connect, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, accept, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, regMr, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, deregMr, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, isend, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, irecv, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, flush, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, test, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, closeSend, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, closeRecv, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v3_t, closeListen, 120, 8);

#endif
