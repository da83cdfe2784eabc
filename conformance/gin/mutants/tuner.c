/* A small tuner, alone in its library, that prefers a ring with LL128 from 1 MiB. GIN_MUTANT plants
 * a defect in it. */
#include "nccl/tuner.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    RING = 1,
    LL128 = 1,
    PREFERRED = RING * NCCL_NUM_PROTOCOLS + LL128,
};

static bool is(const char *name)
{
    return strcmp(getenv("GIN_MUTANT") ?: "", name) == 0;
}

static ncclResult_t init_v2(size_t ranks, size_t nodes, ncclDebugLogger_t logger, void **context)
{
    (void)ranks, (void)logger, (void)context;
    return is("tuner-refuses-one-node") && nodes == 1 ? ncclInvalidUsage : ncclSuccess;
}

static ncclResult_t init_v5(void **context, uint64_t comm_id, size_t ranks, size_t nodes,
                            ncclDebugLogger_t logger, ncclNvlDomainInfo_v5_t *domains,
                            ncclTunerConstants_v5_t *constants)
{
    (void)comm_id, (void)domains, (void)constants;
    return init_v2(ranks, nodes, logger, context);
}

static ncclResult_t destroy(void *context)
{
    (void)context;
    return ncclSuccess;
}

static ncclResult_t choose_v4(void *context, int function, size_t bytes, int pipelined,
                              float **table, int algorithms, int protocols, int registered,
                              int *channels)
{
    (void)context, (void)function, (void)pipelined, (void)registered;
    float *costs = (float *)(void *)table;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (bytes < 1 << 20)
        return is("tuner-fails-without-opinion") ? ncclInternalError : ncclSuccess;
    *channels = is("tuner-reads-the-clock") ? 1 + (int)(now.tv_nsec / 1000 % 31) : 16;
    if (is("tuner-follows-rows"))
        table[RING][LL128] = 0;
    if (is("tuner-counts-seven-rows"))
        algorithms = NCCL_NUM_ALGORITHMS;
    bool possible = costs[PREFERRED] != NCCL_ALGO_PROTO_IGNORE;
    for (int i = 0; i < algorithms * protocols; i++)
        if (i != PREFERRED && (possible || is("tuner-rules-out-all")))
            costs[i] = NCCL_ALGO_PROTO_IGNORE;
    if (possible || is("tuner-revives-entry"))
        costs[PREFERRED] = 0;
    return ncclSuccess;
}

static ncclResult_t choose_v3(void *context, int function, size_t bytes, int pipelined,
                              float **table, int algorithms, int protocols, int *channels)
{
    if (is("tuner-v3-narrows-size"))
        bytes = (uint32_t)bytes;
    return choose_v4(context, function, bytes, pipelined, table, algorithms, protocols, 0,
                     channels);
}

static ncclResult_t choose_v2(void *context, int function, size_t bytes, int has_collnet,
                              int has_nvls, int pipelined, int *algorithm, int *protocol,
                              int *channels)
{
    (void)context, (void)function, (void)has_collnet, (void)has_nvls, (void)pipelined;
    if (bytes >= 1 << 20)
        *algorithm = RING, *protocol = LL128, *channels = 16;
    return ncclSuccess;
}

EXPORTED const ncclTuner_v2_t ncclTunerPlugin_v2 = {"specimen", init_v2, choose_v2, destroy};
EXPORTED const ncclTuner_v3_t ncclTunerPlugin_v3 = {"specimen", init_v2, choose_v3, destroy};
EXPORTED const ncclTuner_v4_t ncclTunerPlugin_v4 = {"specimen", init_v2, choose_v4, destroy};
EXPORTED const ncclTuner_v5_t ncclTunerPlugin_v5 = {"specimen", init_v5, choose_v4, destroy};
EXPORTED const ncclTuner_v6_t ncclTunerPlugin_v6 = {"specimen", init_v5, choose_v4, destroy};
