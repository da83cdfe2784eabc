/* The sender's half of the protocol in lane.h. */
#ifndef RAILYARD_CORE_ENDPOINT_BULK_OUTLET_H
#define RAILYARD_CORE_ENDPOINT_BULK_OUTLET_H

#include "core/endpoint/connection.h"

/* Stands for stripes that are missing although the rail answers. */
#define OUTLET_LOSS (-ETIMEDOUT)

void outlets_init(struct peer *peer);
bool outlet_take_record(struct peer *peer, unsigned type, const void *body, size_t size);
/* A stripe has failed, or is lost. Nothing is sent again until the receiver has reset its lane. */
void outlet_take_error(struct outlet *outlet, int error);
/* False if the provider refused a stripe. */
bool outlets_serve(struct peer *peer);
/* Afterwards nothing reads the buffers of this ending connection. */
void outlets_take_back(struct connection *connection);
/* For a peer whose connections have all ended. */
void outlets_leave(struct peer *peer);
/* Closes a rail's outbound lane, which takes every peer's stripes back from the provider. */
void outlets_close_lane(struct endpoint *endpoint, unsigned rail);

#endif
