/* mpirun or srun, through PMIx, which is opened at run time. */
#ifndef RAILYARD_HARNESS_RUNTIME_TASKS_H
#define RAILYARD_HARNESS_RUNTIME_TASKS_H

#include "common/error.h"

/* This process's number by its environment, or -1 if no launcher started it. */
int tasks_own_number(void);

bool tasks_open(int *task, int *size, struct error *error);
/* Every task offers a value under the key, or with NULL none, and waits for the others. */
bool tasks_exchange(const char *key, const void *data, size_t size, struct error *error);
bool tasks_fetch(int task, const char *key, void *data, size_t size, struct error *error);
void tasks_close(void);

#endif
