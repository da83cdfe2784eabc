/* The simulator as the harness sees it: a library opened at run time, good for one run a process.
 */
#ifndef RAILYARD_SIM_H
#define RAILYARD_SIM_H

#include "sim/platform/platform.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Virtual nanoseconds. */
typedef uint64_t sim_time;

#define SIM_US ((sim_time)1000)
#define SIM_MS (1000 * SIM_US)
#define SIM_SECOND (1000 * SIM_MS)
#define SIM_FOREVER UINT64_MAX

struct sim_event {
    const char *what; /* a string that outlives the run, such as "send posted" */
    int rank;
    int peer; /* a rank, or -1 */
    int nic;  /* index on the rank's host, or -1 */
    uint64_t bytes;
    uint64_t detail; /* tag, completion data or error number */
    bool fault;      /* injected on purpose, or an error: a candidate for the first cause */
    sim_time time;
};

struct sim_config {
    struct platform platform;
    const char *profile; /* efa, efa-direct or tcp */
    const char *faults;  /* as given to --fault, joined by commas; or null */
    uint64_t seed;
    int ranks;
    int ranks_per_host;
    sim_time hang_after; /* so long without progress is a hang */
    void (*observe)(void *context, const struct sim_event *event);
    void *context;
};

enum sim_outcome {
    SIM_FINISHED,
    SIM_STOPPED,     /* by the harness */
    SIM_HANG,        /* no progress, or nothing left that could happen */
    SIM_MISUSE,      /* a guest broke a rule of libfabric, CUDA or POSIX threads */
    SIM_CRASH,       /* a guest aborted, exited or touched what it must not */
    SIM_UNSUPPORTED, /* the simulator cannot carry the guest: no verdict on it */
    SIM_BAD_INPUT,
};

#endif
