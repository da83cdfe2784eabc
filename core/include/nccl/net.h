/*
 * NCCL's net plugin interface, versions 2 to 12. A plugin exports a table ncclNet_vN_t under the
 * name ncclNetPlugin_vN. A slot's type carries the version that introduced its signature, and each
 * version's header includes the one before.
 */
#ifndef RAILYARD_NCCL_NET_H
#define RAILYARD_NCCL_NET_H

#include "nccl/net_v12.h"

#endif
