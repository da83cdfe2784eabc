#ifndef RAILYARD_CORE_NATIVE_COLLECTIVES_REDUCE_H
#define RAILYARD_CORE_NATIVE_COLLECTIVES_REDUCE_H

#include "core/include/railyard.h"

/* Gives the size of one element, or refuses the pair. */
ry_result reduce_check(ry_type type, ry_reduction reduction, size_t *element_size);
/* Both are aligned, and `length` is in bytes. */
void reduce(void *into, const void *from, size_t length, ry_type type, ry_reduction reduction);

#endif
