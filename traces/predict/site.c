#include "traces/predict/site.h"

#include "traces/collective/paths.h"
#include "traces/collective/tuning.h"
#include "traces/predict/manners.h"

#include <stdlib.h>
#include <sys/param.h>

static void copy_members(struct site *site, const struct job *job, const struct job_comm *comm)
{
    site->comm = *comm;
    NEW_ARRAY(site->job.ranks, comm->size);
    for (int i = 0; i < comm->size; i++) {
        const struct job_rank *rank = &job->ranks[comm->members[i]];
        site->job.ranks[i] = (struct job_rank){.node = rank->node, .local = rank->local};
    }
}

/* Repeats the comm's first node, as far apart as its first two were. */
static void repeat_members(struct site *site, const struct job *job, const struct job_comm *comm)
{
    int first = job->ranks[comm->members[0]].node, width = 0, stride = site->hosts;
    int *locals = store_zeroed(comm->size, sizeof *locals);
    for (int i = 0; i < comm->size; i++) {
        const struct job_rank *rank = &job->ranks[comm->members[i]];
        if (rank->node == first)
            locals[width++] = rank->local;
        else
            stride = MIN(stride, abs(rank->node - first));
    }
    width = MAX(width, 1);
    int nodes = MAX((int64_t)howmany(comm->size, width) * site->hosts / job->node_count, 1);
    stride = job->node_count == 1 ? 1 : MIN(stride, MAX(site->hosts / nodes, 1));
    site->comm = (struct job_comm){.size = nodes * width, .nccl_version = comm->nccl_version};
    site->comm.channels = job->node_count > 1 && nodes > 1 ? comm->channels : 0;
    NEW_ARRAY(site->job.ranks, site->comm.size);
    for (int i = 0; i < site->comm.size; i++)
        site->job.ranks[i] =
            (struct job_rank){.node = i / width * stride, .local = locals[i % width]};
    free(locals);
}

static bool spans_nodes(const struct job *job, const struct job_comm *comm)
{
    for (int i = 1; i < comm->size; i++)
        if (job->ranks[comm->members[i]].node != job->ranks[comm->members[0]].node)
            return true;
    return job->node_count == 1;
}

/* A comm that does not say how many channels it has, has as many as it is seen to use. */
static int channels_seen(const struct job *job, uint32_t comm)
{
    int channels = 0;
    for (size_t i = 0; i < job->shape_count; i++)
        channels = MAX(channels, job->shapes[i].comm == comm ? job->shapes[i].channels : 0);
    return channels;
}

static uint64_t longest_share(const struct job *job, uint32_t comm)
{
    uint64_t longest = 0;
    for (const struct shape *shape = job->shapes; shape < job->shapes + job->shape_count; shape++)
        if (shape->comm == comm && op_is_exchange(shape->op))
            longest = MAX(longest, shape->bytes / job->comms[comm].size);
    return longest;
}

struct site *site_open(const struct job *job, uint32_t number, int nodes,
                       const struct platform *platform, const struct fault_list *faults)
{
    const struct job_comm *comm = &job->comms[number];
    struct site *site = store_zeroed(1, sizeof *site);
    struct nccl_settings settings = nccl_settings_of(platform);
    site->settings = settings;
    site->hosts = nodes ?: job->node_count;
    site->faults = faults;
    site->exchanges_advertise = longest_share(job, number) > manners_of(platform).eager_bytes;
    site->nic_mbps = 1000 * platform->nic_gbps;
    site->rails = platform->nics / settings.devices;
    site->star_is_oversubscribed = !platform->leaf_hosts && platform->oversubscription > 1;
    if (site->hosts == job->node_count || !spans_nodes(job, comm)) {
        copy_members(site, job, comm);
        site->comm.channels = MAX(comm->channels, channels_seen(job, number));
    } else {
        repeat_members(site, job, comm);
    }
    site->job.rank_count = site->comm.size;
    site->job.widest_node = job->widest_node;
    NEW_ARRAY(site->comm.members, site->comm.size);
    for (int i = 0; i < site->comm.size; i++)
        site->comm.members[i] = i;
    settings.channels = site->comm.channels ?: settings.channels;
    graph_build(&site->graph, &site->job, &site->comm, &settings);
    if (!switches_open(&site->switches, platform, MAX(site->hosts, job->node_count)))
        must_have(NULL);
    return site;
}

