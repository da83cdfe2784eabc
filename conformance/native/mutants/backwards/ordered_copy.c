/* Stands in for the real one. It gives the same bytes, and stores each line's flag first. */
#include "core/nccl/ordered_copy.h"

#include <stdint.h>
#include <string.h>

void ordered_copy(void *destination, const void *source, size_t size)
{
    while (size > 0) {
        size_t step = size >= 8 && ((uintptr_t)destination + size) % 8 == 0 ? 8 : 1;
        size -= step;
        memcpy((char *)destination + size, (const char *)source + size, step);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
    }
}
