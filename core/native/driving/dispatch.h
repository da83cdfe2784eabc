/* Hands each record from a rank, and the end of that rank, to the part that it concerns. */
#ifndef RAILYARD_CORE_NATIVE_DRIVING_DISPATCH_H
#define RAILYARD_CORE_NATIVE_DRIVING_DISPATCH_H

#include "core/native/base/remote.h"

extern const struct connection_handlers remote_handlers;

/* Handles what this rank has sent to itself. Returns whether there was something. */
bool remote_deliver_own(struct remote *remote);
void remote_close(struct remote *remote);

/* Ends all that depends on it. Harmless once it is gone. */
void remote_end(struct remote *remote, ry_result result, const char *why);

#endif
