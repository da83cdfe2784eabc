#ifndef RAILYARD_CORE_NATIVE_COUNTER_H
#define RAILYARD_CORE_NATIVE_COUNTER_H

#include "core/base/list.h"
#include "core/include/railyard.h"

struct ry_counter {
    ry_context *context;
    struct list of_context;
    uint64_t value;
    size_t users;
    ry_status failure; /* the first */
};

/* An operation that named it has finished. */
void counter_count(ry_counter *counter, const ry_status *status);

/* Modulo 2^64: whether `value` is at `threshold`, or less than half a turn past it. */
bool threshold_reached(uint64_t value, uint64_t threshold);

#endif
