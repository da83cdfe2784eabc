/* The passive side of one-sided access. Records are applied as they arrive, so in their order. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_TARGET_H
#define RAILYARD_CORE_NATIVE_ONESIDED_TARGET_H

#include "core/native/base/remote.h"

bool target_take_put(struct remote *remote, const void *body, size_t size);
bool target_take_get(struct remote *remote, const void *body, size_t size);
bool target_take_atomic(struct remote *remote, const void *body, size_t size);
bool target_take_flush(struct remote *remote, const void *body, size_t size);

#endif
