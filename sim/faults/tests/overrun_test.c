/* A rank's completion queue breaks at each of its first completions, while its send queue is too
 * short to take a goodbye. Its peer must get an error, though that rank may never call again. */
#include "common/unit/unit.h"
#include "sim/faults/tests/workload.h"

#include <stdio.h>

enum {
    COMPLETIONS = 16
};

static void sweep(const char *transport, const char *profile)
{
    struct workload_trial trial = {0};
    snprintf(trial.transport, sizeof trial.transport, "%s", transport);
    snprintf(trial.profile, sizeof trial.profile, "%s", profile);
    for (int after = 0; after < COMPLETIONS; after++) {
        snprintf(trial.faults, sizeof trial.faults,
                 "small-queue:depth=1,reorder:rank=1:by=200us,overrun:rank=1:after=%d", after);
        CU_ASSERT(trial_run(&trial).passed);
    }
}

static void a_broken_queue_hangs_no_peer(void)
{
    if (trial_run_named())
        return;
    sweep("sendrecv", "tcp");
    sweep("rdma", "tcp");
}

UNIT_TESTS(UNIT(a_broken_queue_hangs_no_peer));
