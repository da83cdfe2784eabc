/* The receiver's half of the protocol in lane.h. */
#ifndef RAILYARD_CORE_ENDPOINT_INLET_H
#define RAILYARD_CORE_ENDPOINT_INLET_H

#include "core/endpoint/connection.h"

void inlets_init(struct connection *connection);
bool inlet_take_record(struct connection *connection, unsigned type, const void *body, size_t size);
void inlets_serve(struct connection *connection);
/* Leaves the lanes. Afterwards nothing more lands in the connection's buffers. */
void inlets_stop(struct connection *connection);
/* Closes the inbound lane of a rail, and tells every sender that used it. */
void inlets_fence(struct endpoint *endpoint, unsigned rail);

#endif
