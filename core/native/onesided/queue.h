/* The host's end of the queues that kernels fill (railyard_device.h). */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_QUEUE_H
#define RAILYARD_CORE_NATIVE_ONESIDED_QUEUE_H

#include "core/include/railyard.h"

#include <stdbool.h>

/* Returns whether a command began or ended. */
bool queues_drain(ry_context *context);
/* Fails what kernels wait for, in a closed context. */
void queues_stop(ry_context *context);
void queues_free(ry_context *context);

#endif
