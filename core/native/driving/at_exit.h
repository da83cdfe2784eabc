/* A process that exits with a context open still delivers the sends that were reported done. To its
 * peers it is lost, not closed. */
#ifndef RAILYARD_CORE_NATIVE_DRIVING_AT_EXIT_H
#define RAILYARD_CORE_NATIVE_DRIVING_AT_EXIT_H

#include "core/base/list.h"
#include "core/include/railyard.h"

#include <stdbool.h>
#include <sys/types.h>

struct at_exit {
    struct list node;
    pid_t process; /* a forked child leaves the context alone */
};

/* Whether this thread holds a context's lock, or is about to. */
extern __thread volatile bool thread_is_in_call;

/* Both without the context's lock. */
void at_exit_add(ry_context *context);
void at_exit_remove(ry_context *context);

#endif
