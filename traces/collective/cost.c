/* The figures are those of src/graph/tuning.cc, from NCCL 2.8 to 2.30. Times are in microseconds,
 * rates in GB/s, and rows of three are for LL, LL128 and Simple, or for 1, 2 and more nodes. */
#include "traces/collective/cost.h"

#include "common/units.h"
#include "traces/collective/tuning.h"

#include <math.h>
#include <sys/param.h>

struct latencies {
    double launch[PROTOCOL_ANY], nvlink[PROTOCOL_ANY], network[PROTOCOL_ANY];
};

static const struct release {
    int since;
    struct latencies ring, tree;
    double nvls_us, nvls_network_us;
} releases[] = {
#define RING_SINCE_2_18                                                                            \
    {                                                                                              \
        {6.6, 14, 8.4}, {0.6, 1.9, 3.4},                                                           \
        {                                                                                          \
            2.7, 4, 14                                                                             \
        }                                                                                          \
    }
    {22800, RING_SINCE_2_18, {{6.8, 14, 8.4}, {0.6, 1.25, 4}, {5, 8.5, 14}}, 25, 20.9},
    {22300, RING_SINCE_2_18, {{6.8, 14, 8.4}, {0.6, 1.25, 4}, {5, 8.5, 14}}, 25, 14},
    {22100, RING_SINCE_2_18, {{6.8, 14, 0}, {0.6, 1.25, 28}, {5, 8.5, 28}}, 25, 14},
    {21900, RING_SINCE_2_18, {{6.8, 14, 0}, {0.6, 1.25, 28}, {5, 8.5, 28}}, 23, 14},
    {21800, RING_SINCE_2_18, {{6.8, 14, 0}, {0.6, 1.25, 4}, {5, 8.5, 14}}, 23, 19},
    {0,
     {{3.6, 10, 8.4}, {0.47, 1.9, 3.4}, {2.7, 4, 9.6}},
     {{4.4, 4.4, 0}, {0.52, 1.25, 28}, {5, 8.5, 28}},
     23,
     19},
};

/* The most that one path carries. */
static const struct ceilings {
    double ring_ll128[3], tree_ll128[3], tree[3], nvls_tree[3];
} ceilings[GPU_KINDS] = {
    [GPU_VOLTA] = {{20, 20, 20}, {20, 20, 20}, {26.5, 18.5, 10}},
    [GPU_AMPERE] = {{20, 20, 20}, {20, 20, 20}, {24, 23.6, 17.8}},
    [GPU_HOPPER] = {{36.7, 36.7, 36.7}, {36.7, 36.7, 29}, {38.7, 41.4, 36}, {0, 57.7, 45.5}},
    [GPU_BLACKWELL] = {{73.4, 34.6, 73.4}, {55.6, 31.67, 20}, {70, 42.8, 24}, {0, 96, 43.8}},
};

/* Blackwell's have changed since. */
static struct ceilings ceilings_of(const struct nccl_settings *nccl)
{
    struct ceilings own = ceilings[nccl->gpu];
    for (int scale = 0; nccl->gpu == GPU_BLACKWELL && nccl->version >= 22900 && scale < 3; scale++)
        own.ring_ll128[scale] = nccl->version < 22907 ? 34.5 : 40;
    if (nccl->gpu == GPU_BLACKWELL && nccl->version >= 23000)
        own.nvls_tree[2] = 80;
    return own;
}

/* Trees fall short of their rate at middling sizes: in tenths, for 64 bytes and each doubling. */
static const uint8_t tree_tenths[PROTOCOL_ANY][23] = {
    {10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10},
    {10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10},
    {9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9},
};

struct cost_question {
    const struct graph *graph;
    const struct release *release;
    enum trace_op op;
    enum protocol protocol;
    uint64_t bytes;
    int version, nodes, size;
    int scale; /* 0, 1 or 2, for that many nodes and one more */
};

struct guess {
    double latency_us, rate;
};

bool algorithm_can_run(enum algorithm algorithm, enum trace_op op, const struct graph *graph)
{
    switch (algorithm) {
    case ALGORITHM_TREE:
        return op_is_all_reduce(op);
    case ALGORITHM_NVLS:
    case ALGORITHM_NVLS_TREE:
        return op_is_all_reduce(op) && graph->width > 2 &&
               (graph->node_count == 1) == (algorithm == ALGORITHM_NVLS);
    case ALGORITHM_PAT:
        return op_is_split_by_member(op) && graph->width == 1;
    default:
        return true;
    }
}

