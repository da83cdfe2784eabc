/* What NCCL decides before it launches: algorithm, protocol and each channel's share. */
#ifndef RAILYARD_TRACES_COLLECTIVE_TUNING_H
#define RAILYARD_TRACES_COLLECTIVE_TUNING_H

#include "traces/collective/graph.h"

struct schedule {
    enum algorithm algorithm;
    enum protocol protocol;
    /* NCCL's second choice, and its guessed time over that of the first. */
    enum algorithm rival_algorithm;
    enum protocol rival_protocol;
    double rival_cost;
    int channels;
    uint64_t share; /* bytes of each channel between the first and the last */
    uint64_t first_share;
    uint64_t last_share;
};

/* Whether NCCL runs it as sends and receives, and not on a ring or tree. */
bool op_is_exchange(enum trace_op op);
bool op_is_all_reduce(enum trace_op op);
/* Whether it passes once along a ring, from or to its root. */
bool op_is_chain(enum trace_op op);
/* Whether each member has its own share of the bytes, as in an all-gather. */
bool op_is_split_by_member(enum trace_op op);

struct schedule schedule_for(const struct shape *shape, const struct graph *graph);
uint64_t schedule_share(const struct schedule *schedule, int channel);
/* "p2p" for an exchange. */
const char *schedule_algorithm_name(const struct schedule *schedule);
/* The channel with the largest share. */
int schedule_fullest(const struct schedule *schedule);
/* How many threads a channel gets for an operation of that size. */
int schedule_threads(const struct schedule *schedule, const struct graph *graph, uint64_t bytes);

/* The factor by which nccl-tests turns bytes a second into bus bandwidth. */
double bus_factor(enum trace_op op, int members);

#endif
