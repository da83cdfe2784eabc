#include "core/base/first_line.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

char *first_line(char *line, int size, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");
    line[file && fgets(line, size, file) ? strcspn(line, "\n") : 0] = '\0';
    if (file)
        fclose(file);
    return line;
}
