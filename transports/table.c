#include "core/endpoint/transport.h"
#include "transports/rdma/rdma.h"
#include "transports/sendrecv/sendrecv.h"

const struct transport *const transport_table[] = {&rdma_transport, &sendrecv_transport, NULL};
