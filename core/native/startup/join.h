/* Start-up. Ranks exchange cards through the caller's all-gather twice: to learn who shares a host,
 * and so which NICs to take, and then to learn each other's addresses. Then they all connect. */
#ifndef RAILYARD_CORE_NATIVE_STARTUP_JOIN_H
#define RAILYARD_CORE_NATIVE_STARTUP_JOIN_H

#include "core/native/base/patience.h"

/* Called without the lock. It may fail with the context's endpoint open. */
ry_result join(ry_context *context, const ry_context_options *options, struct patience *patience);

#endif
