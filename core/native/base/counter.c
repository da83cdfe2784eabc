#include "core/native/base/counter.h"

bool threshold_reached(uint64_t value, uint64_t threshold)
{
    return (int64_t)(value - threshold) >= 0;
}

void counter_count(ry_counter *counter, const ry_status *status)
{
    counter->users--;
    if (!status->result)
        counter->value++;
    else if (!counter->failure.result && status->result != RY_CANCELLED)
        counter->failure = *status;
}
