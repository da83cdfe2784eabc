#ifndef RAILYARD_CORE_BASE_SECRET_H
#define RAILYARD_CORE_BASE_SECRET_H

#include <errno.h>
#include <stdint.h>
#include <sys/random.h>

/* 64 bits that a peer cannot guess, for keys and identifiers. */
static inline uint64_t secret_draw(void)
{
    uint64_t secret = 0;
    while (getrandom(&secret, sizeof secret, 0) < 0 && errno == EINTR)
        continue;
    return secret;
}

#endif
