#ifndef RAILYARD_CORE_BASE_LOG_H
#define RAILYARD_CORE_BASE_LOG_H

enum log_level {
    LOG_WARNING,
    LOG_INFO,
};

/* `write` may be NULL. It is called on any thread, possibly with an endpoint locked. */
struct logger {
    void (*write)(void *context, enum log_level level, const char *line);
    void *context;
};

void log_line(const struct logger *logger, enum log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
