/* Asks a tuner what NCCL would: each collective, at each size, on clusters of several shapes. */
#ifndef RAILYARD_CONFORMANCE_GIN_TUNING_H
#define RAILYARD_CONFORMANCE_GIN_TUNING_H

#include "conformance/case.h"
#include "harness/tuner.h"

struct tuning {
    int ranks, nodes;
    const char *limit; /* what keeps NCCL from running some entries, in words */
    struct tuner_question question;
    ncclResult_t result;
    const char *call;            /* that gave the result */
    const float *before, *after; /* the costs */
    int choice;                  /* the entry that NCCL then takes, or -1 */
    int channels;
    size_t chunk_bytes;
};

/* Calls `visit` with each answer. A failed init or finalize is one too. */
void tuning_sweep(struct rank *rank, struct plugin *plugin, int version,
                  void (*visit)(struct rank *rank, const struct tuning *tuning, void *argument),
                  void *argument);

/* "all-reduce" */
const char *tuning_function_name(int function);
/* "all-reduce of 1 MiB on 16 ranks of 2 nodes" */
struct phrase tuning_words(const struct tuning *tuning);
/* "Ring LL128" */
struct phrase tuning_entry_name(int entry);

#endif
