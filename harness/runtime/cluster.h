/* The tasks that share a run: those of mpirun or srun, or this process alone. Task 0 leads. */
#ifndef RAILYARD_HARNESS_RUNTIME_CLUSTER_H
#define RAILYARD_HARNESS_RUNTIME_CLUSTER_H

#include "common/error.h"
#include "harness/runtime/frame_socket.h"

#include <limits.h>

struct cluster {
    int task, size;
    int *nodes;                       /* of each task */
    char (*hosts)[HOST_NAME_MAX + 1]; /* of each node */
    struct error failure;             /* empty until a task is lost, or their inputs differ */
    /* By task. The leader has one to every other task, and those have only links[0]. */
    struct frame_socket *links;
};

/* Joins on the first call, and stays joined. NULL on failure. */
struct cluster *cluster_join(struct error *error);
struct cluster *cluster_of_one(void);

const char *cluster_host(const struct cluster *cluster, int task);
/* Spare tasks hold no rank; spare ranks are dealt out in blocks. */
int cluster_task_of(const struct cluster *cluster, int ranks, int rank);

enum {
    CLUSTER_MOST_INPUTS = 16
};

struct cluster_inputs {
    int count;
    char paths[CLUSTER_MOST_INPUTS][512];
    uint64_t hashes[CLUSTER_MOST_INPUTS];
};

/* What world_note_input was given in this task. */
const struct cluster_inputs *cluster_inputs(void);
/* `hashes` has a row for each task. The error names the hosts that differ from most. */
bool cluster_inputs_agree(const struct cluster *cluster,
                          const uint64_t (*hashes)[CLUSTER_MOST_INPUTS], struct error *error);

#endif
