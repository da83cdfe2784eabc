/* mpirun or srun, through PMIx, which is opened at run time. */
#ifndef RAILYARD_HARNESS_RUNTIME_LAUNCHER_H
#define RAILYARD_HARNESS_RUNTIME_LAUNCHER_H

#include "common/error.h"

/* This process's number by its environment, or -1 if no launcher started it. */
int launcher_task(void);

bool launcher_open(int *task, int *size, struct error *error);
bool launcher_node_of(int task, int *node, struct error *error);
/* From task 0 to all. Once only. */
bool launcher_broadcast(void *data, size_t size, struct error *error);
void launcher_close(void);

#endif
