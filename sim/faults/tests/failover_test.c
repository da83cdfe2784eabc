/* Our rdma transport loses each of its rails, in each way, at points all through its protocol.
 * STRIDE=1 takes every point, and PROFILE=efa only that profile. */
#include "common/unit/unit.h"
#include "sim/faults/tests/workload.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    KINDS = 4,
    RAILS = 4,
    WAYS = KINDS * RAILS
};

static void sweep(const char *profile, uint64_t stride)
{
    static const char *const kinds[KINDS] = {"rail-down", "rail-silent", "rail-late", "nic-gone"};
    struct workload_trial trial = {.transport = "rdma", .faults = "none"};
    snprintf(trial.profile, sizeof trial.profile, "%s", profile);
    struct trial_result whole = trial_run(&trial);
    CU_ASSERT_FATAL(whole.passed && whole.warnings == 0);

    unsigned runs = 0, failures = 0, noticed = 0;
    for (uint64_t point = 0; point < whole.steps * WAYS; point += stride, runs++) {
        /* The ranks mirror each other, so one of them stands for both. */
        snprintf(trial.faults, sizeof trial.faults, "%s:rank=1:rail=%d:after=%d",
                 kinds[point % KINDS], (int)(point / KINDS % RAILS), 1 + (int)(point / WAYS));
        struct trial_result result = trial_run(&trial);
        failures += !result.passed;
        noticed += result.warnings > 0;
    }
    printf("\n%s: %u runs over %d steps, %u failed, %u warned of the rail ", profile, runs,
           (int)whole.steps, failures, noticed);
    CU_ASSERT(failures == 0 && noticed > runs / 2);
}

static void transfers_outlive_a_rail(void)
{
    static const char *const profiles[] = {"efa-direct", "efa", "tcp"};
    const char *stride = getenv("STRIDE"), *only = getenv("PROFILE");
    if (trial_run_named())
        return;
    if (!stride)
        stride = getenv("SANITIZED") ? "661" : "49";
    for (size_t i = 0; i < 3; i++)
        if (!only || !strcmp(only, profiles[i]))
            sweep(profiles[i], strtoull(stride, NULL, 10));
}

UNIT_TESTS(UNIT(transfers_outlive_a_rail));
