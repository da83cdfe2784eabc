#ifndef RAILYARD_SIM_HASH_H
#define RAILYARD_SIM_HASH_H

#include "common/random.h"

static inline uint64_t hash_text(const char *text)
{
    uint64_t hash = 0;
    while (*text)
        hash = hash * 131 + (unsigned char)*text++;
    return hash;
}

#endif
