#include "core/nccl/ordered_copy.h"

#include <stdint.h>
#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    LINE = 128,
};

static inline void copy_word(char *to, const char *from, int order)
{
    uint64_t word;
    memcpy(&word, from, WORD);
    if (order == __ATOMIC_RELEASE)
        __atomic_store_n((uint64_t *)(void *)to, word, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint64_t *)(void *)to, word, __ATOMIC_RELAXED);
}

void ordered_copy(void *destination, const void *source, size_t size)
{
    char *to = destination;
    const char *from = source;
    while (size > 0) {
        size_t step;
        if ((uintptr_t)to % LINE == 0 && size >= LINE) {
#pragma GCC unroll 16
            for (step = 0; step < LINE; step += WORD)
                copy_word(to + step, from + step,
                          step + WORD == LINE ? __ATOMIC_RELEASE : __ATOMIC_RELAXED);
        } else if ((uintptr_t)to % WORD == 0 && size >= WORD) {
            copy_word(to, from, __ATOMIC_RELEASE);
            step = WORD;
        } else {
            __atomic_store_n(to, *from, __ATOMIC_RELEASE);
            step = 1;
        }
        to += step;
        from += step;
        size -= step;
    }
}
