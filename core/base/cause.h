/* Functions of the core return 0 or a negative errno value, and explain a failure in a cause. */
#ifndef RAILYARD_CORE_BASE_CAUSE_H
#define RAILYARD_CORE_BASE_CAUSE_H

#include <errno.h>

struct cause {
    char text[320];
};

void cause_write(struct cause *cause, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Yields `error`, for use as `return cause_set(cause, -EINVAL, "...")`. */
#define cause_set(cause, error, ...) (cause_write(cause, __VA_ARGS__), (error))
#define cause_no_memory(cause) cause_set(cause, -ENOMEM, "out of memory")

#endif
