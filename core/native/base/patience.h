/* Paces a loop that waits. */
#ifndef RAILYARD_CORE_NATIVE_BASE_PATIENCE_H
#define RAILYARD_CORE_NATIVE_BASE_PATIENCE_H

#include "core/include/railyard.h"

#include <stdbool.h>

struct patience {
    int64_t timeout_ns;
    uint64_t deadline;
    unsigned idle_rounds;
};

struct patience patience_start(int64_t timeout_ns);
/* What is left of the timeout, or RY_FOREVER. */
int64_t patience_left(const struct patience *patience);
/* Gives up the processor, the more readily the longer nothing has happened. */
void patience_rest(struct patience *patience, bool busy);
/* False once the time is up; otherwise rests with the lock released. */
bool patience_pause(struct patience *patience, ry_context *context, bool busy);

#endif
