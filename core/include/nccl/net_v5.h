/* Version 5 (NCCL 2.12): connect and accept never block; tags and grouped receives. */
#ifndef RAILYARD_NCCL_NET_V5_H
#define RAILYARD_NCCL_NET_V5_H

#include "nccl/net_v4.h"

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
} ncclNetProperties_v5_t;

typedef ncclResult_t (*ncclNetGetProperties_v5_t)(int device, ncclNetProperties_v5_t *properties);
typedef ncclResult_t (*ncclNetIsend_v5_t)(void *comm, void *data, int size, int tag, void *mhandle,
                                          void **request);
typedef ncclResult_t (*ncclNetIrecv_v5_t)(void *comm, int count, void **data, int *sizes, int *tags,
                                          void **mhandles, void **request);
typedef ncclResult_t (*ncclNetIflush_v5_t)(void *comm, int count, void **data, int *sizes,
                                           void **mhandles, void **request);

typedef struct {
    const char *name;
    ncclNetInit_v2_t init;
    ncclNetDevices_v2_t devices;
    ncclNetGetProperties_v5_t getProperties;
    ncclNetListen_v2_t listen;
    ncclNetConnect_v2_t connect;
    ncclNetAccept_v2_t accept;
    ncclNetRegMr_v2_t regMr;
    ncclNetDeregMr_v2_t deregMr;
    ncclNetIsend_v5_t isend;
    ncclNetIrecv_v5_t irecv;
    ncclNetIflush_v5_t iflush;
    ncclNetTest_v2_t test;
    ncclNetClose_v2_t closeSend;
    ncclNetClose_v2_t closeRecv;
    ncclNetClose_v2_t closeListen;
} ncclNet_v5_t;

NCCL_ASSERT_SIZE(ncclNetProperties_v5_t, 48);
NCCL_ASSERT_FIELD(ncclNetProperties_v5_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v5_t, pciPath, 8, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v5_t, guid, 16, 8);
NCCL_ASSERT_FIELD(ncclNetProperties_v5_t, ptrSupport, 24, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v5_t, speed, 28, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v5_t, port, 32, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v5_t, latency, 36, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v5_t, maxComms, 40, 4);
NCCL_ASSERT_FIELD(ncclNetProperties_v5_t, maxRecvs, 44, 4);

NCCL_ASSERT_SIZE(ncclNet_v5_t, 128);
NCCL_ASSERT_FIELD(ncclNet_v5_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, getProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, listen, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, connect, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, accept, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, regMr, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, deregMr, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, isend, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, irecv, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, iflush, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, test, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, closeSend, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, closeRecv, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v5_t, closeListen, 120, 8);

#endif
