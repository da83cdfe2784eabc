/*
 * NCCL's one-sided plugin interfaces in proxy mode: ncclGinPlugin_v11 to _v13, and
 * ncclRmaPlugin_v13 to _v16, which continue them. A slot's type carries the version that introduced
 * its signature. ncclGinPlugin_v14 is left out: it is for NICs that the GPU drives, and has no data
 * calls.
 */
#ifndef RAILYARD_NCCL_GIN_H
#define RAILYARD_NCCL_GIN_H

#include "nccl/net.h"

#include <stdbool.h>

#define NCCL_NET_SIGNAL_OP_INC 1
#define NCCL_NET_SIGNAL_OP_ADD 2

#define NCCL_NET_MR_FLAG_FORCE_SO 1 /* writes into the region pass no earlier write */
#define NCCL_NET_MR_FLAG_SIGNAL_NEVER_RESET 2

#define NCCL_RMA_OPT_AGGREGATE 1 /* from v15: more operations follow at once */

typedef struct {
    int nSignals;
    int nCounters;
    int nContexts;
    int queueDepth;
    int trafficClass;
} ncclGinConfig_v13_t;

typedef struct {
    int nContexts;
    int trafficClass;
    int rankStride;
} ncclRmaConfig_v14_t;

typedef struct {
    bool flushesAllPutsOnAnySignal;
} ncclRmaProperties_v16_t;

typedef ncclResult_t (*ncclGinInit_v11_t)(void **context, uint64_t comm_id,
                                          ncclDebugLogger_t logger);
typedef ncclResult_t (*ncclGinConnect_v11_t)(void *context, void *handles[], int ranks, int rank,
                                             void *listen_comm, void **coll_comm);
typedef ncclResult_t (*ncclGinRegMr_v11_t)(void *coll_comm, void *data, size_t size, int type,
                                           uint64_t flags, void **mhandle, void **gin_handle);
typedef ncclResult_t (*ncclGinRegMrDmaBuf_v11_t)(void *coll_comm, void *data, size_t size, int type,
                                                 uint64_t offset, int descriptor, uint64_t flags,
                                                 void **mhandle, void **gin_handle);
typedef ncclResult_t (*ncclGinCall_v11_t)(void *object);
typedef ncclResult_t (*ncclGinTest_v11_t)(void *coll_comm, void *request, int *done);
typedef ncclResult_t (*ncclGinQueryLastError_v11_t)(void *gin_context, bool *has_error);

/* Runs of slots that every version has, in this order. */
#define NCCL_GIN_OPENING_SLOTS                                                                     \
    const char *name;                                                                              \
    ncclGinInit_v11_t init;                                                                        \
    ncclNetDevices_v2_t devices
#define NCCL_GIN_RELEASING_SLOTS                                                                   \
    ncclNetDeregMr_v2_t deregMrSym;                                                                \
    ncclGinCall_v11_t destroyContext;                                                              \
    ncclGinCall_v11_t closeColl;                                                                   \
    ncclGinCall_v11_t closeListen
#define NCCL_GIN_CLOSING_SLOTS(progress)                                                           \
    ncclGinTest_v11_t test;                                                                        \
    ncclGinCall_v11_t progress;                                                                    \
    ncclGinQueryLastError_v11_t queryLastError;                                                    \
    ncclGinCall_v11_t finalize

/* NCCL 2.28.7. A proxy is not asked for a context: data calls and ginProgress take the collComm. */
typedef struct {
    NCCL_GIN_OPENING_SLOTS;
    ncclNetGetProperties_v11_t getProperties;
    ncclNetListen_v11_t listen;
    ncclGinConnect_v11_t connect;
    ncclResult_t (*createContext)(void *coll_comm, int signals, int counters, void **gin_context,
                                  ncclNetDeviceHandle_t **device_handle);
    ncclGinRegMr_v11_t regMrSym;
    ncclGinRegMrDmaBuf_v11_t regMrSymDmaBuf;
    NCCL_GIN_RELEASING_SLOTS;
    ncclResult_t (*iput)(void *coll_comm, uint64_t from_offset, void *from, size_t size,
                         uint64_t to_offset, void *to, uint32_t rank, void **request);
    ncclResult_t (*iputSignal)(void *coll_comm, uint64_t from_offset, void *from, size_t size,
                               uint64_t to_offset, void *to, uint32_t rank, uint64_t signal_offset,
                               void *signal, uint64_t value, uint32_t operation, void **request);
    NCCL_GIN_CLOSING_SLOTS(ginProgress);
} ncclGin_v11_t;

