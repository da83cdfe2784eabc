/* Version 4 (NCCL 2.8): a flush yields a request. */
#ifndef RAILYARD_NCCL_NET_V4_H
#define RAILYARD_NCCL_NET_V4_H

#include "nccl/net_v3.h"

typedef ncclNetProperties_v3_t ncclNetProperties_v4_t;

typedef ncclResult_t (*ncclNetIflush_v4_t)(void *comm, void *data, int size, void *mhandle,
                                           void **request);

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
    ncclNetIflush_v4_t iflush;
    ncclNetTest_v2_t test;
    ncclNetClose_v2_t closeSend;
    ncclNetClose_v2_t closeRecv;
    ncclNetClose_v2_t closeListen;
} ncclNet_v4_t;

NCCL_ASSERT_SIZE(ncclNet_v4_t, 128);
NCCL_ASSERT_FIELD(ncclNet_v4_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, getProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, listen, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, connect, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, accept, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, regMr, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, deregMr, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, isend, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, irecv, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, iflush, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, test, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, closeSend, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, closeRecv, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v4_t, closeListen, 120, 8);

#endif
