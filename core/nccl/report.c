#include "core/nccl/report.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

static _Atomic(ncclDebugLogger_t) current_logger;

static void write_line(void *context, enum log_level level, const char *line)
{
    (void)context;
    ncclDebugLogger_t logger = atomic_load(&current_logger);
    if (!logger)
        return;
    bool warning = level == LOG_WARNING;
    logger(warning ? NCCL_LOG_WARN : NCCL_LOG_INFO, warning ? NCCL_ALL : NCCL_INIT | NCCL_NET,
           "railyard", 0, "NET/" NET_NAME " %s", line);
}

const struct logger nccl_logger = {.write = write_line};

void report_to(ncclDebugLogger_t logger)
{
    atomic_store(&current_logger, logger);
}

ncclResult_t result_of(int error)
{
    switch (-error) {
    case 0:
        return ncclSuccess;
    case ESHUTDOWN:
    case ECONNRESET:
    case EHOSTUNREACH:
        return ncclRemoteError;
    case EINVAL:
    case EMSGSIZE:
        return ncclInvalidUsage;
    default:
        return ncclSystemError;
    }
}

ncclResult_t report_failure(int error, const struct cause *cause)
{
    write_line(NULL, LOG_WARNING, cause->text);
    return result_of(error);
}

ncclResult_t net_misuse(const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    write_line(NULL, LOG_WARNING, line);
    return ncclInternalError;
}
