/* Long transfers as SimGrid flows, which share the NICs' links and the switches' uplinks fairly.
 * SimGrid's clock only ever catches up with the simulator's. Times are in seconds. */
#ifndef RAILYARD_SIM_FLOWS_H
#define RAILYARD_SIM_FLOWS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rates are bytes a second. */
struct flow_network {
    int nics;
    double nic_rate;
    double core_rate; /* of a star; 0 if its core is never the limit */
    int tiers;        /* of switches with uplinks, whose rates are set afterwards */
    const int *switch_counts;
    int (*switch_above)(int nic, int tier);
    void (*finished)(int from);
};

void flows_open(const struct flow_network *layout);
void flows_set_rate(int nic, double rate);
void flows_set_uplink_rate(int tier, int number, double rate);
/* A NIC is the source of one flow at a time, which climbs so many tiers' uplinks. */
void flows_start(int from, int to, int tiers, size_t bytes);
/* Calls `finished` for the flows that end by then. */
void flows_advance(double time);
/* When the next flow will end if none starts first; negative if there is none. */
double flows_next_end(void);

#ifdef __cplusplus
}
#endif

#endif
