/* What the runs showed, by rule, version and transport. */
#ifndef RAILYARD_CONFORMANCE_LEDGER_H
#define RAILYARD_CONFORMANCE_LEDGER_H

#include "conformance/runner/verdict.h"

/* The runs of one case that bear on one result, and show the same defect or none. It keeps the
 * heaviest, and of those the first. */
struct record {
    struct result *result;
    enum status status;
    uint64_t order, runs, failures, wall_ns;
    struct attempt attempt;
    struct finding finding;

    const char *waiver;   /* its reason */
    bool shown;           /* stands for its defect in the report */
    bool shrunk;          /* nothing more can be taken from the attempt */
    char *repeat, *debug; /* commands, for a defect */
    struct story *story;
    struct record *next; /* by case, then by signature */
};

struct result {
    const struct rule *rule;
    int abi, transport;
    struct record *records; /* NULL if there is no such result */
};

struct ledger {
    const struct plan *plan;
    struct result *results; /* by rule, then by rising version, then by transport */
    size_t result_count;
    uint64_t runs, planned_runs, wall_ns;
    const char *stopped; /* why some runs were left out, or NULL */
    struct waivers *waivers;
    /* Once closed: the record that stands for each signature, the gravest first. */
    struct record **defects;
    size_t defect_count;
};

enum {
    RESULTS_PER_RULE = (PLUGIN_NEWEST + 1) * MOST_TRANSPORTS
};

/* Running out of memory ends the program. */
struct ledger *ledger_new(const struct plan *plan);
void ledger_free(struct ledger *ledger);
/* Says whether it is a failure that no waiver covers. */
bool ledger_add(struct ledger *ledger, uint64_t order, const struct attempt *attempt,
                const struct finding *finding);
/* The same for one rule. */
bool ledger_enter(struct ledger *ledger, uint64_t order, const struct attempt *attempt,
                  const struct charge *charge);
/* Gives a skip to each rule without a result, and lists the defects. */
void ledger_close(struct ledger *ledger);

/* The first of the rule's RESULTS_PER_RULE results. */
struct result *ledger_results(const struct ledger *ledger, const struct rule *rule);
/* All records in turn, starting from NULL. */
struct record *ledger_next(const struct ledger *ledger, const struct record *after);
/* The same, of those that show the same defect as this one. */
struct record *ledger_next_alike(const struct ledger *ledger, const struct record *defect,
                                 const struct record *after);
struct record *result_heaviest(const struct result *result);
/* Of one case only. */
struct record *result_heaviest_of(const struct result *result, const struct check_case *check);
/* Results by status. Those without a verdict count as skips too, and misses as notes. */
void ledger_totals(const struct ledger *ledger, size_t totals[STATUSES]);
enum check_verdict ledger_verdict(const struct ledger *ledger);
/* Why there is no verdict, if there is none. */
const char *ledger_obstacle(const struct ledger *ledger);

#endif
