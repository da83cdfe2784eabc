#include "harness/tuner.h"

enum {
    COLLNET_CHAIN = 3,
    NVLS = 4,
    NVLS_TREE = 5,
    SIMPLE = 2,
};

#define SLOT(version, slot) (((const ncclTuner_##version##_t *)tuner->slots)->slot)
#define CALL(version, slot, ...)                                                                   \
    (SLOT(version, slot) ? (plugin_enter(tuner->plugin, "tuner " #slot),                           \
                            plugin_leave(tuner->plugin, SLOT(version, slot)(__VA_ARGS__)))         \
                         : ncclInternalError)

struct tuner tuner_of(struct plugin *plugin, int version)
{
    return (struct tuner){plugin, version, plugin_other_table(plugin, INTERFACE_TUNER, version)};
}

ncclResult_t tuner_init(struct tuner *tuner, uint64_t comm_id, int ranks, int nodes,
                        ncclTunerConstants_v5_t *constants)
{
    ncclNvlDomainInfo_v5_t domains = {nodes, ranks / nodes, (ranks + nodes - 1) / nodes};
    tuner->context = NULL;
    return tuner->version < 5 ? CALL(v2, init, ranks, nodes, plugin_logger(), &tuner->context)
                              : CALL(v5, init, &tuner->context, comm_id, ranks, nodes,
                                     plugin_logger(), &domains, constants);
}

ncclResult_t tuner_finalize(struct tuner *tuner)
{
    return tuner->version < 5 ? CALL(v2, destroy, tuner->context)
                              : CALL(v5, finalize, tuner->context);
}

static bool can_run(const float *costs, int algorithm, int protocol)
{
    return costs[algorithm * NCCL_NUM_PROTOCOLS + protocol] != NCCL_ALGO_PROTO_IGNORE;
}

static ncclResult_t ask_for_choice(const struct tuner *tuner, const struct tuner_question *asked,
                                   float *costs, int *channels)
{
    int algorithm = -1, protocol = -1;
    bool has_nvls = can_run(costs, NVLS, SIMPLE) || can_run(costs, NVLS_TREE, SIMPLE);
    ncclResult_t result = CALL(v2, getCollInfo, tuner->context, asked->function, asked->bytes,
                               can_run(costs, COLLNET_CHAIN, SIMPLE), has_nvls, asked->pipelined,
                               &algorithm, &protocol, channels);
    if (algorithm >= 0 && algorithm < asked->algorithms && protocol >= 0 &&
        protocol < NCCL_NUM_PROTOCOLS && can_run(costs, algorithm, protocol))
        costs[algorithm * NCCL_NUM_PROTOCOLS + protocol] = 0;
    return result;
}

ncclResult_t tuner_ask(const struct tuner *tuner, const struct tuner_question *asked, float *costs,
                       int *channels)
{
    float **table = (float **)(void *)costs;
    if (tuner->version == 2)
        return ask_for_choice(tuner, asked, costs, channels);
    if (tuner->version == 3)
        return CALL(v3, getCollInfo, tuner->context, asked->function, asked->bytes,
                    asked->pipelined, table, asked->algorithms, NCCL_NUM_PROTOCOLS, channels);
    return CALL(v4, getCollInfo, tuner->context, asked->function, asked->bytes, asked->pipelined,
                table, asked->algorithms, NCCL_NUM_PROTOCOLS, asked->registered, channels);
}

ncclResult_t tuner_ask_chunk(const struct tuner *tuner, const struct tuner_question *asked,
                             int algorithm, int protocol, int channels, size_t *chunk_bytes)
{
    if (tuner->version < 6 || !SLOT(v6, getChunkSize))
        return ncclSuccess;
    return CALL(v6, getChunkSize, tuner->context, asked->function, asked->bytes, algorithm,
                protocol, channels, chunk_bytes);
}
