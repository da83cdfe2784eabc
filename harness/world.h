/*
 * Runs one function as N ranks in a world: simulated, local processes, or a cluster. The ranks
 * always live in child processes, so a crash or a hang is an outcome and the caller goes on.
 * What a rank may do is in harness/rank.h.
 */
#ifndef RAILYARD_HARNESS_WORLD_H
#define RAILYARD_HARNESS_WORLD_H

#include "common/error.h"
#include "harness/rank.h"
#include "sim/coverage.h"
#include "sim/interface.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WORLD_DEFAULT_PLATFORM "p5"

enum world_kind {
    WORLD_SIM,
    WORLD_LIVE,    /* a process for each rank on this host */
    WORLD_CLUSTER, /* a rank for each task of mpirun or srun; every task makes the same calls */
};

/* Zero or NULL means the default everywhere but in `seed`. */
struct world_options {
    enum world_kind on;
    const char *provider;  /* live: a libfabric provider; simulated: a profile */
    const char *platform;  /* simulated only: a built-in name or a file */
    const char *libfabric; /* simulated only: a library whose efa provider replaces the fake one */
    enum sim_interface interface; /* simulated only; as plugin_interface gives it */
    const char *net; /* which of a libnccl's own transports is the plugin: IB or Socket */
    uint64_t seed;
    const char *const *faults; /* simulated only: specifications, ending with NULL */
    int ranks;                 /* 2; on a cluster, the number of tasks; more are dealt in blocks */
    int ranks_per_node;        /* simulated only: 1 */
    /* Simulated only, and optional: all pairs of ranks that use the network. It makes a large run
     * quicker. Between any other pair, a packet may be up to 12 latencies late. */
    const int (*pairs)[2];
    size_t pair_count;
    /* NAME=VALUE sets and NAME unsets, for the ranks only; ends with NULL. */
    const char *const *environment;

    /* A hang: no rank advanced for this long on the world's clock. Live, the time in which the
     * ranks were starved of a CPU does not count. */
    uint64_t stall_ns;
    /* Simulated: a hang too is this much real time in one call, spinning or blocked. */
    uint64_t spin_ns;
    uint64_t wall_ns; /* the whole run in real time; no limit by default */

    struct sim_coverage *coverage; /* simulated only: what the run reaches is entered there */

    bool any_interface;  /* live: do not steer plugins to loopback when no interface is named */
    bool fail_on_misuse; /* the first misuse of the fake provider or GPU fails the run */
    bool record_events;  /* simulated only: fill the outcome's `events` */
    bool idle_kernels;   /* simulated only: a whole NCCL can start; its kernels run nothing */
    bool verbose;        /* copy the plugin's log and the ranks' output to standard error */
    bool inherit_output; /* the ranks print to the caller's standard output and error */
    /* For gdb. A simulated run that fails is repeated in the caller's own process, stops with
     * SIGTRAP at the failure, and never returns. Live ranks get no watchdog or crash handler. */
    bool debug;
};

enum world_verdict {
    WORLD_PASSED,
    WORLD_FAILED, /* rank_fail */
    WORLD_SKIPPED,
    WORLD_CRASHED, /* a signal, or a call to exit */
    WORLD_HUNG,
    WORLD_MISUSED,     /* only with fail_on_misuse */
    WORLD_UNSUPPORTED, /* this world cannot carry the code, or broke down: no verdict on it */
};

enum world_entry_kind {
    WORLD_NOTE,    /* rank_note */
    WORLD_LOG,     /* a line that the plugin logged; `value` is its level */
    WORLD_MISUSE,  /* the fake provider or GPU saw a rule of its manual broken */
    WORLD_FAULT,   /* a fault fired; `text` is a specification that repeats it alone */
    WORLD_STRIKE,  /* the first call of its kind that a fault refused or failed, in words */
    WORLD_ECHO,    /* a failure after the first */
    WORLD_COUNTER, /* the simulator's total, in `value`, of the counter named `text` */
    WORLD_SETTING, /* NAME=VALUE: what the world chose, such as profile=efa or rails=4 */
    WORLD_ENTRY_KINDS,
};

