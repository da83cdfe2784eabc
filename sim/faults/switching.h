/* What the faults of switches and their uplinks do, for the simulator and the quick model alike. */
#ifndef RAILYARD_SIM_FAULTS_SWITCHING_H
#define RAILYARD_SIM_FAULTS_SWITCHING_H

#include "sim/faults/spec.h"
#include "sim/platform/switches.h"

bool fault_is_of_switches(enum fault_kind kind);

/* What the fault leaves of the bandwidth of a switch's uplinks, or of a leaf's links to its NICs:
 * 1 if it is of another kind or elsewhere, and 0 if nothing passes. */
double fault_uplink_share(const struct fault *fault, enum tier tier, int number);
double fault_downlink_share(const struct fault *fault, int leaf);

/* Refuses a fault aimed at a switch that the platform lacks, with so many hosts. */
bool fault_list_fits_switches(const struct fault_list *list, const struct platform *platform,
                              int hosts, char error[FAULT_ERROR_MAX]);

#endif
