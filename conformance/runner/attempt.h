/* Runs one job in its world, and says what that showed. */
#ifndef RAILYARD_CONFORMANCE_ATTEMPT_H
#define RAILYARD_CONFORMANCE_ATTEMPT_H

#include "conformance/runner/plan.h"
#include "conformance/runner/story.h"

/* In rising weight: a rule takes the heaviest that any of its cases gave. */
enum status {
    STATUS_SKIP,
    STATUS_PASS,
    STATUS_UNJUDGED, /* a skip for want of a verdict, which no other case's pass makes up for */
    STATUS_NOTE,
    STATUS_MISSED, /* a note on a rule that does not bind */
    STATUS_WAIVED,
    STATUS_FAIL,
    STATUSES
};

/* Its texts are printable ASCII; only `detail` has several lines. */
struct finding {
    enum status status;         /* of the case's own rule */
    const struct rule *charged; /* another rule that the failure breaks, or NULL */
    enum world_verdict verdict;
    uint64_t digest, wall_ns;
    char expected[256];
    char observed[768]; /* or the notes, or the reason for a skip */
    char detail[3072];
    char misuse[512]; /* the first that the fake fabric or GPU saw */
};

/* A job with its faults spelt out, so that each part can be changed. */
struct attempt {
    struct job job;
    struct fault_list faults;
    bool impatient; /* the plugin is known to fail, so a hang is called sooner */
};

void attempt_prepare(const struct plan *plan, const struct job *job, struct attempt *attempt);
/* `story` may be NULL. */
void attempt_run(const struct plan *plan, const struct attempt *attempt, struct finding *finding,
                 struct story *story);
bool attempt_is_simulated(const struct plan *plan, const struct attempt *attempt);

/* "pass", "fail", "skip", "waived" or "note". */
const char *status_name(enum status status);

#endif
