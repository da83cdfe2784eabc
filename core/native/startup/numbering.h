/* Rank and size, from the variables of the launcher that started this process. */
#ifndef RAILYARD_CORE_NATIVE_STARTUP_NUMBERING_H
#define RAILYARD_CORE_NATIVE_STARTUP_NUMBERING_H

#include "core/include/railyard.h"

/* Rank 0 of 0 without a launcher. Launchers nest, as in `mpirun torchrun`, and the innermost wins.
 */
ry_result numbering_read(int32_t *rank, int32_t *ranks);

#endif
