/* An all-gather through a folder that every rank sees. What an earlier job left there does no harm.
 */
#ifndef RAILYARD_CORE_NATIVE_STARTUP_FOLDER_H
#define RAILYARD_CORE_NATIVE_STARTUP_FOLDER_H

#include "core/include/railyard.h"

#define FOLDER_VARIABLE "RAILYARD_RENDEZVOUS"

/* An ry_allgather, whose argument is the context's options. */
ry_result folder_gather(void *argument, const void *mine, void *all, size_t length,
                        int64_t timeout_ns);

#endif
