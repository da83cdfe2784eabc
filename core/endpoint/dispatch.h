/* Hands each frame that arrives, and each record in it, to the part that it concerns. */
#ifndef RAILYARD_CORE_ENDPOINT_DISPATCH_H
#define RAILYARD_CORE_ENDPOINT_DISPATCH_H

#include "core/endpoint/endpoint.h"

/* What names nothing of ours is dropped: it may be late, or not meant for us at all. */
void dispatch_frame(struct endpoint *endpoint, unsigned rail, const void *frame, size_t size);

#endif
