/* Bulk data as writes with completion data, striped over up to four rails. */
#ifndef RAILYARD_TRANSPORTS_RDMA_RDMA_H
#define RAILYARD_TRANSPORTS_RDMA_RDMA_H

#include "core/endpoint/transport.h"

extern const struct transport rdma_transport;

#endif
