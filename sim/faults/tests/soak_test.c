/* Both of our transports on every profile, under the faults that each seed chooses.
 * SEEDS=10000 FIRST=1 runs more of them, and FAULTS= gives all the same words. */
#include "common/unit/unit.h"
#include "sim/faults/tests/workload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t setting(const char *name, uint64_t usual)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : usual;
}

static struct workload_trial trial_of(const char *transport, uint64_t seed)
{
    static const char *const profiles[] = {"efa", "tcp", "efa-direct"};
    bool has_rails = !strcmp(transport, "rdma");
    const char *graver = "none";
    if (seed % 7 < 2)
        graver = "random-fatal";
    else if (seed % 7 < 4 && has_rails)
        graver = "random-rail";
    struct workload_trial trial = {.seed = seed};
    snprintf(trial.transport, sizeof trial.transport, "%s", transport);
    snprintf(trial.profile, sizeof trial.profile, "%s", profiles[seed / 7 % (has_rails ? 3 : 2)]);
    snprintf(trial.faults, sizeof trial.faults, "random,%s%s", graver,
             seed % 3 ? "" : ",random-load");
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
    uint64_t digest = 0;
    unsigned runs = 0, failures = 0;
    for (uint64_t i = 0; i < 2 * count; i++) {
        struct workload_trial trial = trial_of(i % 2 ? "sendrecv" : "rdma", first + i / 2);
        /* sendrecv has no other rail to go on over. */
        if (i % 2 && strstr(trial.faults, "rail"))
            continue;
        struct trial_result result = trial_run(&trial);
        runs++;
        failures += !result.passed;
        digest = 31 * digest + result.digest;
    }
    printf("\n%u runs, %u failed, digest %016" PRIx64 " ", runs, failures, digest);
    CU_ASSERT_EQUAL(failures, 0);
}

UNIT_TESTS(UNIT(seeds_pass));
