/* What the runs showed, by rule, version and transport. */
#ifndef RAILYARD_CONFORMANCE_SCORECARD_H
#define RAILYARD_CONFORMANCE_SCORECARD_H

#include "conformance/runner/reach.h"
#include "conformance/runner/verdict.h"

/* The runs of one case that bear on one result, and show the same defect or none. It keeps the
 * heaviest, and of those the first. */
struct case_score {
    struct result *result;
    enum status status;
    uint64_t order, runs, failures, wall_ns;
    uint64_t digest; /* the sum of all its runs' */
    struct attempt attempt;
    struct case_finding finding;

    const char *waiver;   /* its reason */
    bool shown;           /* stands for its defect in the report */
    bool shrunk;          /* nothing more can be taken from the attempt */
    char *repeat, *debug; /* commands, for a defect */
    char *replay;         /* the command that fails on its saved trace, or why there is none */
    struct story *story;
    struct case_score *next; /* by case, then by signature */
};

struct result {
    const struct rule *rule;
    int abi, transport;
    struct case_score *records; /* NULL if there is no such result */
};

struct scorecard {
    const struct check_plan *plan;
    struct result *results; /* by rule, then by rising version, then by transport */
    size_t result_count;
    uint64_t runs, planned_runs, wall_ns;
    uint64_t bred_runs, kept_runs; /* of a search */
    struct reach reach;
    const char *stopped; /* why some runs were left out, or NULL */
    struct waivers *waivers;
    /* Once closed: the record that stands for each signature, the gravest first. */
    struct case_score **defects;
    size_t defect_count;
};

enum {
    RESULTS_PER_RULE = (INTERFACE_NEWEST + 1) * MOST_TRANSPORTS
};

/* Running out of memory ends the program. */
struct scorecard *scorecard_new(const struct check_plan *plan);
void scorecard_free(struct scorecard *scorecard);
/* Says whether it is a failure that no waiver covers. */
bool scorecard_add(struct scorecard *scorecard, uint64_t order, const struct attempt *attempt,
                   const struct case_finding *finding);
/* The same for one rule. */
bool scorecard_enter(struct scorecard *scorecard, uint64_t order, const struct attempt *attempt,
                     const struct charge *charge);
/* Gives a skip to each rule without a result, and lists the defects. */
void scorecard_close(struct scorecard *scorecard);

/* The first of the rule's RESULTS_PER_RULE results. */
struct result *scorecard_results(const struct scorecard *scorecard, const struct rule *rule);
/* All records in turn, starting from NULL. */
struct case_score *scorecard_next(const struct scorecard *scorecard,
                                  const struct case_score *after);
/* The same, of those that show the same defect as this one. */
struct case_score *scorecard_next_alike(const struct scorecard *scorecard,
                                        const struct case_score *defect,
                                        const struct case_score *after);
struct case_score *result_heaviest(const struct result *result);
/* Of one case only. */
struct case_score *result_heaviest_of(const struct result *result, const struct check_case *check);
/* Results by status. Those without a verdict count as skips too, and misses as notes. */
void scorecard_totals(const struct scorecard *scorecard, size_t totals[STATUSES]);
enum check_verdict scorecard_verdict(const struct scorecard *scorecard);
/* Why there is no verdict, if there is none. */
const char *scorecard_obstacle(const struct scorecard *scorecard);

#endif
