#ifndef RAILYARD_CORE_NCCL_ORDERED_COPY_H
#define RAILYARD_CORE_NCCL_ORDERED_COPY_H

#include <stddef.h>

/* As memcpy, for a buffer that a GPU reads meanwhile: each aligned 8 bytes appear at once, and the
 * last 8 of each aligned 128 appear after the rest. */
void ordered_copy(void *to, const void *from, size_t size);

#endif
