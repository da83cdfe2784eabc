/* What the engine asks of the provider and the faults, which are built on top of it. */
#ifndef RAILYARD_SIM_PARTS_H
#define RAILYARD_SIM_PARTS_H

#include "sim/sim.h"

#include <stdio.h>

/* A guest's imports of these names, and its dlsym of them, are bound to the given addresses. */
struct sim_symbol {
    const char *name;
    void *address;
};

/* fi_getinfo, fi_fabric and whatever else of libfabric is replaced. Ends with a null name. */
extern const struct sim_symbol provider_symbols[];

/* Before the run, and maybe in another process: are the profile and the faults well formed? */
bool provider_check(const struct sim_config *config, char *error, size_t size);
/* Before any rank starts, at time 0; may start timers. Reads sim_config()->profile and ->faults. */
void provider_start(void);
/* The rank has returned and its libraries' destructors have run: the time to report leaks. */
void provider_rank_exited(int rank);
void provider_rank_killed(int rank);
/* For a hang report: the rank's outstanding operations and what holds each up, a line apiece. */
void provider_describe(int rank, FILE *out);
/* The run ends, whatever its verdict: the time to report counters. */
void provider_conclude(void);
bool provider_counter(int rank, const char *name, uint64_t *value);
bool provider_inject(const char *fault, char *error, size_t size);
void provider_stop_faults(void);

#endif
