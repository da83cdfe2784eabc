/* Lets a plugin that was built for CUDA start on a host without CUDA's driver. It finds no GPU. */
#ifndef RAILYARD_HARNESS_NO_GPU_H
#define RAILYARD_HARNESS_NO_GPU_H

#include "harness/rank.h"

/* As rank_library_open. */
void *no_gpu_open(struct rank *rank, const char *path, struct error *error);
/* Whether this process has needed the stand-in. */
bool no_gpu_stands_in(void);

#endif
