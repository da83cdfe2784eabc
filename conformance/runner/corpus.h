/* A search that keeps the runs which reached something new, and makes more like them. */
#ifndef RAILYARD_CONFORMANCE_CORPUS_H
#define RAILYARD_CONFORMANCE_CORPUS_H

#include "common/random.h"
#include "conformance/runner/attempt.h"

struct corpus {
    struct corpus_entry *entries;
    size_t count;
    struct tour *tours; /* of every case, under a setup that opened new code */
    size_t tour_count;
    uint64_t toured_ns, bred_ns;
    struct random random;
};

/* Keeps the run if it reached something new. Running out of memory ends the program. */
void corpus_offer(struct corpus *corpus, const struct attempt *attempt,
                  const struct case_finding *finding);
/* The next run of a tour, or a kept run with some of its case, seed, version, traffic, faults,
 * schedule and settings changed. The corpus must not be empty. */
void corpus_breed(struct corpus *corpus, const struct check_plan *plan, struct attempt *attempt);
void corpus_release(struct corpus *corpus);

#endif
