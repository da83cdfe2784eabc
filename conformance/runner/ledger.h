/* What the runs showed, by rule, version and transport. */
#ifndef RAILYARD_CONFORMANCE_LEDGER_H
#define RAILYARD_CONFORMANCE_LEDGER_H

#include "conformance/runner/attempt.h"

#define MISUSE_RULE "FAB-1"

/* All runs of one case that bear on one result. It keeps the heaviest, and of those the first. */
struct record {
    struct result *result;
    enum status status;
    uint64_t order, runs, failures, wall_ns;
    struct attempt attempt;
    struct finding finding;

    const char *waiver;   /* its reason */
    bool shown;           /* stands for its case in the report */
    bool shrunk;          /* nothing more can be taken from the attempt */
    char *repeat, *debug; /* commands, for a failure or a miss */
    struct story *story;
    struct record *next;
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
    uint64_t runs, wall_ns;
    const char *stopped; /* why some runs were left out, or NULL */
    struct waivers *waivers;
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
/* Gives a skip to each rule without a result, and picks the failures to show. */
void ledger_close(struct ledger *ledger);

/* The first of the rule's RESULTS_PER_RULE results. */
struct result *ledger_results(const struct ledger *ledger, const struct rule *rule);
/* All records in turn, starting from NULL. */
struct record *ledger_next(const struct ledger *ledger, const struct record *after);
struct record *result_heaviest(const struct result *result);
/* Results by status. Unjudged ones count as skips too, and misses as notes. */
void ledger_totals(const struct ledger *ledger, size_t totals[STATUSES]);

/* What a finding means for a rule: the case's own, the one charged, or MISUSE_RULE. */
enum status finding_status(const struct plan *plan, const struct attempt *attempt,
                           const struct finding *finding, const struct rule *rule);
/* Puts the finding in the record, worded for the record's rule. */
void record_set(struct record *record, const struct attempt *attempt,
                const struct finding *finding);

#endif
