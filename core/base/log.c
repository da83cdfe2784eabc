#include "core/base/log.h"

#include <stdarg.h>
#include <stdio.h>

void log_line(const struct logger *logger, enum log_level level, const char *format, ...)
{
    if (!logger->write)
        return;
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    logger->write(logger->context, level, line);
}
