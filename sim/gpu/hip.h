/* AMD's HIP runtime, on the same fake GPU. */
#ifndef RAILYARD_SIM_GPU_HIP_H
#define RAILYARD_SIM_GPU_HIP_H

#include <stdbool.h>
#include <stddef.h>

/* Whether that file is HIP's library. Its name tells the release, whose numbers are then used. */
bool hip_take_library(const char *file);
bool hip_is_call(const char *name);
/* A call that differs from CUDA's; else NULL, and in `twin` the name of the CUDA call that has the
 * same arguments and results, or an empty one. */
void *hip_find_call(const char *name, char *twin, size_t size);

#endif
