/* Version 2 (NCCL 2.4): connect, accept and flush block. NCCL frees the string from pciPath. */
#ifndef RAILYARD_NCCL_NET_V2_H
#define RAILYARD_NCCL_NET_V2_H

#include "nccl/common.h"

typedef ncclResult_t (*ncclNetInit_v2_t)(ncclDebugLogger_t logger);
typedef ncclResult_t (*ncclNetDevices_v2_t)(int *count);
typedef ncclResult_t (*ncclNetPciPath_v2_t)(int device, char **path);
typedef ncclResult_t (*ncclNetPtrSupport_v2_t)(int device, int *mask);
typedef ncclResult_t (*ncclNetListen_v2_t)(int device, void *handle, void **comm);
typedef ncclResult_t (*ncclNetConnect_v2_t)(int device, void *handle, void **comm);
typedef ncclResult_t (*ncclNetAccept_v2_t)(void *listen_comm, void **comm);
typedef ncclResult_t (*ncclNetRegMr_v2_t)(void *comm, void *data, int size, int type,
                                          void **mhandle);
typedef ncclResult_t (*ncclNetDeregMr_v2_t)(void *comm, void *mhandle);
typedef ncclResult_t (*ncclNetIsend_v2_t)(void *comm, void *data, int size, void *mhandle,
                                          void **request);
typedef ncclResult_t (*ncclNetIrecv_v2_t)(void *comm, void *data, int size, void *mhandle,
                                          void **request);
typedef ncclResult_t (*ncclNetFlush_v2_t)(void *comm, void *data, int size, void *mhandle);
typedef ncclResult_t (*ncclNetTest_v2_t)(void *request, int *done, int *sizes);
typedef ncclResult_t (*ncclNetClose_v2_t)(void *comm);

typedef struct {
    const char *name;
    ncclNetInit_v2_t init;
    ncclNetDevices_v2_t devices;
    ncclNetPciPath_v2_t pciPath;
    ncclNetPtrSupport_v2_t ptrSupport;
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
} ncclNet_v2_t;

NCCL_ASSERT_SIZE(ncclNet_v2_t, 136);
NCCL_ASSERT_FIELD(ncclNet_v2_t, name, 0, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, init, 8, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, devices, 16, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, pciPath, 24, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, ptrSupport, 32, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, listen, 40, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, connect, 48, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, accept, 56, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, regMr, 64, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, deregMr, 72, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, isend, 80, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, irecv, 88, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, flush, 96, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, test, 104, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, closeSend, 112, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, closeRecv, 120, 8);
NCCL_ASSERT_FIELD(ncclNet_v2_t, closeListen, 128, 8);

#endif
