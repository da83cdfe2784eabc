#ifndef RAILYARD_CORE_NCCL_PROTOCOLS_H
#define RAILYARD_CORE_NCCL_PROTOCOLS_H

#include "core/endpoint/network.h"

/* Under LL and LL128 the GPU reads a buffer while it fills, and trusts flags inside the data. Keeps
 * NCCL from those that this network cannot place in order, unless the user has chosen.
 * `unsafe` stays empty, unless that choice is known to corrupt data here: make no connection then.
 */
void protocols_restrict(const struct network *network, struct cause *unsafe);

/* Whether NCCL may use that protocol, for any collective, under this value of NCCL_PROTO. */
bool protocols_allow(const char *setting, const char *protocol);

#endif
