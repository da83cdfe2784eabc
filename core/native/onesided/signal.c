#include "core/native/onesided/signal.h"

#include "core/native/context.h"

#include <string.h>

ry_result signal_add(ry_context *context, const struct extent *word, uint64_t add)
{
    if (word->on_device)
        return batch_signal(context, word->start, add) ? RY_OK : RY_SYSTEM_ERROR;
    batch_settle(context);
    if ((uintptr_t)word->start % sizeof add == 0) {
        /* Another thread may be watching it without the lock. */
        __atomic_fetch_add((uint64_t *)(void *)word->start, add, __ATOMIC_RELEASE);
        return RY_OK;
    }
    uint64_t value;
    memcpy(&value, word->start, sizeof value);
    value += add;
    memcpy(word->start, &value, sizeof value);
    return RY_OK;
}