bool algorithm_is_offered(enum algorithm algorithm, const struct graph *graph)
{
    const struct nccl_settings *nccl = &graph->nccl;
    if (algorithm == ALGORITHM_NVLS || algorithm == ALGORITHM_NVLS_TREE)
        return nccl->gpu >= GPU_HOPPER && !nccl->no_nvls && graph->paths.nvls_heads > 1 &&
               nccl->version >= (algorithm == ALGORITHM_NVLS ? 21700 : 21800);
    return algorithm != ALGORITHM_PAT || (nccl->gpu && nccl->version >= 22300);
}

double nvls_efficiency(const struct graph *graph)
{
    return graph->nccl.gpu == GPU_BLACKWELL ? 0.74 : 0.85;
}

static double capped(const struct cost_question *question, double rate, const double ceiling[3])
{
    double most = ceiling[question->scale] * question->graph->paths.count;
    return most > 0 ? MIN(rate, most) : rate;
}

/* In a node the GPU limits LL, and between nodes the CPU. */
static double ll_ceiling(const struct cost_question *question)
{
    const struct nccl_settings *nccl = &question->graph->nccl;
    static const double in_a_node[GPU_KINDS] = {87.7, 39, 87.7, 141, 282};
    if (question->nodes == 1)
        return question->version < 22100 ? MIN(in_a_node[nccl->gpu], 87.7) : in_a_node[nccl->gpu];
    return question->nodes == 2 ? (nccl->amd ? 22.5 : 39) : (nccl->amd ? 19 : 20.4);
}

/* Simple pays the plugin's latency twice, for its flush. */
static double plugin_us(const struct cost_question *question)
{
    return question->graph->nccl.latency_us * (question->protocol == PROTOCOL_SIMPLE ? 2 : 1);
}

static double nvlink_us(const struct cost_question *question, const struct latencies *latencies)
{
    bool slower = question->version < 21800 && question->nodes > 1;
    return latencies->nvlink[question->protocol] *
           (slower && question->protocol == PROTOCOL_LL ? 1.8 : 1);
}

static double ring_rate(const struct cost_question *question)
{
    const struct graph *graph = question->graph;
    double rate = graph->paths.count * graph->paths.rate;
    bool old = question->version < 22100, reduces = question->op == TRACE_REDUCE;
    if (question->protocol == PROTOCOL_LL) {
        bool third = question->nodes == 1 && !reduces && !op_is_all_reduce(question->op);
        rate = MIN(rate / (!old ? 2 : third ? 3 : 4), ll_ceiling(question));
    } else if (question->protocol == PROTOCOL_LL128) {
        bool alone = question->version < 22300 && question->size < 2 * question->nodes;
        rate = capped(question, rate * (alone ? 0.7 : 0.92), ceilings_of(&graph->nccl).ring_ll128);
    }
    return rate / bus_factor(question->op, question->size);
}

/* Paths that enter a node at different GPUs do not run in step. */
static double chain_us(const struct cost_question *question)
{
    const struct release *release = question->release;
    bool simple = question->protocol == PROTOCOL_SIMPLE;
    bool same = question->nodes == 1 || !question->graph->nccl.gpu ||
                question->graph->paths.nvls_heads == 1;
    const struct latencies *hop = simple && !same ? &release->tree : &release->ring;
    double hop_us = (question->nodes > 1 ? hop->network : hop->nvlink)[question->protocol];
    return release->ring.launch[question->protocol] + hop_us * (same ? 1 : question->size);
}

static double ring_us(const struct cost_question *question)
{
    const struct release *release = question->release;
    const struct graph *graph = question->graph;
    enum protocol protocol = question->protocol;
    int nodes = question->nodes, passes = op_is_all_reduce(question->op) ? 2 : 1;
    if (passes == 1 && !op_is_split_by_member(question->op))
        return chain_us(question);
    bool exposed = question->version >= 22300 && nodes == question->size;
    double network = (exposed ? release->tree : release->ring).network[protocol];
    double local = nvlink_us(question, &release->ring);
    if (question->version >= 21800 && nodes > 1)
        local = MAX(local, (graph->nccl.amd ? 2 : 1) * (protocol == PROTOCOL_SIMPLE ? 3 : 1));
    bool every_node =
        passes == 2 && nodes > 1 && question->version >= 21800 && question->version < 22300;
    int crossings = passes * (every_node ? nodes : nodes - 1);
    double total = release->ring.launch[protocol] + crossings * (network + plugin_us(question)) +
                   (passes * (question->size - 1) - crossings) * local;
    uint64_t plateau = question->version < 20900 ? 4096 : 64 * graph->channels;
    if (protocol == PROTOCOL_SIMPLE && passes == 2 && nodes > 1 &&
        question->bytes >= plateau * question->size)
        total *= graph->nccl.gpu == GPU_VOLTA || question->version < 20900 ? 1.9 : 1.4;
    return total;
}

