/* The runs that reached something new, from which a search makes more like them. */
#ifndef RAILYARD_CONFORMANCE_CORPUS_H
#define RAILYARD_CONFORMANCE_CORPUS_H

#include "common/random.h"
#include "conformance/runner/attempt.h"

enum {
    MOST_BRED_FAULTS = 12
};

struct corpus {
    struct corpus_entry *entries;
    size_t count;
    struct random random;
};

void corpus_add(struct corpus *corpus, const struct attempt *attempt, uint64_t cpu_ns,
                const struct sim_sites *sites);
/* A kept run with some of its case, seed, version, traffic, faults, schedule, devices and settings
 * changed. False if there is none. */
bool corpus_breed(struct corpus *corpus, const struct check_plan *plan, struct attempt *attempt);
void corpus_release(struct corpus *corpus);

#endif
