/* Starts a released NCCL on a platform's fake GPUs and NICs, and learns what it chooses. */
#ifndef RAILYARD_TRACES_NCCL_ASK_H
#define RAILYARD_TRACES_NCCL_ASK_H

#include "harness/world.h"
#include "traces/format/event.h"
#include "traces/nccl/log.h"

enum {
    NCCL_MOST_RANKS = 128
};

struct nccl_choice {
    enum trace_op op;
    uint64_t bytes; /* as nccl-tests counts them */
    /* The answer. The names are NULL where the release does not tell. */
    const char *algorithm, *protocol;
    int channels;
    double estimate_us; /* NCCL's own, by which it ranks its options; 0 before 2.22 */
};

struct nccl_question {
    const char *library;
    const char *plugin; /* NULL leaves it to NCCL_NET_PLUGIN, or else to NCCL's own transports */
    int nodes, ranks_per_node;
    struct nccl_choice *choices;
    size_t count;
};

struct nccl_answer {
    int version;       /* 22809 for 2.28.9 */
    double latency_us; /* that the plugin reports */
    struct nccl_setup setup;
    char variables[2048]; /* a line of NAME=value for each that start-up has set */
    char *log;            /* of the first host's ranks, to be freed; set on failure too */
};

enum nccl_result {
    NCCL_ANSWERED,
    NCCL_FAILED, /* as it would on those machines */
    NCCL_NO_VERDICT
};

/* Whether NCCL has an algorithm to choose for it. */
bool nccl_can_choose(enum trace_op op);

/* Takes the platform, provider and libfabric from `world`, and fills in the question's choices. */
enum nccl_result nccl_ask(const struct world_options *world, const struct nccl_question *question,
                          struct nccl_answer *answer, struct error *error);
/* False if NCCL did without the question's plugin. */
bool nccl_took_plugin(const struct nccl_question *question, const struct nccl_answer *answer,
                      struct error *error);

#endif
