/* Speaks to NCCL: through its logger, and in its result codes. */
#ifndef RAILYARD_CORE_NCCL_REPORT_H
#define RAILYARD_CORE_NCCL_REPORT_H

#include "core/base/cause.h"
#include "core/base/log.h"
#include "core/nccl/net.h"

extern const struct logger nccl_logger;

void report_to(ncclDebugLogger_t logger);
ncclResult_t result_of(int error);
/* Warns, and returns the result for `error`. */
ncclResult_t report_failure(int error, const struct cause *cause);

#endif
