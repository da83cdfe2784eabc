/* The CUDA runtime, for the tools' own use inside a rank. */
#ifndef RAILYARD_HARNESS_CUDA_H
#define RAILYARD_HARNESS_CUDA_H

#include "harness/rank.h"

/* The first runtime that opens and finds a GPU, for rank_library_symbol; or NULL. */
void *cuda_runtime_open(struct rank *rank, int *devices);

#endif
