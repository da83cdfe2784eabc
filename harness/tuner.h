/* A plugin's tuner, at any version, called as the releases that load that version call it. */
#ifndef RAILYARD_HARNESS_TUNER_H
#define RAILYARD_HARNESS_TUNER_H

#include "harness/plugin.h"
#include "nccl/tuner.h"

struct tuner {
    struct plugin *plugin;
    int version;
    const void *slots;
    void *context;
};

/* `slots` is NULL if the library has no such table. */
struct tuner tuner_of(struct plugin *plugin, int version);
/* Each node is one NVLink domain. `constants` is dropped before v5. */
ncclResult_t tuner_init(struct tuner *tuner, uint64_t comm_id, int ranks, int nodes,
                        ncclTunerConstants_v5_t *constants);
ncclResult_t tuner_finalize(struct tuner *tuner);

struct tuner_question {
    int function;
    size_t bytes;
    int pipelined;
    bool registered;
    int algorithms; /* the rows of the table */
};

/* `costs` has NCCL_NUM_PROTOCOLS to a row. A v2 tuner's choice is given the cost 0 where NCCL can
 * run it, as NCCL does. */
ncclResult_t tuner_ask(const struct tuner *tuner, const struct tuner_question *question,
                       float *costs, int *channels);
/* Leaves *chunk_bytes alone where there is no such slot. */
ncclResult_t tuner_ask_chunk(const struct tuner *tuner, const struct tuner_question *question,
                             int algorithm, int protocol, int channels, size_t *chunk_bytes);

#endif
