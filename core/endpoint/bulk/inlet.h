/* The receiver's half of the protocol in lane.h. */
#ifndef RAILYARD_CORE_ENDPOINT_BULK_INLET_H
#define RAILYARD_CORE_ENDPOINT_BULK_INLET_H

#include "core/endpoint/connection.h"

/* A read on an inbound lane, which a reset of the lane completes with an error. */
struct lane_read {
    struct operation operation;
    struct list of_lane;
};

void inlets_init(struct peer *peer);
bool inlet_take_record(struct peer *peer, unsigned type, const void *body, size_t size);
void inlets_serve(struct peer *peer);
/* Afterwards nothing more lands in the buffers of this ending connection. */
void inlets_take_back(struct connection *connection);
/* For a peer whose connections have all ended. */
void inlets_leave(struct peer *peer);
/* Closes a rail's inbound lane, and tells every peer that used it. */
void inlets_reset_lane(struct endpoint *endpoint, unsigned rail);

#endif
