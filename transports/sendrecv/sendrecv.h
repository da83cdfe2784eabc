/* Bulk data as tagged messages on one rail, for providers that cannot write. */
#ifndef RAILYARD_TRANSPORTS_SENDRECV_SENDRECV_H
#define RAILYARD_TRANSPORTS_SENDRECV_SENDRECV_H

#include "core/endpoint/transport.h"

extern const struct transport sendrecv_transport;

#endif
