/* Strikes each call path that any run has shown, by repeating that run with one more fault. */
#ifndef RAILYARD_CONFORMANCE_AIMS_H
#define RAILYARD_CONFORMANCE_AIMS_H

#include "conformance/runner/attempt.h"

struct aims {
    struct aim **each;
    size_t count;
    void *by_key;
    struct attempt *runs; /* that they repeat */
    size_t run_count;
};

/* `attempt` is NULL if the run cannot take another fault. */
void aims_learn(struct aims *aims, const struct check_plan *plan, const struct attempt *attempt,
                uint64_t cpu_ns, const struct sim_sites *sites);
/* The quickest that is left, of those that garble or of the others. */
bool aims_next(struct aims *aims, bool garbling, struct attempt *attempt);
void aims_release(struct aims *aims);

/* Whether the check reports on what such a fault shows. */
bool site_is_wanted(const struct check_plan *plan, const struct sim_site *site);
struct fault fault_aimed_at(const struct sim_site *site);

#endif
