#include "traces/predict/load.h"

#include "traces/collective/task.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_ROUNDS = 127, /* of an all-to-all that are looked at; the others are like them */
    NETWORK_HOP = 4,   /* in NVLink hops, only to pick a tree's longest path */
};

/* Each resource has two directions. */
struct load_tally {
    const struct site *site;
    double *proxies, (*devices)[2], (*uplinks[TIERS])[2];
    double messages, extra_hops;
    bool cut;
};

static int host_of(const struct site *site, int member)
{
    return site->job.ranks[member].node;
}

static struct crossing crossing_of(const struct site *site, int from, int to, int rail)
{
    return switches_cross(&site->switches, host_of(site, from),
                          site_sending_device(site, from, to) * site->rails + rail,
                          host_of(site, to), site_device(site, to) * site->rails + rail);
}

static bool share_a_rail(const struct site *site, int from, int to)
{
    int near = site_sending_device(site, from, to) * site->rails,
        far = site_device(site, to) * site->rails;
    for (int rail = 0; rail < site->rails; rail++)
        if (site_nic_share(site, host_of(site, from), near + rail) > 0 &&
            site_nic_share(site, host_of(site, to), far + rail) > 0)
            return true;
    return false;
}

static void add(struct load_tally *tally, int from, int to, double messages)
{
    const struct site *site = tally->site;
    int devices = site->graph.nccl.devices, rails = site->switches.by_rail ? site->rails : 1;
    if (host_of(site, from) == host_of(site, to))
        return;
    tally->cut |=
        messages > 0 && site->faults && site->faults->count && !share_a_rail(site, from, to);
    tally->messages += messages;
    tally->proxies[from] += messages;
    tally->devices[host_of(site, from) * devices + site_sending_device(site, from, to)][0] +=
        messages;
    tally->devices[host_of(site, to) * devices + site_device(site, to)][1] += messages;
    for (int rail = 0; site->switches.tiers && rail < rails; rail++) {
        struct crossing crossing = crossing_of(site, from, to, rail);
        tally->extra_hops +=
            messages / rails * switches_extra_hops(&site->switches, crossing.tiers);
        for (int tier = 0; tier < crossing.tiers; tier++) {
            tally->uplinks[tier][crossing.from[tier]][0] += messages / rails;
            tally->uplinks[tier][crossing.to[tier]][1] += messages / rails;
        }
    }
}

static void add_exchange(struct load_tally *tally, const struct shape *shape)
{
    const struct graph *graph = &tally->site->graph;
    int size = graph->size, rounds = MIN(size - 1, MOST_ROUNDS);
    if (shape->op == TRACE_SEND) {
        add(tally, shape->root, shape->target, 1);
        return;
    }
    for (int member = 0; member < size; member++) {
        if (shape->op == TRACE_SEND_RECV)
            add(tally, member, (member + 1) % size, 1);
        else if (shape->op == TRACE_GATHER)
            add(tally, member, shape->root, 1);
        else if (shape->op == TRACE_SCATTER)
            add(tally, shape->root, member, 1);
        for (int i = 0; shape->op == TRACE_ALL_TO_ALL && i < rounds; i++) {
            int round = 1 + (2 * i + 1) * (size - 1) / (2 * rounds);
            add(tally, member, graph_round_peer(graph, member, round, true), (size - 1.0) / rounds);
        }
    }
}

static struct tree_place place_in(const struct graph *graph, enum algorithm algorithm, int channel,
                                  int member)
{
    return algorithm == ALGORITHM_TREE ? graph_tree_place(graph, channel, member)
                                       : graph_nvls_place(graph, channel, member);
}

static void add_channel(struct load_tally *tally, const struct shape *shape,
                        enum algorithm algorithm, int channel, double messages)
{
    const struct graph *graph = &tally->site->graph;
    int size = graph->size;
    for (int member = 0; member < size; member++) {
        if (algorithm == ALGORITHM_RING) {
            int next = graph_ring_walk(graph, channel, member, 1);
            bool last = (shape->op == TRACE_BROADCAST && next == shape->root) ||
                        (shape->op == TRACE_REDUCE && member == shape->root);
            add(tally, member, next, last ? 0 : messages);
        } else if (algorithm == ALGORITHM_PAT) {
            for (int dimension = 0; 1 << dimension < size; dimension++)
                add(tally, member, (member + (1 << dimension)) % size,
                    messages * pat_shares(graph, dimension) / (size - 1));
        } else {
            int parent = place_in(graph, algorithm, channel, member).parent;
            add(tally, member, parent < 0 ? member : parent, messages);
            add(tally, parent < 0 ? member : parent, member, messages);
        }
    }
}

