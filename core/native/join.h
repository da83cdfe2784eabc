/* Start-up: ranks exchange cards through the caller's all-gather, then connect to each other. */
#ifndef RAILYARD_CORE_NATIVE_JOIN_H
#define RAILYARD_CORE_NATIVE_JOIN_H

#include "core/native/engine.h"

/* Called without the lock. A rank whose endpoint failed to open passes that result as `opened`, and
 * still sends a card, so that the others fail at once and say why. */
ry_result join(ry_context *context, const ry_context_options *options, struct patience *patience,
               ry_result opened);

#endif
