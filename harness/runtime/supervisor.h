/* The parent's side of a run: starts the processes, passes their messages on, and watches them. */
#ifndef RAILYARD_HARNESS_RUNTIME_SUPERVISOR_H
#define RAILYARD_HARNESS_RUNTIME_SUPERVISOR_H

#include "harness/runtime/cluster.h"
#include "harness/runtime/watchdog.h"

struct supervised_process {
    pid_t id; /* 0 once reaped */
    int rank; /* -1 for the simulator, which holds them all */
    struct frame_socket link;
    uint64_t starved_ns;
};

struct supervisor {
    const struct world_options *options;
    struct ledger *ledger;
    struct cluster *cluster;
    struct supervised_process *processes;
    int process_count;
    int output; /* a file that collects what they print */

    int ranks_gone;
    bool stopped;   /* by another task */
    bool *gone;     /* by rank */
    bool *reported; /* by task: the leader has its journal */

    struct watchdog watchdog;
    uint64_t heartbeat, ticked_ns, excused_ns, status_sent_ns;
};

/* Runs what `child` describes. Gives the journal of all tasks, to be freed, or NULL. */
void *supervise(struct cluster *cluster, size_t *journal_size, struct error *error);

/* relay.c: all that passes over links. */

int relay_task_of(const struct supervisor *supervisor, int rank);
/* Waits until every task has come to this run. */
bool relay_start(struct supervisor *supervisor, struct error *error);
/* Waits that long at most for frames, and acts on them. `interests` has room for every link. */
void relay_frames(struct supervisor *supervisor, struct pollfd *interests, uint64_t wait_ns);
/* Passes on the process's last messages, and then that it has ended. */
void relay_departure(struct supervisor *supervisor, struct supervised_process *process);
void relay_status(struct supervisor *supervisor);
/* Stops the other tasks and exchanges journals with them. */
void *relay_finish(struct supervisor *supervisor, size_t *journal_size, struct error *error);

#endif
