/* mpirun or srun, through PMIx, which is opened at run time. */
#ifndef RAILYARD_HARNESS_RUNTIME_LAUNCHER_H
#define RAILYARD_HARNESS_RUNTIME_LAUNCHER_H

#include "common/error.h"

/* This process's number by its environment, or -1 if no launcher started it. */
int launcher_task(void);

bool launcher_open(int *task, int *size, struct error *error);
/* Every task offers a value under the key, or with NULL none, and waits for the others. */
bool launcher_exchange(const char *key, const void *data, size_t size, struct error *error);
bool launcher_fetch(int task, const char *key, void *data, size_t size, struct error *error);
void launcher_close(void);

#endif
