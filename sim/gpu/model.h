/* What a released NCCL asks of a GPU and a plugin does not: its kind, its links to the others,
 * memory that processes share, and kernels. The kernels run nothing, so only a run that is
 * configured with `idle_kernels` gets any of this. */
#ifndef RAILYARD_SIM_GPU_MODEL_H
#define RAILYARD_SIM_GPU_MODEL_H

#include "sim/sim.h"

struct gpu_model {
    const char *kind, *name;
    int major; /* compute capability */
    int processors, nvlinks;
};

struct gpu_model gpu_model(void);

/* They replace those of the same name in the fake runtime and driver. */
extern const struct sim_symbol gpu_model_symbols[], nvml_symbols[];

/* The blocks of the calling rank's latest kernel. */
uint64_t gpu_kernel_blocks(void);

#endif
