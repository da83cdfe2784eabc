/* The sender's half of the protocol in lane.h. */
#ifndef RAILYARD_CORE_ENDPOINT_OUTLET_H
#define RAILYARD_CORE_ENDPOINT_OUTLET_H

#include "core/base/clock.h"
#include "core/endpoint/connection.h"

/* How long operations get to come back by themselves before their lane is closed under them. */
#define SETTLE_TIME (200 * MILLISECOND)

void outlets_init(struct connection *connection);
bool outlet_take_record(struct connection *connection, unsigned type, const void *body,
                        size_t size);
/* A stripe has failed. Nothing is sent again until the receiver has fenced the rail. */
void outlet_take_error(struct outlet *outlet, int error);
/* False if the provider refused a stripe. */
bool outlets_serve(struct connection *connection);
/* Returns whether they still need ticks. */
bool outlets_tick(struct connection *connection);
bool outlets_busy(const struct connection *connection);
/* Leaves the lanes. Afterwards nothing reads the connection's buffers. */
void outlets_stop(struct connection *connection);

#endif
