/* The cause of the latest failure to load, as dlerror gives it. */
#include "sim/guest/internal.h"

#include <stdarg.h>

static char last_error[1024];

void guest_error_set(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
}

const char *guest_error(void)
{
    return last_error;
}
