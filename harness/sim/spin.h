/* Tells a spin that only the simulator makes endless from one that is the plugin's fault. */
#ifndef RAILYARD_HARNESS_SIM_SPIN_H
#define RAILYARD_HARNESS_SIM_SPIN_H

#include "harness/backend.h"

void spin_watch(const struct world_host *host);

#endif
