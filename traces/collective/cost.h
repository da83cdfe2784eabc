/* NCCL's own guess at an operation's time. It only ranks the choices; no predicted time comes from
 * it. */
#ifndef RAILYARD_TRACES_COLLECTIVE_COST_H
#define RAILYARD_TRACES_COLLECTIVE_COST_H

#include "traces/collective/graph.h"

bool algorithm_can_run(enum algorithm algorithm, enum trace_op op, const struct graph *graph);
/* Whether that release, on that host, considers it without being asked to. */
bool algorithm_is_offered(enum algorithm algorithm, const struct graph *graph);

/* Infinite for a protocol that the algorithm lacks. */
double nccl_guess_us(const struct shape *shape, const struct graph *graph, enum algorithm algorithm,
                     enum protocol protocol);

/* The share of NVLink's rate that reductions in the NVSwitch reach. */
double nvls_efficiency(const struct graph *graph);

#endif
