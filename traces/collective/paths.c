/* The figures are those of NCCL's src/graph/search.cc and topo.h, in GB/s. */
#include "traces/collective/paths.h"

#include "common/units.h"

#include <sys/param.h>

enum {
    MOST_PATHS = 16,
    UNKNOWN_MOST_CHANNELS = 16,
    UNKNOWN_CHANNEL_RATE = 6,
};

static const struct {
    double nvlink_rate;
    int paths_in_a_node;
    double rate_in_a_node;
    double rates[20]; /* that the search tries between nodes, down to a 0 */
} gpus[GPU_KINDS] = {
    [GPU_VOLTA] = {120, 6, 20, {48, 30, 28, 24, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3, 2.4, 1.2}},
    [GPU_AMPERE] = {240, 12, 20, {48, 30, 28, 24, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3, 2.4, 1.2}},
    [GPU_HOPPER] = {370.8, 12, 30, {48, 45, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3, 2.4, 1.2}},
    [GPU_BLACKWELL] = {721.8,
                       16,
                       45,
                       {96, 80, 48, 45.1, 42, 40, 30, 24, 22, 20, 15, 12, 6, 3, 1.2}},
};

static double rate_within(enum gpu_kind gpu, double limit)
{
    for (const double *rate = gpus[gpu].rates; *rate; rate++)
        if (*rate <= limit)
            return *rate;
    return limit < 0.24 ? 0.12 : 0.24;
}

int device_of_gpu(const struct nccl_settings *nccl, int local, int widest)
{
    return local * MAX(nccl->devices, 1) / MAX(nccl->gpus, widest);
}

static int devices_in_first_node(const struct graph *graph, const struct job *job)
{
    uint64_t used = 0;
    for (int i = 0; i < graph->node_start[1]; i++) {
        int local = job->ranks[graph->comm->members[graph->by_node[i]]].local;
        used |= (uint64_t)1 << device_of_gpu(&graph->nccl, local, job->widest_node);
    }
    return __builtin_popcountll(used);
}

static struct paths between_nodes(const struct graph *graph, int devices, int width)
{
    enum gpu_kind gpu = graph->nccl.gpu;
    /* Each path leaves one GPU by its NIC, and the others by NVLink. */
    double nvlink = gpus[gpu].nvlink_rate * width / MAX(width - 1, 1);
    double device = graph->nccl.device_gbps / 8;
    struct paths paths = {
        .count = devices,
        .rate = rate_within(gpu, MIN(device, nvlink / devices)),
        .nvls_heads = devices,
        .nvls_rate = rate_within(gpu, MIN(device, gpus[gpu].nvlink_rate / (devices + 1))),
        .plain_tree = width == 1 || (gpu >= GPU_HOPPER && devices >= width),
    };
    if (paths.rate >= 25 && !(gpu >= GPU_HOPPER && paths.rate < 50 && paths.count > 4) &&
        2 * paths.count <= MOST_PATHS) {
        paths.count *= 2;
        paths.rate /= 2;
    }
    paths.tree_rate = MAX(rate_within(gpu, MIN(2 * paths.rate, nvlink / paths.count)), paths.rate);
    return paths;
}

static struct paths within_a_node(enum gpu_kind gpu, int width)
{
    return (struct paths){
        .count = gpus[gpu].paths_in_a_node,
        .rate = gpus[gpu].rate_in_a_node,
        .tree_rate = gpus[gpu].rate_in_a_node,
        .nvls_heads = width,
        .nvls_rate = rate_within(gpu, gpus[gpu].nvlink_rate / (width + 1)),
    };
}

static struct paths on_an_unknown_host(int channels, int width)
{
    int count = MAX(channels / 2, 1);
    double rate = (double)UNKNOWN_CHANNEL_RATE * channels / count;
    return (struct paths){count, rate, rate, .nvls_heads = width, .nvls_rate = rate};
}

void paths_search(struct graph *graph, const struct job *job)
{
    const struct nccl_settings *nccl = &graph->nccl;
    struct paths *paths = &graph->paths;
    int width = graph->node_start[1];
    if (!nccl->gpu)
        *paths = on_an_unknown_host(nccl->channels ?: MIN(2 * width, UNKNOWN_MOST_CHANNELS), width);
    else if (graph->node_count == 1)
        *paths = within_a_node(nccl->gpu, width);
    else
        *paths = between_nodes(graph, devices_in_first_node(graph, job), width);
    if (nccl->bus_gbps)
        paths->rate = paths->tree_rate = nccl->bus_gbps / 8 / paths->count;
    graph->channels = nccl->channels ?: 2 * paths->count;
    graph->nvls_channels = nccl->gpu < GPU_BLACKWELL ? 16 : graph->node_count > 1 ? 32 : 24;
}
