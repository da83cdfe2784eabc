#include "core/native/onesided/atomic.h"

#include "core/native/context.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a narrow word is a wide one's first half");

bool atomic_is_valid(const struct atomic_update *update)
{
    return update->op <= RY_ATOMIC_XOR &&
           (update->width == sizeof(uint32_t) || update->width == sizeof(uint64_t));
}

static uint64_t updated(uint64_t value, const struct atomic_update *update)
{
    switch ((ry_atomic_op)update->op) {
    case RY_ATOMIC_ADD:
        return value + update->operand;
    case RY_ATOMIC_COMPARE_SWAP:
        return value == update->compare ? update->operand : value;
    case RY_ATOMIC_AND:
        return value & update->operand;
    case RY_ATOMIC_OR:
        return value | update->operand;
    case RY_ATOMIC_XOR:
        return value ^ update->operand;
    default:
        return update->operand;
    }
}

/* The rank's own threads may use the processor's atomics on the same word. */
#define APPLY_TO(type, address)                                                                    \
    ({                                                                                             \
        __typeof__(type) *word_ = (void *)(address),                                               \
                         seen_ = __atomic_load_n(word_, __ATOMIC_RELAXED);                         \
        while (!__atomic_compare_exchange_n(word_, &seen_, (type)updated(seen_, update), true,     \
                                            __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))                   \
            continue;                                                                              \
        seen_;                                                                                     \
    })

bool atomic_apply(ry_context *context, const struct extent *word,
                  const struct atomic_update *update, uint64_t *previous)
{
    batch_settle(context);
    if (!word->on_device && (uintptr_t)word->start % word->length == 0) {
        *previous = word->length == sizeof(uint32_t) ? APPLY_TO(uint32_t, word->start)
                                                     : APPLY_TO(uint64_t, word->start);
        return true;
    }
    const void *seen = extent_view(context, word, 0, word->length);
    if (!seen)
        return false;
    *previous = 0;
    memcpy(previous, seen, word->length);
    uint64_t value = updated(*previous, update);
    return value == *previous || extent_store(context, word, 0, &value, word->length);
}
