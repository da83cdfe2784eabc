/* For cases that change what a plugin reads only as it starts. */
#ifndef RAILYARD_CONFORMANCE_ROUNDS_H
#define RAILYARD_CONFORMANCE_ROUNDS_H

#include "conformance/case.h"

#define ANY_DAMAGE "SIZE-2 SIZE-5 LL-2 REQ-8"

/* For a sweep whose rounds each need a run of their own. False past the last. */
bool round_begins_run(struct rank *rank, const struct trial *trial, uint64_t rounds);
/* Gives this rank each NAME=VALUE of the list, unless the user has set that name. */
void round_sets(struct rank *rank, const char *settings);
/* The same for those of the lists that the seed picks. */
void round_sets_some(struct rank *rank, const char *const *lists, size_t count);

#endif