static void find_longest_path(struct load *load, const struct site *site, enum algorithm algorithm)
{
    const struct graph *graph = &site->graph;
    int *parents = store_zeroed(graph->size, sizeof *parents), longest = -1;
    for (int member = 0; member < graph->size; member++)
        parents[member] = place_in(graph, algorithm, 0, member).parent;
    for (int leaf = 0; leaf < graph->size; leaf++) {
        int local = 0, network = 0, extra = 0;
        for (int at = leaf; parents[at] >= 0; at = parents[at]) {
            bool remote = host_of(site, at) != host_of(site, parents[at]);
            local += !remote;
            network += remote;
            extra += switches_extra_hops(&site->switches,
                                         remote ? crossing_of(site, at, parents[at], 0).tiers : 0);
        }
        if (local + NETWORK_HOP * network + extra <= longest)
            continue;
        longest = local + NETWORK_HOP * network + extra;
        load->local_hops = local;
        load->network_hops = network;
        load->extra_hops = extra;
    }
    free(parents);
}

static void raise_to(struct load *load, double *most, const double directions[2], double capacity)
{
    double messages = MAX(directions[0], directions[1]);
    load->cut |= messages > 0 && capacity <= 0;
    if (capacity > 0)
        *most = MAX(*most, messages / capacity);
}

static struct load busiest(const struct load_tally *tally, int hosts)
{
    const struct site *site = tally->site;
    const struct switches *switches = &site->switches;
    int devices = site->graph.nccl.devices;
    struct load load = {.extra_hops = tally->messages ? tally->extra_hops / tally->messages : 0,
                        .cut = tally->cut};
    for (int member = 0; member < site->graph.size; member++)
        load.proxy = MAX(load.proxy, tally->proxies[member]);
    for (int i = 0; i < hosts * devices; i++) {
        double share = 0;
        for (int rail = 0; rail < site->rails; rail++)
            share += site_nic_share(site, i / devices, i % devices * site->rails + rail);
        raise_to(&load, &load.device, tally->devices[i], share / site->rails);
        raise_to(&load, &load.healthy_device, tally->devices[i], 1);
    }
    for (int tier = 0; tier < switches->tiers; tier++)
        for (int i = 0; i < switches->count[tier]; i++)
            raise_to(&load, &load.uplinks[tier], tally->uplinks[tier][i],
                     switches->uplinks[tier] * site_uplink_share(site, tier, i));
    if (site->star_is_oversubscribed)
        load.uplinks[TIER_LEAF] = tally->messages / (site->hosts * switches->uplinks[TIER_LEAF]);
    return load;
}

struct load load_of(const struct site *site, const struct shape *shape,
                    const struct schedule *schedule)
{
    struct load_tally tally = {.site = site};
    int hosts = site_host_count(site);
    NEW_ARRAY(tally.proxies, site->graph.size);
    NEW_ARRAY(tally.devices, hosts * site->graph.nccl.devices);
    for (int tier = 0; tier < TIERS; tier++)
        NEW_ARRAY(tally.uplinks[tier], site->switches.count[tier]);
    if (op_is_exchange(shape->op))
        add_exchange(&tally, shape);
    uint64_t fullest = schedule_share(schedule, schedule_fullest(schedule));
    for (int channel = 0; channel < schedule->channels; channel++)
        add_channel(&tally, shape, schedule->algorithm, channel,
                    (double)schedule_share(schedule, channel) / fullest);
    struct load load = busiest(&tally, hosts);
    if (schedule->algorithm == ALGORITHM_TREE || schedule->algorithm == ALGORITHM_NVLS_TREE)
        find_longest_path(&load, site, schedule->algorithm);
    free(tally.proxies);
    free(tally.devices);
    for (int tier = 0; tier < TIERS; tier++)
        free(tally.uplinks[tier]);
    return load;
}
