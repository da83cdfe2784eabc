#ifndef RAILYARD_CORE_NATIVE_BASE_COUNTER_H
#define RAILYARD_CORE_NATIVE_BASE_COUNTER_H

#include "core/native/base/report.h"

#include <stdbool.h>

struct ry_counter {
    uint64_t value; /* first: a pool overwrites only this */
    ry_context *context;
    bool destroyed;
    size_t users;
    ry_status failure; /* the first */
};

#define counter_report_destroyed() report(RY_MISUSE, "the counter has been destroyed")

/* An operation that named it has finished. */
void counter_count(ry_counter *counter, const ry_status *status);

/* Modulo 2^64: whether `value` is at `threshold`, or less than half a turn past it. */
bool threshold_reached(uint64_t value, uint64_t threshold);

#endif
