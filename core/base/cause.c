#include "core/base/cause.h"

#include <stdarg.h>
#include <stdio.h>

void cause_write(struct cause *cause, const char *format, ...)
{
    /* Through a copy, so that a caller can put its own words before an earlier cause. */
    struct cause written;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(written.text, sizeof written.text, format, arguments);
    va_end(arguments);
    *cause = written;
}
