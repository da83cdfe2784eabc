/* The tasks that share a run: those of mpirun or srun, or this process alone. Task 0 leads. */
#ifndef RAILYARD_HARNESS_RUNTIME_CLUSTER_H
#define RAILYARD_HARNESS_RUNTIME_CLUSTER_H

#include "common/error.h"
#include "harness/runtime/link.h"

struct cluster {
    int task, size;
    int *nodes; /* of each task */
    /* By task. The leader has one to every other task, and those have only links[0]. */
    struct link *links;
};

/* Joins on the first call, and stays joined. NULL on failure. */
struct cluster *cluster_join(struct error *error);
struct cluster *cluster_of_one(void);

#endif
