#include "core/native/base/report.h"

#include "core/base/numbers.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    SIZED_LEAST = 8, /* size and flags */
    SIZED_MOST = 4096,
};

static __thread char last_error[sizeof(struct report_text)];

void report_write(const char *format, ...)
{
    char text[sizeof last_error]; /* the old text may be an argument */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, sizeof text);
}

const char *report_last(void)
{
    return last_error;
}

struct report_text report_save(void)
{
    struct report_text saved;
    memcpy(saved.text, last_error, sizeof last_error);
    return saved;
}

void report_restore(const struct report_text *saved)
{
    memcpy(last_error, saved->text, sizeof last_error);
}

ry_result report_cause(int error, const struct cause *cause)
{
    report_write("%s", cause->text);
    switch (error) {
    case -ENOMEM:
        return RY_NO_MEMORY;
    case -EINVAL:
        return RY_INVALID;
    case -ENODEV:
        return RY_UNSUPPORTED;
    case -EPROTO:
        return RY_MISMATCH;
    default:
        return RY_SYSTEM_ERROR;
    }
}

const char *result_name(ry_result result)
{
#define NAMED(result) [result] = #result
    static const char *const names[] = {
        NAMED(RY_OK),        NAMED(RY_PENDING),      NAMED(RY_TIMED_OUT),    NAMED(RY_CANCELLED),
        NAMED(RY_TOO_LATE),  NAMED(RY_TRUNCATED),    NAMED(RY_INVALID),      NAMED(RY_MISUSE),
        NAMED(RY_CLOSED),    NAMED(RY_OUT_OF_RANGE), NAMED(RY_UNSUPPORTED),  NAMED(RY_NO_MEMORY),
        NAMED(RY_PEER_LOST), NAMED(RY_MISMATCH),     NAMED(RY_SYSTEM_ERROR),
    };
    return (size_t)result < COUNT_OF(names) ? names[result] : "an unknown result";
}

ry_result sized_read(void *ours, size_t our_size, const void *theirs, const char *type)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return RY_OK;
    uint32_t size = *(const uint32_t *)theirs;
    if (size < SIZED_LEAST || size > SIZED_MOST || size % 4)
        return report(RY_INVALID, "%s.size is %u; set it to sizeof(%s)", type, size, type);
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return report(RY_UNSUPPORTED, "%s sets a field at byte %zu, unknown to Railyard %s",
                          type, i, RAILYARD_VERSION);
    memcpy(ours, theirs, smaller(size, our_size));
    return RY_OK;
}

const char *ry_result_name(ry_result result)
{
    return result_name(result);
}

const char *ry_last_error(void)
{
    return last_error;
}

const char *ry_version(void)
{
    return RAILYARD_VERSION;
}
