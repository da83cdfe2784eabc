/*
 * Broadcast, all-gather, all-reduce and a team's barrier. Each goes up a binomial tree to rank 0
 * and down again, as tagged messages: 2(n - 1) of them in about 2 log n steps. Rank 0 alone makes
 * the result, so every rank gets the same bits. A failure travels the same way, so nobody waits for
 * ever.
 */
#ifndef RAILYARD_CORE_NATIVE_COLLECTIVES_COLLECTIVE_H
#define RAILYARD_CORE_NATIVE_COLLECTIVES_COLLECTIVE_H

#include "core/native/base/comm.h"

/* `input` is copied at once, and `output` is written at the end. After a failure, *made is NULL or
 * still to be discarded. */
ry_result collective_make(ry_comm *comm, const struct collective_call *call, const void *input,
                          void *output, ry_request **made);

#endif