static double tree_share(const struct cost_question *question, size_t sizes)
{
    size_t doublings = ilogb(MAX(question->bytes / 64, 1));
    size_t place = MIN(doublings, COUNT_OF(*tree_tenths) - 1);
    return doublings < sizes ? tree_tenths[question->protocol][place] / 10.0 : 1;
}

static struct guess guess_tree(const struct cost_question *question)
{
    const struct paths *paths = &question->graph->paths;
    const struct latencies *tree = &question->release->tree;
    enum gpu_kind gpu = question->graph->nccl.gpu;
    enum protocol protocol = question->protocol;
    double rate = paths->count * (question->nodes <= 2 ? paths->tree_rate : paths->rate);
    rate = capped(question, 0.92 * rate, ceilings[gpu].tree);
    if (protocol == PROTOCOL_LL)
        rate = MIN(rate / 3.8, ll_ceiling(question));
    else if (protocol == PROTOCOL_LL128)
        rate = capped(question, rate * (question->nodes == 1 ? 7 / 9.0 : 120 / 128.0),
                      ceilings[gpu].tree_ll128);
    if (paths->plain_tree && question->version >= 21800)
        rate *= 0.85;
    rate *= tree_share(question, COUNT_OF(*tree_tenths));
    int chain = question->size / question->nodes - 1;
    double one_way = chain * nvlink_us(question, tree) +
                     ilogb(question->nodes) * (tree->network[protocol] + plugin_us(question));
    return (struct guess){tree->launch[protocol] + 2 * one_way, rate / 2};
}

static struct guess guess_nvls(const struct cost_question *question)
{
    const struct graph *graph = question->graph;
    const struct paths *paths = &graph->paths;
    int heads = paths->nvls_heads, nodes = question->nodes;
    double hop_us = question->release->nvls_network_us, rate = paths->nvls_rate;
    bool blackwell = graph->nccl.gpu == GPU_BLACKWELL;
    double network = nodes == 1 ? (blackwell ? 90 : INFINITY) : paths->count * paths->rate / heads;
    double latency_us = 2 * ilogb(nodes) * (hop_us + plugin_us(question));
    if (question->version >= 22800) {
        rate *= 2 * nvls_efficiency(graph) * (heads - 1) / heads;
        rate = MIN(rate, nodes == 2 ? 2 * network : network);
        rate = MIN(rate, ceilings_of(&graph->nccl).nvls_tree[question->scale] ?: rate);
        rate /= bus_factor(question->op, question->size);
        if (nodes > 1 && blackwell && question->version >= 22900)
            rate *= tree_share(question, COUNT_OF(*tree_tenths) + 1);
    } else if (question->version >= 21900 || nodes == 1) {
        rate = MIN(rate, nodes == 2 ? network : network / 2) * 5 / 6;
    } else {
        rate = (nodes == 2 ? rate : network) * 0.7 / bus_factor(question->op, nodes);
        latency_us = 2 * (nodes - 1) * hop_us;
    }
    return (struct guess){question->release->nvls_us + latency_us, heads * rate};
}

static struct guess guess_pat(const struct cost_question *question)
{
    const struct paths *paths = &question->graph->paths;
    double hop_us = question->release->tree.network[PROTOCOL_SIMPLE] + plugin_us(question);
    return (struct guess){8 + ilogb(question->nodes) * hop_us / 3.5 + 2.8 * question->size,
                          paths->count * paths->rate * (question->version < 22400 ? 0.85 : 0.75)};
}

double nccl_guess_us(const struct shape *shape, const struct graph *graph, enum algorithm algorithm,
                     enum protocol protocol)
{
    struct cost_question question = {graph,
                                     releases,
                                     shape->op,
                                     protocol,
                                     shape->bytes,
                                     graph->nccl.version,
                                     graph->node_count,
                                     graph->size,
                                     .scale = MIN(graph->node_count - 1, 2)};
    while (question.version < question.release->since)
        question.release++;
    struct guess guess;
    if (algorithm == ALGORITHM_RING)
        guess = (struct guess){ring_us(&question), ring_rate(&question)};
    else if (algorithm == ALGORITHM_TREE)
        guess = guess_tree(&question);
    else if (protocol != PROTOCOL_SIMPLE)
        return INFINITY;
    else
        guess = algorithm == ALGORITHM_PAT ? guess_pat(&question) : guess_nvls(&question);
    return guess.latency_us + shape->bytes / (1000 * guess.rate);
}
