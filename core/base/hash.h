/* FNV-1a: finds damage and tells names apart, but is no defence against a forger. */
#ifndef RAILYARD_CORE_BASE_HASH_H
#define RAILYARD_CORE_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

#define HASH_START UINT64_C(14695981039346656037)

static inline uint64_t hash_add(uint64_t hash, const void *data, size_t size)
{
    for (const uint8_t *byte = data; size-- > 0; byte++)
        hash = (hash ^ *byte) * UINT64_C(1099511628211);
    return hash;
}

static inline uint32_t hash_fold(uint64_t hash)
{
    return (uint32_t)(hash ^ hash >> 32);
}

#endif
