/* A process that exits with a context open still delivers the sends that were reported done. To its
 * peers it is lost, not closed. */
#ifndef RAILYARD_CORE_NATIVE_DRIVING_AT_EXIT_H
#define RAILYARD_CORE_NATIVE_DRIVING_AT_EXIT_H

#include "core/base/list.h"
#include "core/include/railyard.h"

#include <sys/types.h>

struct at_exit {
    struct list node;
    pid_t process; /* a forked child leaves the context alone */
};

/* Both without the context's lock. */
void at_exit_add(ry_context *context);
void at_exit_remove(ry_context *context);

#endif
