/* NCCL's tuner interface, versions 2 to 6: ncclTunerPlugin_vN. Railyard exports none, and checks
 * others'. */
#ifndef RAILYARD_NCCL_TUNER_H
#define RAILYARD_NCCL_TUNER_H

#include "nccl/common.h"

/* Broadcast, reduce, all-gather, reduce-scatter and all-reduce. */
#define NCCL_NUM_FUNCTIONS 5
/* Tree, ring, two of CollNet, NVLS, NVLS tree and, from NCCL 2.23, PAT. */
#define NCCL_NUM_ALGORITHMS 7
/* LL, LL128 and Simple. */
#define NCCL_NUM_PROTOCOLS 3
/* In a cost table: NCCL cannot run this. */
#define NCCL_ALGO_PROTO_IGNORE (-1.0F)

typedef ncclResult_t (*ncclTunerInit_v2_t)(size_t ranks, size_t nodes, ncclDebugLogger_t logger,
                                           void **context);
typedef ncclResult_t (*ncclTunerDestroy_v2_t)(void *context);

/* NCCL 2.21: it names its choice, or leaves -1. */
typedef struct {
    const char *name;
    ncclTunerInit_v2_t init;
    ncclResult_t (*getCollInfo)(void *context, int function, size_t bytes, int has_collnet,
                                int has_nvls, int pipelined, int *algorithm, int *protocol,
                                int *channels);
    ncclTunerDestroy_v2_t destroy;
} ncclTuner_v2_t;

/* NCCL 2.22: it edits the costs, which despite their type are one array of floats. */
typedef struct {
    const char *name;
    ncclTunerInit_v2_t init;
    ncclResult_t (*getCollInfo)(void *context, int function, size_t bytes, int pipelined,
                                float **costs, int algorithms, int protocols, int *channels);
    ncclTunerDestroy_v2_t destroy;
} ncclTuner_v3_t;

typedef ncclResult_t (*ncclTunerGetCollInfo_v4_t)(void *context, int function, size_t bytes,
                                                  int pipelined, float **costs, int algorithms,
                                                  int protocols, int registered, int *channels);

/* NCCL 2.24. */
typedef struct {
    const char *name;
    ncclTunerInit_v2_t init;
    ncclTunerGetCollInfo_v4_t getCollInfo;
    ncclTunerDestroy_v2_t destroy;
} ncclTuner_v4_t;

typedef struct {
    int nNvlDomains;
    int minRanksPerNvlDomain;
    int maxRanksPerNvlDomain;
} ncclNvlDomainInfo_v5_t;

/* NCCL's model, which init may edit: latencies by link, algorithm and protocol, then five tables of
 * bandwidths by generation of GPU and by scale. */
typedef struct {
    double baseLatencies[NCCL_NUM_ALGORITHMS][NCCL_NUM_PROTOCOLS];
    double hwLatencies[3][NCCL_NUM_ALGORITHMS][NCCL_NUM_PROTOCOLS];
    double maxBws[5][4][3];
} ncclTunerConstants_v5_t;

typedef ncclResult_t (*ncclTunerInit_v5_t)(void **context, uint64_t comm_id, size_t ranks,
                                           size_t nodes, ncclDebugLogger_t logger,
                                           ncclNvlDomainInfo_v5_t *domains,
                                           ncclTunerConstants_v5_t *constants);

/* NCCL 2.28. */
typedef struct {
    const char *name;
    ncclTunerInit_v5_t init;
    ncclTunerGetCollInfo_v4_t getCollInfo;
    ncclTunerDestroy_v2_t finalize;
} ncclTuner_v5_t;

/* NCCL 2.30. getChunkSize may be NULL. */
typedef struct {
    const char *name;
    ncclTunerInit_v5_t init;
    ncclTunerGetCollInfo_v4_t getCollInfo;
    ncclTunerDestroy_v2_t finalize;
    ncclResult_t (*getChunkSize)(void *context, int function, size_t bytes, int algorithm,
                                 int protocol, int channels, size_t *chunk_bytes);
} ncclTuner_v6_t;

NCCL_ASSERT_SIZE(ncclTunerConstants_v5_t, 1152);
NCCL_ASSERT_SIZE(ncclTuner_v6_t, 40);

#endif
