/* A barrier's children flush its communicator. It then tells every rank that it has entered, and
 * finishes when each has said as much as often. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_BARRIER_H
#define RAILYARD_CORE_NATIVE_ONESIDED_BARRIER_H

#include "core/native/base/remote.h"
#include "core/native/base/request.h"

extern const struct request_ops barrier_ops;

/* Returns its number. */
uint64_t barrier_enter(ry_context *context);
void barriers_advance(ry_context *context);
bool barrier_take_entry(struct remote *remote, const void *body, size_t size);

#endif
