/* Pings a peer on every rail while something waits for it. The peer's progress thread answers even
 * if its application makes no call. Each answer says what has reached the peer, which is the
 * evidence for rails.h, silence.h and the link. The first ping of a session is its greeting. */
#ifndef RAILYARD_CORE_ENDPOINT_LIVENESS_PROBE_H
#define RAILYARD_CORE_ENDPOINT_LIVENESS_PROBE_H

#include "core/endpoint/peer.h"

/* Posts the pings and pongs that are due. False if a greeting was refused; others wait for a tick.
 */
bool probe_serve(struct peer *peer);
/* Returns whether the peer still needs ticks. */
bool probe_tick(struct peer *peer);
void probe_take_frame(struct endpoint *endpoint, unsigned rail, const void *frame, size_t size);

#endif
