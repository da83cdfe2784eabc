/* The platform that a fit starts from, as far as the runs tell it. */
#include "traces/calibrate/calibrate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The built-in platform with that GPU's NVLinks, and the NIC that is usual beside it. */
static const struct {
    const char *platform;
    double nic_gbps;
} usual[GPU_KINDS] = {
    [GPU_VOLTA] = {"p3dn", 100},
    [GPU_AMPERE] = {"p4d", 200},
    [GPU_HOPPER] = {"p5", 400},
    [GPU_BLACKWELL] = {"p6", 400},
};

void start_take_from_runs(struct platform *platform, const struct runs *runs)
{
    for (const struct job *job = runs->jobs; job < runs->jobs + runs->count; job++) {
        const char *gpu = gpu_kind_of_product(job->gpu);
        if (gpu)
            snprintf(platform->gpu, sizeof platform->gpu, "%s", gpu);
        for (size_t i = 0; i < job->comm_count; i++)
            if (job->comms[i].nccl_version > 20100 && job->comms[i].nccl_version < 30000)
                platform->nccl_version = job->comms[i].nccl_version;
    }
    /* NCCL goes on choosing by the NIC's nominal rate, whatever the fit finds it to reach. */
    platform->nccl_nic_gbps = platform->nccl_nic_gbps ?: platform->nic_gbps;
    platform->switch_buffer_kib = platform->switch_buffer_kib ?: PLATFORM_USUAL_BUFFER_KIB;
    platform->sweep_count = 0;
}

/* The least that a node's NICs must have carried. */
static double needed_gbps(const struct job *job, size_t number)
{
    const struct shape *shape = &job->shapes[number];
    const struct measurement *measured = &job->measured[number];
    int size = job->comms[shape->comm].size;
    if (!measured->count || job->node_count == 1 || size != job->rank_count)
        return 0;
    double bytes = shape->bytes * bus_factor(shape->op, job->node_count);
    if (shape->op == TRACE_ALL_TO_ALL)
        bytes *= job->widest_node;
    return 8 * bytes * measured->count / measured->total_ns;
}

static struct platform built_in(const char *name)
{
    struct platform platform;
    char error[256];
    if (!platform_load(&platform, name, error, sizeof error))
        abort();
    return platform;
}

struct platform start_guessed(const struct runs *runs)
{
    struct platform platform = built_in("ib");
    double between_gbps = 0;
    snprintf(platform.name, sizeof platform.name, "guessed");
    snprintf(platform.gpu, sizeof platform.gpu, "ampere");
    start_take_from_runs(&platform, runs);
    enum gpu_kind kind = nccl_settings_of(&platform).gpu;
    platform.gpus = platform.nics = platform.pci_switches = 1;
    for (const struct job *job = runs->jobs; job < runs->jobs + runs->count; job++) {
        platform.gpus = MIN(MAX(platform.gpus, job->widest_node), PLATFORM_MAX_GPUS);
        for (size_t i = 0; i < job->shape_count; i++)
            between_gbps = MAX(between_gbps, needed_gbps(job, i));
    }
    platform.intra_gbps = built_in(usual[kind].platform).intra_gbps;
    platform.nic_gbps = usual[kind].nic_gbps;
    /* From Hopper on, nearly every host has a NIC for each GPU, if not always the fastest. */
    while (kind >= GPU_HOPPER && platform.nic_gbps > 100 && between_gbps &&
           platform.gpus * platform.nic_gbps / 2 >= between_gbps)
        platform.nic_gbps /= 2;
    while (platform.gpus % (2 * platform.nics) == 0 &&
           (!between_gbps || platform.nics * platform.nic_gbps < between_gbps))
        platform.nics *= 2;
    platform.nccl_nic_gbps = 0;
    return platform;
}
