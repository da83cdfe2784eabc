/* The origin's side of direct access: puts and gets that the NICs carry out between themselves.
 * One that fails is left to records, which fail over, and which can tell why a window refuses. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_ORIGIN_H
#define RAILYARD_CORE_NATIVE_ONESIDED_ORIGIN_H

#include "core/native/base/remote.h"
#include "core/native/base/request.h"

void origins_init(ry_context *context);
void origins_free(ry_context *context);

/* Whether the request's bytes could go directly now. */
bool origin_reaches(const struct remote *remote, const ry_request *request);
/* False without memory. Otherwise the request has `direct` for a time. It is then finished, or
 * resumed with what is still to be done by a record: all of it, or only its signal. */
bool origin_start(struct remote *remote, ry_request *request);
/* When a request that has a `far_window` finishes. */
void origin_leave_window(const ry_request *request);
/* A number that changes while it advances. */
uint64_t origin_progress(const ry_request *request);

bool origin_take_exposure(struct remote *remote, const void *body, size_t size);
bool origin_take_withdrawal(struct remote *remote, const void *body, size_t size);
bool origin_take_sealed(struct remote *remote, const void *body, size_t size);
void origin_fail(struct remote *remote);

#endif
