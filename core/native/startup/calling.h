/* Connects two ranks when one of them first needs the other. The caller sends a join record, and
 * gets one back. If both call at once, the higher rank's connection is the one that is used. */
#ifndef RAILYARD_CORE_NATIVE_STARTUP_CALLING_H
#define RAILYARD_CORE_NATIVE_STARTUP_CALLING_H

#include "core/native/startup/card.h"

struct calling {
    struct listener *listener;
    struct list strangers; /* connections that were accepted, and carry nothing yet */
    char *handles;         /* of every rank, without the zeroes that they all end in */
    size_t handle_size;
};

/* Makes this rank's own remote. False without memory. */
bool calling_init(ry_context *context);
/* False without memory. */
bool calling_keep_handles(ry_context *context, const struct card *cards);
/* Takes calls from now on. */
void calling_start(ry_context *context);
/* A wait for any peer outlives all that this rank knows. So it asks after more of them. */
void calling_look_further(ry_context *context);
void calling_stop(ry_context *context);

#endif
