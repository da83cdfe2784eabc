/* Chooses what a search runs once the planned runs are over. Running out of memory ends the
 * program. */
#ifndef RAILYARD_CONFORMANCE_SEARCH_H
#define RAILYARD_CONFORMANCE_SEARCH_H

#include "conformance/runner/aims.h"
#include "conformance/runner/corpus.h"
#include "conformance/runner/tours.h"

struct search {
    const struct check_plan *plan;
    struct corpus corpus;
    struct tours tours;
    struct aims aims;
    uint64_t seeds_drawn;
    uint64_t spent_ns[RUN_ORIGINS]; /* of processor time */
};

void search_learn(struct search *search, const struct attempt *attempt,
                  const struct case_finding *finding, const struct sim_sites *sites);
/* False if it has nothing to go on from. */
bool search_next(struct search *search, struct attempt *attempt);
void search_release(struct search *search);

#endif
