/* Tells a dead peer from a paused one, while it is being probed. It is lost when every rail keeps
 * refusing, or another endpoint has its address. Silence alone only draws warnings, unless the user
 * has set a deadline or the peer was never reached. */
#ifndef RAILYARD_CORE_ENDPOINT_LIVENESS_SILENCE_H
#define RAILYARD_CORE_ENDPOINT_LIVENESS_SILENCE_H

#include "core/endpoint/peer.h"

void silence_start(struct peer *peer);
/* May end the session. */
void silence_tick(struct peer *peer);

#endif
