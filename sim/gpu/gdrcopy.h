/* GDRCopy 2.5, which maps GPU memory for the CPU, on the fake GPU. */
#ifndef RAILYARD_SIM_GPU_GDRCOPY_H
#define RAILYARD_SIM_GPU_GDRCOPY_H

#include "sim/sim.h"

extern const struct sim_symbol gdrcopy_symbols[];

#endif
