/* What only the simulator can say about a fault, before the harness reports it as a crash. */
#ifndef RAILYARD_HARNESS_SIM_SIGNALS_H
#define RAILYARD_HARNESS_SIM_SIGNALS_H

#include "harness/backend.h"

void signals_start(const struct world_host *host);

#endif
