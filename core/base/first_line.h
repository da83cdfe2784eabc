#ifndef RAILYARD_CORE_BASE_FIRST_LINE_H
#define RAILYARD_CORE_BASE_FIRST_LINE_H

/* Of the file that `format` names, as in sysfs, without its end. Returns `line`, which is empty if
 * there is none. */
char *first_line(char *line, int size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