struct world_entry {
    enum world_entry_kind kind;
    int rank; /* -1 for the world itself */
    uint64_t time_ns;
    uint64_t value;
    const char *text;
    const char *stack; /* of the first few warnings, misuses and strikes; see harness/stack.h */
};

/* One message on the simulated wire. */
struct world_event {
    uint64_t start_ns, end_ns;
    uint64_t bytes;
    int rank, peer, rail;
    char what[20]; /* such as "send" or "write" */
};

struct world_result {
    void *data; /* what the rank gave to rank_result, joined, aligned as by malloc */
    size_t size;
};

/* Strings are never NULL, and last until world_outcome_free. */
struct world_outcome {
    enum world_verdict verdict;
    int rank;             /* who failed, skipped or crashed first; -1 if nobody in particular */
    const char *label;    /* that rank's last rank_label */
    const char *expected; /* set for every verdict but passed, skipped and unsupported */
    const char *observed; /* one line; for a skip, its reason */
    const char *detail;   /* lines: who waits for what in a hang, or the stack of a crash */
    const char *output;   /* the end of what the ranks printed */
    const char *call;     /* the plugin's function that crashed, or that never returned in a hang */
    const char *stack;    /* of a crash; see harness/stack.h */
    int signal;           /* of a crash */

    uint64_t time_ns; /* on the world's clock, when the run ended */
    uint64_t digest;  /* simulated only: a hash of the events and their times */

    int ranks;
    struct world_result *results; /* one for each rank */
    struct world_entry *entries;  /* in the order of their making */
    size_t entry_count;
    struct world_event *events;
    size_t event_count;

    void *storage, *written_stack;
};

/* A rank sees `argument`, and all the caller's memory, as it was at world_run. Simulated ranks
 * share one copy of it and of every global, so keep a rank's state on its stack or heap. */
typedef void world_function(struct rank *rank, void *argument);

/*
 * False, with nothing to free, when the run could not start: a bad platform or fault, or no
 * simulator. Call it from a process with one thread; to run several at once, fork first.
 */
bool world_run(const struct world_options *options, world_function *function, void *argument,
               struct world_outcome *outcome, struct error *error);
void world_outcome_free(struct world_outcome *outcome);

/* A counter's total over all ranks, 0 if absent; and a setting's value, NULL if absent. */
uint64_t world_outcome_counter(const struct world_outcome *outcome, const char *name);
const char *world_outcome_setting(const struct world_outcome *outcome, const char *name);

/* For a report's title: ", efa, libfabric 2.6.0" if a real library opened a fabric, and else "". */
struct world_library {
    char text[80];
} world_outcome_library(const struct world_outcome *outcome);

/* The runs' processor time, so that a busy machine shrinks as far as an idle one. A little of the
 * real time counts too, for a plugin that blocks. */
uint64_t world_effort_ns(void);

/* Whether it counts against the code under test. */
bool world_verdict_is_failure(enum world_verdict verdict);
/* "passed", "failed", "skipped", "crashed", "hung", "misused" or "unsupported". */
const char *world_verdict_name(enum world_verdict verdict);

/* Whether code under test has asked for this NAME, or NAME=VALUE, in any run of this command. */
bool world_variable_was_read(const char *setting);
/* Those names in turn, some maybe twice or empty, and then NULL. */
const char *world_variable_read(size_t index);

/* First of all, before simulated runs: starts this program again with the addresses that it has
 * every time, where the host allows that. */
void world_restart_repeatably(char **arguments);

/* The name of the real host on which a live run of so many ranks has this one. */
const char *world_host_of(enum world_kind on, int ranks, int rank);
/* Makes a cluster's runs refuse to start unless every task has the same bytes in this file. */
void world_note_input(const char *path);
/* Why the cluster can make no further run, or NULL. */
const char *world_cluster_failure(void);

/* The number of tasks under mpirun or srun, or 0 outside them. */
int world_cluster_size(void);
/* Every task of a cluster gets the same outcome; only the leader should print or write it. */
bool world_is_leader(void);
/* Last of all: waits for the leader to end, since mpirun kills every task once one has failed. */
void world_leave_cluster(void);

#endif
