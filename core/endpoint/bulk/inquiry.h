/* Tells a lost stripe from a slow one. Age only starts a question about an outlet's oldest stripe.
 * It is lost if the receiver keeps saying that it lacks it, on a rail that answers later pings,
 * either after later data has overtaken it or for longer than the lane's backlog can explain. */
#ifndef RAILYARD_CORE_ENDPOINT_BULK_INQUIRY_H
#define RAILYARD_CORE_ENDPOINT_BULK_INQUIRY_H

#include "core/endpoint/peer.h"

/* Returns whether the peer's outlets still need ticks. */
bool inquiries_tick(struct peer *peer);
bool inquiry_take_report(struct peer *peer, const void *body, size_t size);

#endif
