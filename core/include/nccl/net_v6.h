/* Version 6 (NCCL 2.13): regMrDmaBuf, in the middle of the table. */
#ifndef RAILYARD_NCCL_NET_V6_H
#define RAILYARD_NCCL_NET_V6_H

#include "nccl/net_v5.h"

typedef ncclNetProperties_v5_t ncclNetProperties_v6_t;

typedef ncclResult_t (*ncclNetRegMrDmaBuf_v6_t)(void *comm, void *data, size_t size, int type,
                                                uint64_t offset, int fd, void **mhandle);

typedef struct {
    const char *name;
    ncclNetInit_v2_t init;
    ncclNetDevices_v2_t devices;
    ncclNetGetProperties_v5_t getProperties;
    ncclNetListen_v2_t listen;
    ncclNetConnect_v2_t connect;
    ncclNetAccept_v2_t accept;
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
} ncclNet_v6_t;

NCCL_ASSERT_SIZE(ncclNet_v6_t, 136);
NCCL_ASSERT_FIELD(ncclNet_v6_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, getProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, listen, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, connect, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, accept, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, regMr, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, regMrDmaBuf, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, deregMr, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, isend, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, irecv, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, iflush, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, test, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, closeSend, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, closeRecv, 120, 8);
NCCL_ASSERT_FIELD(ncclNet_v6_t, closeListen, 128, 8);

#endif
