/* Advances a context, without running callbacks. */
#ifndef RAILYARD_CORE_NATIVE_DRIVING_PROGRESS_H
#define RAILYARD_CORE_NATIVE_DRIVING_PROGRESS_H

#include "core/native/base/patience.h"

/* Runs chores, and hands what is queued to the fabric. */
void progress_submit(ry_context *context);
/* Also polls the fabric. Returns whether anything happened. */
bool progress_poll(ry_context *context);

#endif
