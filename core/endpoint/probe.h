/* Tells a dead rail from a dead peer from a slow one, by pinging on every rail while a connection
 * is stalled. Silence condemns a rail only if another answers, and a peer only past a deadline that
 * the user set. A peer is lost when every rail keeps refusing. */
#ifndef RAILYARD_CORE_ENDPOINT_PROBE_H
#define RAILYARD_CORE_ENDPOINT_PROBE_H

#include "core/base/clock.h"
#include "core/endpoint/peer.h"

/* The time between pings, and how long a connection waits before it counts as stalled. */
#define PROBE_PERIOD (200 * MILLISECOND)

/* Called at each tick for a connection that waits. */
void probe_want(struct peer *peer, bool stalled);
void probe_tick(struct endpoint *endpoint);
void probe_take_frame(struct endpoint *endpoint, unsigned rail, const void *frame, size_t size);

/* An operation failed on this rail. Traffic avoids it, if it can, until it answers a ping. */
void probe_suspect_rail(struct peer *peer, unsigned rail, int error);
/* The peer is alive, so the rail is to blame: says so, once. */
void probe_condemn_rail(struct peer *peer, unsigned rail, int error);

#endif
