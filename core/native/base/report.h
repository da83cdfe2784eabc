/* Failures as the caller sees them, and structs that carry their size. */
#ifndef RAILYARD_CORE_NATIVE_BASE_REPORT_H
#define RAILYARD_CORE_NATIVE_BASE_REPORT_H

#include "core/base/cause.h"
#include "core/include/railyard.h"

struct report_text {
    char text[640];
};

void report_write(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets this thread's last error and yields `result`, for `return report(...)`. */
#define report(result, ...) (report_write(__VA_ARGS__), (result))
#define report_no_memory() report(RY_NO_MEMORY, "out of memory")
#define report_null(what) report(RY_INVALID, "%s is NULL", what)

const char *report_last(void);
/* For work that reports in passing, in a call that does not fail. */
struct report_text report_save(void);
void report_restore(const struct report_text *saved);

/* The same for an error of the core. */
ry_result report_cause(int error, const struct cause *cause);

const char *result_name(ry_result result);

/* Copies a caller's struct of any version into ours. NULL gives the defaults. */
ry_result sized_read(void *ours, size_t our_size, const void *theirs, const char *type);

#endif
