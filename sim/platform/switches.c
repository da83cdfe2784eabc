#include "sim/platform/switches.h"

#include "common/random.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static void shuffle(int *seats, int hosts, int cluster)
{
    struct random random = random_seeded(1, 0);
    for (int host = 0; host < hosts; host++) {
        int other = host + (int)random_below(&random, cluster - host), seat = seats[other];
        seats[other] = seats[host];
        seats[host] = seat;
    }
}

struct switches switches_of(const struct platform *platform, int hosts)
{
    int leaf = MAX(platform->leaf_hosts, 1), pod = platform->pod_hosts;
    int leaves = howmany(MAX(platform->cluster_hosts, hosts), leaf), cluster = leaves * leaf;
    bool by_rail = !strcmp(platform->topology, "rail");
    return (struct switches){
        .tiers = (platform->leaf_hosts > 0) + (pod > 0),
        .by_rail = by_rail,
        .dragonfly = !strcmp(platform->topology, "dragonfly"),
        .nics = platform->nics,
        .hosts_below = {leaf, pod},
        .count = {by_rail ? leaves * platform->nics : leaves, pod ? howmany(cluster, pod) : 0},
        .uplinks = {(by_rail ? leaf : leaf * platform->nics) / platform->oversubscription,
                    pod * platform->nics / platform->oversubscription /
                        platform->pod_oversubscription},
    };
}

bool switches_open(struct switches *switches, const struct platform *platform, int hosts)
{
    *switches = switches_of(platform, hosts);
    int leaf = switches->hosts_below[TIER_LEAF];
    int leaves = howmany(MAX(platform->cluster_hosts, hosts), leaf), cluster = leaves * leaf;
    switches->seats = calloc(cluster, sizeof *switches->seats);
    if (!switches->seats)
        return false;
    bool spread = !strcmp(platform->placement, "spread");
    for (int host = 0; host < cluster; host++)
        switches->seats[host] = spread ? host % leaves * leaf + host / leaves : host;
    if (!strcmp(platform->placement, "random"))
        shuffle(switches->seats, hosts, cluster);
    return true;
}

void switches_close(struct switches *switches)
{
    free(switches->seats);
}

int switches_above(const struct switches *switches, enum tier tier, int host, int nic)
{
    int number = switches->seats[host] / switches->hosts_below[tier];
    return tier == TIER_LEAF && switches->by_rail ? number * switches->nics + nic : number;
}

struct crossing switches_cross(const struct switches *switches, int from_host, int from_nic,
                               int to_host, int to_nic)
{
    struct crossing crossing = {0};
    for (int tier = 0; tier < switches->tiers; tier++) {
        crossing.from[tier] = switches_above(switches, tier, from_host, from_nic);
        crossing.to[tier] = switches_above(switches, tier, to_host, to_nic);
        crossing.tiers += crossing.from[tier] != crossing.to[tier];
    }
    return crossing;
}

int switches_extra_hops(const struct switches *switches, int tiers)
{
    return switches->dragonfly && tiers ? 2 * tiers - 1 : 2 * tiers;
}
