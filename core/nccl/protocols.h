#ifndef RAILYARD_CORE_NCCL_PROTOCOLS_H
#define RAILYARD_CORE_NCCL_PROTOCOLS_H

#include "core/endpoint/network.h"

/* Under LL and LL128 the GPU reads a buffer while it fills, and trusts flags inside the data. Keeps
 * NCCL from those that this network cannot place in order, unless the user has chosen. */
void protocols_restrict(const struct network *network);

#endif
