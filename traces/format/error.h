/* Why a file was refused, ready to print: "PATH:LINE: cause". */
#ifndef RAILYARD_TRACES_FORMAT_ERROR_H
#define RAILYARD_TRACES_FORMAT_ERROR_H

#include <stdbool.h>
#include <stdint.h>

struct trace_error {
    char text[1024];
};

/* Leaves out a NULL path and a line of 0. Returns false, for the caller to return. */
bool trace_fail(struct trace_error *error, const char *path, int64_t line, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

#endif
