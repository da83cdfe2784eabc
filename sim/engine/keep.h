/* Zeroed memory that lasts for the run. Closed objects are remembered, so they lie outside the
 * heap, where a check for leaks would charge them to the client. */
#ifndef RAILYARD_SIM_ENGINE_KEEP_H
#define RAILYARD_SIM_ENGINE_KEEP_H

#include <stddef.h>

void *keep(size_t size);
/* Makes room in a full array for more elements. */
void *keep_more(const void *array, size_t *capacity, size_t element_size);

#endif
