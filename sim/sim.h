/* The simulator as the harness sees it: a library opened at run time, good for one run a process.
 */
#ifndef RAILYARD_SIM_H
#define RAILYARD_SIM_H

#include "sim/interface.h"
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
    int peer;   /* a rank, or -1 */
    int nic;    /* index on the rank's host, or -1 */
    bool fault; /* injected on purpose, or an error: a candidate for the first cause */
    uint64_t bytes;
    uint64_t detail; /* tag, completion data or error number */
    sim_time time;
};

enum sim_outcome {
    SIM_HANG,        /* no progress for too long */
    SIM_MISUSE,      /* a guest broke a rule of libfabric, CUDA or POSIX threads */
    SIM_CRASH,       /* a guest exited, or touched what it must not */
    SIM_UNSUPPORTED, /* the simulator cannot carry the guest: no verdict on it */
    SIM_BAD_INPUT,
};

enum sim_report_kind {
    SIM_REPORT_MISUSE,
    SIM_REPORT_FAULT,   /* one fired; the text is a specification that repeats it alone */
    SIM_REPORT_STRIKE,  /* the first call of its kind that a kind of fault refused or failed */
    SIM_REPORT_COUNTER, /* the text names it */
    SIM_REPORT_SETTING, /* NAME=VALUE */
};

/* A guest's imports of the name, and its dlsym of it, are bound to the address. */
struct sim_symbol {
    const char *name;
    void *address;
};

struct sim_transfer;

struct sim_config {
    struct platform platform;
    enum sim_interface interface;
    const char *profile; /* such as efa-direct, tcp or roce */
    const char
        *libfabric; /* a real one to run, or null; then an empty profile leaves it the choice */
    const char *const *faults; /* as given to --fault; ends with null */
    const char *libraries;     /* one more folder in which to look for guests' libraries */
    uint64_t seed;
    int ranks;
    int ranks_per_host;
    const int (*pairs)[2]; /* of ranks: all that use the network, if that is known */
    size_t pair_count;
    sim_time longest_loop; /* processor time that a thread may keep its rank's others waiting */
    bool debug;            /* a debugger is to find the guests' symbols */
    bool idle_kernels;     /* a whole NCCL can start, and its kernels run nothing */

    void (*run_rank)(int rank);
    void (*rank_ended)(int rank);
    void (*report)(enum sim_report_kind kind, int rank, uint64_t value, const char *text);
    void (*transferred)(const struct sim_transfer *transfer); /* may be null */
    __attribute__((noreturn)) void (*end)(enum sim_outcome outcome, int rank, const char *text);
};

/* Before the run, and maybe in another process: are the profile and the faults well formed? */
bool sim_check(const struct sim_config *config, char *error, size_t size);
/* The configuration is lent for good. */
void sim_start(const struct sim_config *config);
/* Returns when every rank has returned or been killed. */
void sim_run(void);

#endif
