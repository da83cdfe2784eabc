/*
 * cudaMemcpy and cudaMemset may return before GPU memory has changed: they are only queued on the
 * default stream, which neither a NIC nor our own stream waits for. So the first use of an
 * allocation makes those calls synchronous for it, and then waits for the ones already queued.
 */
#ifndef RAILYARD_CORE_NATIVE_DRIVING_DEFAULT_STREAM_H
#define RAILYARD_CORE_NATIVE_DRIVING_DEFAULT_STREAM_H

#include "core/include/railyard.h"

/* Does nothing for host memory. May poll the fabric, and release the lock. */
void default_stream_await(ry_context *context, const void *buffer);

#endif
