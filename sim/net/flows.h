/* Long transfers as SimGrid flows, which share the NICs' links and the network's core fairly.
 * SimGrid's clock only ever catches up with the simulator's. Times are in seconds. */
#ifndef RAILYARD_SIM_FLOWS_H
#define RAILYARD_SIM_FLOWS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rates are bytes a second; a core rate of 0 means that the core is never the limit. */
void flows_open(int nics, double nic_rate, double core_rate, void (*finished)(int from));
void flows_set_rate(int nic, double rate);
/* A NIC is the source of one flow at a time. */
void flows_start(int from, int to, size_t bytes);
/* Calls `finished` for the flows that end by then. */
void flows_advance(double time);
/* When the next flow will end if none starts first; negative if there is none. */
double flows_next_end(void);

#ifdef __cplusplus
}
#endif

#endif
