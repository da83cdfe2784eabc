/* A tour runs every case under one setup: a machine, or settings that change what the plugin does.
 */
#ifndef RAILYARD_CONFORMANCE_TOURS_H
#define RAILYARD_CONFORMANCE_TOURS_H

#include "conformance/runner/attempt.h"

struct tours {
    struct tour *each;
    size_t count;
    struct tour_stop *stops;
    size_t stop_count;
    uint64_t plain_manner;
};

void tours_learn(struct tours *tours, const struct check_plan *plan, const struct attempt *attempt,
                 const struct case_finding *finding, const struct sim_sites *sites);
/* The tours share the time by what they have opened, and each takes its quickest cases first. */
bool tours_next(struct tours *tours, const struct check_plan *plan, struct attempt *attempt);
void tours_release(struct tours *tours);

/* Each case's run at its newest version. Those of the native API read no plugin's settings. */
bool job_is_a_stop(const struct case_run *job);

#endif
