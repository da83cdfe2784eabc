/* The context's own thread. It advances what the caller cannot be asked to drive: operations on
 * streams, commands from kernels, and everything if the caller asked for that. */
#ifndef RAILYARD_CORE_NATIVE_DRIVING_PROGRESS_THREAD_H
#define RAILYARD_CORE_NATIVE_DRIVING_PROGRESS_THREAD_H

#include "core/include/railyard.h"

#include <pthread.h>
#include <stdbool.h>

struct progress_thread {
    bool always, running;
    pthread_t thread;
    pthread_cond_t wanted;
};

/* Starts it if need be. It looks for work once the lock is released. */
ry_result progress_thread_wake(ry_context *context);
/* For a closed context. Releases the lock meanwhile. */
void progress_thread_stop(ry_context *context);

#endif