/* NCCL 2.29.7: a collComm has several connections. */
typedef struct {
    NCCL_GIN_OPENING_SLOTS;
    ncclNetGetProperties_v11_t getProperties;
    ncclNetListen_v11_t listen;
    ncclResult_t (*connect)(void *context, void *handles[], int ranks, int rank, int connections,
                            int queue_depth, void *listen_comm, void **coll_comm);
    ncclResult_t (*createContext)(void *coll_comm, int signals, int counters, int contexts,
                                  void **gin_context, ncclNetDeviceHandle_t **device_handle);
    ncclGinRegMr_v11_t regMrSym;
    ncclGinRegMrDmaBuf_v11_t regMrSymDmaBuf;
    NCCL_GIN_RELEASING_SLOTS;
    ncclResult_t (*iput)(void *coll_comm, uint64_t from_offset, void *from, size_t size,
                         uint64_t to_offset, void *to, uint32_t rank, int connection,
                         void **request);
    ncclResult_t (*iputSignal)(void *coll_comm, uint64_t from_offset, void *from, size_t size,
                               uint64_t to_offset, void *to, uint32_t rank, uint64_t signal_offset,
                               void *signal, uint64_t value, uint32_t operation, int connection,
                               void **request);
    NCCL_GIN_CLOSING_SLOTS(ginProgress);
} ncclGin_v12_t;

/* A put, or a get: bytes go from the first place to the second. */
typedef ncclResult_t (*ncclGinMove_v13_t)(void *gin_context, int context, uint64_t from_offset,
                                          void *from, size_t size, uint64_t to_offset, void *to,
                                          uint32_t rank, void **request);
typedef ncclResult_t (*ncclGinFlush_v13_t)(void *gin_context, int context, void *mhandle,
                                           uint32_t rank, void **request);

/* NCCL 2.30.3: contexts, gets and flushes. */
typedef struct {
    NCCL_GIN_OPENING_SLOTS;
    ncclNetGetProperties_v12_t getProperties;
    ncclNetListen_v11_t listen;
    ncclGinConnect_v11_t connect;
    ncclResult_t (*createContext)(void *coll_comm, ncclGinConfig_v13_t *config, void **gin_context,
                                  ncclNetDeviceHandle_t **device_handle);
    ncclGinRegMr_v11_t regMrSym;
    ncclGinRegMrDmaBuf_v11_t regMrSymDmaBuf;
    NCCL_GIN_RELEASING_SLOTS;
    ncclGinMove_v13_t iput;
    ncclResult_t (*iputSignal)(void *gin_context, int context, uint64_t from_offset, void *from,
                               size_t size, uint64_t to_offset, void *to, uint32_t rank,
                               uint64_t signal_offset, void *signal, uint64_t value,
                               uint32_t operation, void **request);
    ncclGinMove_v13_t iget;
    ncclGinFlush_v13_t iflush;
    NCCL_GIN_CLOSING_SLOTS(ginProgress);
} ncclGin_v13_t;

typedef ncclGin_v13_t ncclRma_v13_t;

#define NCCL_RMA_SET_UP_SLOTS                                                                      \
    ncclNetGetProperties_v12_t getProperties;                                                      \
    ncclNetListen_v11_t listen;                                                                    \
    ncclGinConnect_v11_t connect;                                                                  \
    ncclResult_t (*createContext)(void *coll_comm, ncclRmaConfig_v14_t *config,                    \
                                  void **rma_context);                                             \
    ncclResult_t (*regMrSym)(void *coll_comm, void *data, size_t size, int type, uint64_t flags,   \
                             void **mhandle);                                                      \
    ncclResult_t (*regMrSymDmaBuf)(void *coll_comm, void *data, size_t size, int type,             \
                                   uint64_t offset, int descriptor, uint64_t flags,                \
                                   void **mhandle);                                                \
    NCCL_GIN_RELEASING_SLOTS

