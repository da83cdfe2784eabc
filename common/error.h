/* One line that names the cause of a failure, for the user. */
#ifndef RAILYARD_COMMON_ERROR_H
#define RAILYARD_COMMON_ERROR_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#define PRINTF_LIKE(format_index, first) __attribute__((format(printf, format_index, first)))

struct error {
    char text[1024];
};

/* Returns false, for `return error_set(...)`. The old text may be an argument; %m works. */
PRINTF_LIKE(2, 3) static inline bool error_set(struct error *error, const char *format, ...)
{
    struct error fresh;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    *error = fresh;
    return false;
}

#endif
