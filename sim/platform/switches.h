/*
 * The switches between a platform's hosts, as tiers. Every NIC hangs from a leaf, and leaves form
 * pods. Routing is taken to be adaptive, so the uplinks of a leaf or pod act as one wide link.
 * A dragonfly's local links are its leaves' uplinks, and its global links are its pods'.
 */
#ifndef RAILYARD_SIM_PLATFORM_SWITCHES_H
#define RAILYARD_SIM_PLATFORM_SWITCHES_H

#include "sim/platform/platform.h"

enum tier {
    TIER_LEAF,
    TIER_POD,
    TIERS
};

struct switches {
    int tiers; /* that have uplinks: none in a star */
    bool by_rail, dragonfly;
    int nics;               /* of a host */
    int hosts_below[TIERS]; /* one switch of the tier */
    int count[TIERS];       /* in the cluster */
    double uplinks[TIERS];  /* of one switch, counted in NICs' bandwidths */
    int *seats;             /* each of the job's hosts, among the cluster's */
};

/* A way between two NICs. It climbs from the first switch of each tier and descends to the second.
 */
struct crossing {
    int tiers;
    int from[TIERS], to[TIERS];
};

/* With enough of them for so many hosts, which have no seats yet. */
struct switches switches_of(const struct platform *platform, int hosts);
/* The same, with the hosts placed. False if memory is short. */
bool switches_open(struct switches *switches, const struct platform *platform, int hosts);
void switches_close(struct switches *switches);

int switches_above(const struct switches *switches, enum tier tier, int host, int nic);
struct crossing switches_cross(const struct switches *switches, int from_host, int from_nic,
                               int to_host, int to_nic);
/* How many switches a way over so many tiers passes, after the first. */
int switches_extra_hops(const struct switches *switches, int tiers);

#endif