/* NCCL 2.30.7: nothing for the GPU's own use, and signals that may be weak. */
typedef struct {
    NCCL_GIN_OPENING_SLOTS;
    NCCL_RMA_SET_UP_SLOTS;
    ncclGinMove_v13_t iput;
    ncclResult_t (*iputSignal)(void *rma_context, int context, uint64_t from_offset, void *from,
                               size_t size, uint64_t to_offset, void *to, uint32_t rank,
                               uint64_t signal_offset, void *signal, uint64_t value,
                               uint32_t operation, bool strong, void **request);
    ncclGinMove_v13_t iget;
    ncclGinFlush_v13_t iflush;
    NCCL_GIN_CLOSING_SLOTS(rmaProgress);
} ncclRma_v14_t;

typedef ncclResult_t (*ncclRmaMove_v15_t)(void *rma_context, int context, uint64_t from_offset,
                                          void *from, size_t size, uint64_t to_offset, void *to,
                                          uint32_t rank, uint32_t options, void **request);
typedef ncclResult_t (*ncclRmaPutSignal_v15_t)(void *rma_context, int context, uint64_t from_offset,
                                               void *from, size_t size, uint64_t to_offset,
                                               void *to, uint32_t rank, uint64_t signal_offset,
                                               void *signal, uint64_t value, uint32_t operation,
                                               bool strong, uint32_t options, void **request);

/* NCCL 2.31: options. */
typedef struct {
    NCCL_GIN_OPENING_SLOTS;
    NCCL_RMA_SET_UP_SLOTS;
    ncclRmaMove_v15_t iput;
    ncclRmaPutSignal_v15_t iputSignal;
    ncclRmaMove_v15_t iget;
    ncclGinFlush_v13_t iflush;
    NCCL_GIN_CLOSING_SLOTS(rmaProgress);
} ncclRma_v15_t;

/* NCCL 2.32: properties of a collComm. */
typedef struct {
    NCCL_GIN_OPENING_SLOTS;
    ncclResult_t (*getRmaProperties)(void *coll_comm, ncclRmaProperties_v16_t *properties);
    NCCL_RMA_SET_UP_SLOTS;
    ncclRmaMove_v15_t iput;
    ncclRmaPutSignal_v15_t iputSignal;
    ncclRmaMove_v15_t iget;
    ncclGinFlush_v13_t iflush;
    NCCL_GIN_CLOSING_SLOTS(rmaProgress);
} ncclRma_v16_t;

NCCL_ASSERT_SIZE(ncclGinConfig_v13_t, 20);
NCCL_ASSERT_SIZE(ncclRmaConfig_v14_t, 12);
NCCL_ASSERT_SIZE(ncclRmaProperties_v16_t, 1);
NCCL_ASSERT_SIZE(ncclGin_v11_t, 152);
NCCL_ASSERT_SIZE(ncclGin_v12_t, 152);
NCCL_ASSERT_SIZE(ncclGin_v13_t, 168);
NCCL_ASSERT_SIZE(ncclRma_v14_t, 168);
NCCL_ASSERT_SIZE(ncclRma_v15_t, 168);
NCCL_ASSERT_SIZE(ncclRma_v16_t, 176);
NCCL_ASSERT_FIELD(ncclGin_v11_t, test, 120, 8);
NCCL_ASSERT_FIELD(ncclGin_v13_t, iflush, 128, 8);
NCCL_ASSERT_FIELD(ncclRma_v15_t, iput, 104, 8);
NCCL_ASSERT_FIELD(ncclRma_v16_t, getRmaProperties, 24, 8);
NCCL_ASSERT_FIELD(ncclRma_v16_t, iput, 112, 8);

#endif
