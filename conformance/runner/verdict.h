/* The one place that decides what a run means for a rule, and what all runs mean for the check. */
#ifndef RAILYARD_CONFORMANCE_VERDICT_H
#define RAILYARD_CONFORMANCE_VERDICT_H

#include "conformance/runner/attempt.h"

#define MISUSE_RULE "FAB-1"
#define GIN_MISUSE_RULE "GIN-31"
#define SETTINGS_RULE "SET-1"
#define GARBLE_RULE "ERR-5"

/* Sets the status of a described finding, and the rule that it is charged to. */
void verdict_on_run(const struct check_plan *plan, const struct trial *trial,
                    const struct world_outcome *outcome, struct case_finding *finding);

/* What a run says of one rule. */
struct charge {
    const struct rule *rule;
    enum status status;
    struct case_finding finding; /* worded for that rule */
};

enum {
    MOST_CHARGES = 2 + MOST_MISUSES + MOST_SLIPS
};

/* Gives how many there are: on the case's own rule, on the one charged, and for each misuse and
 * slip. */
int verdict_charges(const struct check_plan *plan, const struct attempt *attempt,
                    const struct case_finding *finding, struct charge charges[MOST_CHARGES]);

/* In the order of the exit statuses. */
enum check_verdict {
    CHECK_PASSED,
    CHECK_FAILED,
    CHECK_NO_VERDICT
};

/* From how many runs ended with each status, and whether some were left out. */
enum check_verdict verdict_on_check(const size_t counts[STATUSES], bool cut_short);
/* "passed", "failed" or "no verdict". */
const char *check_verdict_name(enum check_verdict verdict);

#endif
