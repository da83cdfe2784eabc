/*
 * Message contents that a receiver can check. Every byte depends on the message's key and on its
 * own position, so a swapped, shifted, stale or short message shows.
 */
#ifndef RAILYARD_COMMON_PAYLOAD_H
#define RAILYARD_COMMON_PAYLOAD_H

#include <stddef.h>
#include <stdint.h>

/* Writes bytes `offset` to `offset + size` of the message `key`. Any alignment will do. */
void payload_fill(void *buffer, size_t size, uint64_t key, uint64_t offset);
/* The index in `buffer` of the first wrong byte, or `size` when all are right. */
size_t payload_check(const void *buffer, size_t size, uint64_t key, uint64_t offset);

#endif
