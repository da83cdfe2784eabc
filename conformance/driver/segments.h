#ifndef RAILYARD_CONFORMANCE_DRIVER_SEGMENTS_H
#define RAILYARD_CONFORMANCE_DRIVER_SEGMENTS_H

#include "conformance/case.h"

enum {
    SEGMENT = 2 << 20 /* the least that CUDA maps */
};

/* GPU memory in two mappings of cuMemCreate's, as PyTorch's expandable segments are. `size` is an
 * even number of SEGMENTs, and the thread has a current GPU. It is never freed. */
char *segments_map(struct rank *rank, size_t size, bool for_nics);

#endif