struct site *site_shrunk(const struct site *site, int nodes, const struct platform *platform)
{
    struct job_comm comm = site->comm;
    struct job job = site->job;
    comm.channels = site->graph.channels;
    job.comms = &comm;
    job.node_count = site->graph.node_count;
    struct site *shrunk = site_open(&job, 0, nodes, platform, NULL);
    shrunk->exchanges_advertise = site->exchanges_advertise;
    return shrunk;
}

void site_choose_anew(struct site *site, int channels)
{
    struct nccl_settings settings = site->settings;
    settings.channels = channels ?: settings.channels;
    site->comm = (struct job_comm){.size = site->comm.size, .members = site->comm.members};
    graph_free(&site->graph);
    graph_build(&site->graph, &site->job, &site->comm, &settings);
}

void site_close(struct site *site)
{
    if (!site)
        return;
    switches_close(&site->switches);
    graph_free(&site->graph);
    free(site->comm.members);
    free(site->job.ranks);
    free(site);
}

int site_host_count(const struct site *site)
{
    int hosts = 0;
    for (int member = 0; member < site->graph.size; member++)
        hosts = MAX(hosts, site->job.ranks[member].node + 1);
    return hosts;
}

int site_device(const struct site *site, int member)
{
    return device_of_gpu(&site->graph.nccl, site->job.ranks[member].local, site->job.widest_node);
}

int site_sending_device(const struct site *site, int from, int to)
{
    return site_device(site, site->graph.nccl.pxn ? to : from);
}

/* A link belongs to a host, and the other faults of a rail to a rank's own device. */
static bool strikes_nic(const struct site *site, const struct fault *fault, int host, int nic)
{
    int widest = site->job.widest_node, local = (int)(fault->rank % widest);
    if (fault->rail != FAULT_ANY && (int)fault->rail != nic % site->rails)
        return false;
    return fault->rank == FAULT_ANY ||
           ((int)fault->rank / widest == host &&
            (fault->kind == FAULT_SLOW_LINK ||
             device_of_gpu(&site->graph.nccl, local, widest) == nic / site->rails));
}

static double nic_share(const struct site *site, const struct fault *fault, int host, int nic)
{
    if (fault_is_of_switches(fault->kind))
        return fault_downlink_share(fault, switches_above(&site->switches, TIER_LEAF, host, nic));
    if (!strikes_nic(site, fault, host, nic))
        return 1;
    if (fault->kind == FAULT_SLOW_LINK)
        return MIN(fault->amount / site->nic_mbps, 1);
    return fault->kind == FAULT_SLOW_RAIL ? 1.0 / fault->amount : 0;
}

double site_nic_share(const struct site *site, int host, int nic)
{
    double share = 1;
    for (size_t i = 0; site->faults && i < site->faults->count; i++)
        share *= nic_share(site, &site->faults->faults[i], host, nic);
    return share;
}

double site_uplink_share(const struct site *site, enum tier tier, int number)
{
    double share = 1;
    for (size_t i = 0; site->faults && i < site->faults->count; i++)
        share *= fault_uplink_share(&site->faults->faults[i], tier, number);
    return share;
}

static bool only_takes_bandwidth(const struct fault *fault)
{
    enum fault_kind kind = fault->kind;
    return (fault_is_of_switches(kind) || kind == FAULT_SLOW_RAIL || kind == FAULT_SLOW_LINK ||
            kind == FAULT_RAIL_DOWN || kind == FAULT_RAIL_SILENT || kind == FAULT_NIC_GONE) &&
           !fault->at_ns && !fault->after && fault->for_ns == FAULT_FOREVER;
}

bool site_faults_check(const struct fault_list *faults, const struct platform *platform, int hosts,
                       struct error *error)
{
    char cause[FAULT_ERROR_MAX];
    bool known = true;
    for (int word = 0; word < FAULT_RANDOM_WORDS; word++)
        known &= !faults->random[word];
    for (size_t i = 0; i < faults->count; i++)
        known &= only_takes_bandwidth(&faults->faults[i]);
    if (!known)
        return error_set(error, "the quick model takes only slow or lost rails, links and switches "
                                "that stay so; use replay for other faults");
    return fault_list_fits_switches(faults, platform, hosts, cause) ||
           error_set(error, "%s", cause);
}
