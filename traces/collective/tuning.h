/* What NCCL 2.28 decides before it launches: algorithm, protocol and each channel's share. */
#ifndef RAILYARD_TRACES_COLLECTIVE_TUNING_H
#define RAILYARD_TRACES_COLLECTIVE_TUNING_H

#include "traces/collective/graph.h"

/* They apply where the trace is silent. Zeroed leaves everything to NCCL's usual choice. */
struct nccl_settings {
    unsigned algorithms; /* a bit for each allowed, as NCCL_ALGO */
    unsigned protocols;  /* as NCCL_PROTO */
    int channels;
    double bus_gbps; /* the bandwidth that NCCL's cost model assumes */
};

/* From lists such as "ring" and "ll,simple"; NULL, "" and "auto" allow all. */
bool nccl_settings_parse(struct nccl_settings *settings, const char *algorithms,
                         const char *protocols, struct error *error);

struct schedule {
    enum algorithm algorithm;
    enum protocol protocol;
    int channels;
    uint64_t share; /* bytes of each channel between the first and the last */
    uint64_t first_share;
    uint64_t last_share;
};

/* Whether NCCL runs it as sends and receives, and not on a ring or tree. */
bool op_is_exchange(enum trace_op op);

struct schedule schedule_for(const struct shape *shape, const struct graph *graph,
                             const struct nccl_settings *settings);
uint64_t schedule_share(const struct schedule *schedule, int channel);
/* How many threads a channel of a ring gets for an operation of that size. */
int ring_threads(enum protocol protocol, const struct graph *graph, uint64_t bytes);

/* The factor by which nccl-tests turns bytes a second into bus bandwidth. */
double bus_factor(enum trace_op op, int members);

#endif
