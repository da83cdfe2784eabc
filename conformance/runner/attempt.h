/* Runs one job in its world, and says what that showed. */
#ifndef RAILYARD_CONFORMANCE_ATTEMPT_H
#define RAILYARD_CONFORMANCE_ATTEMPT_H

#include "conformance/runner/finding.h"
#include "conformance/runner/plan.h"
#include "conformance/runner/story.h"

/* A job with its faults spelt out, so that each part can be changed. */
struct attempt {
    struct case_run job;
    struct fault_list faults;
    bool impatient; /* the plugin is known to fail, so a hang is called sooner */
};

void attempt_prepare(const struct check_plan *plan, const struct case_run *job,
                     struct attempt *attempt);
/* `story` may be NULL. */
void attempt_run(const struct check_plan *plan, const struct attempt *attempt,
                 struct case_finding *finding, struct story *story);
/* Without its faults and variations. */
struct world_options attempt_world(const struct check_plan *plan, const struct attempt *attempt);
bool attempt_is_garbled(const struct attempt *attempt);
bool attempt_is_simulated(const struct check_plan *plan, const struct attempt *attempt);

#endif
