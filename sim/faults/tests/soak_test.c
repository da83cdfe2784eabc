/* Both of our transports on every profile, under the faults that each seed chooses.
 * SEEDS=10000 FIRST=1 runs more of them, and FAULTS= gives all the same words. */
#include "common/unit/unit.h"
#include "sim/faults/tests/workload.h"

#include <stdio.h>
#include <stdlib.h>

static uint64_t setting(const char *name, uint64_t usual)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : usual;
}

static struct trial trial_of(const char *transport, uint64_t seed)
{
    static const char *const profiles[] = {"efa", "tcp", "efa-direct"};
    bool has_rails = !strcmp(transport, "rdma");
    const char *graver = "none";
    if (seed % 7 < 2)
        graver = "random-fatal";
    else if (seed % 7 < 4 && has_rails)
        graver = "random-rail";
    struct trial trial = {.seed = seed};
    snprintf(trial.transport, sizeof trial.transport, "%s", transport);
    snprintf(trial.profile, sizeof trial.profile, "%s", profiles[seed / 7 % (has_rails ? 3 : 2)]);
    snprintf(trial.faults, sizeof trial.faults, "random,%s", graver);
    const char *given = getenv("FAULTS");
    if (given)
        snprintf(trial.faults, sizeof trial.faults, "%s", given);
    return trial;
}

static void seeds_pass(void)
{
    if (trial_run_named())
        return;
    uint64_t first = setting("FIRST", 1), count = setting("SEEDS", getenv("SANITIZED") ? 10 : 100);
    unsigned failures = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        struct trial rdma = trial_of("rdma", seed), sendrecv = trial_of("sendrecv", seed);
        failures += !trial_run(&rdma).passed;
        /* sendrecv has no other rail to go on over. */
        if (!strstr(sendrecv.faults, "rail"))
            failures += !trial_run(&sendrecv).passed;
    }
    printf("\n%d seeds on each transport, %u runs failed ", (int)count, failures);
    CU_ASSERT_EQUAL(failures, 0);
}

UNIT_TESTS(UNIT(seeds_pass));
