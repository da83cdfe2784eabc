/* Rank, size and an all-gather from the launcher's PMIx server. The library is opened at run time,
 * and stays open until the process ends: a launcher expects one start and one finish of it. */
#ifndef RAILYARD_CORE_NATIVE_STARTUP_BY_PMIX_H
#define RAILYARD_CORE_NATIVE_STARTUP_BY_PMIX_H

#include "core/include/railyard.h"

ry_result by_pmix_start(int32_t *rank, int32_t *ranks);
/* An ry_allgather, without an argument. */
ry_result by_pmix_gather(void *argument, const void *mine, void *all, size_t length,
                         int64_t timeout_ns);

#endif
