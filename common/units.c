#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct unit {
    const char *name;
    uint64_t factor;
};

#define TIB (1024 * GIB)

static const struct unit size_units[] = {
    {"", 1},      {"B", 1},    {"K", KIB},   {"KB", KIB},  {"KiB", KIB},
    {"M", MIB},   {"MB", MIB}, {"MiB", MIB}, {"G", GIB},   {"GB", GIB},
    {"GiB", GIB}, {"T", TIB},  {"TB", TIB},  {"TiB", TIB}, {0},
};

static const struct unit time_units[] = {
    {"ns", 1},     {"us", MICROSECOND},  {"µs", MICROSECOND},  {"ms", MILLISECOND},
    {"s", SECOND}, {"min", 60 * SECOND}, {"h", 3600 * SECOND}, {0},
};

bool count_parse(const char *text, uint64_t *count, struct error *error)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*text) || *end)
        return error_set(error, "'%s' is not a whole number of 0 or more", text);
    if (errno)
        return error_set(error, "'%s' is too large", text);
    *count = value;
    return true;
}

static bool parse_with_unit(const char *text, const struct unit *units, const char *wanted,
                            uint64_t *value, struct error *error)
{
    char *end;
    size_t digits = strspn(text, "0123456789.");
    long double number = strtold(text, &end);
    const char *name = end + strspn(end, " ");
    while (units->name && strcasecmp(units->name, name) != 0)
        units++;
    if (digits == 0 || end != text + digits || !units->name)
        return error_set(error, "'%s' is not %s", text, wanted);
    if (units->factor == 1 && memchr(text, '.', digits))
        return error_set(error, "'%s' is not %s", text, wanted);
    number = number * units->factor + 0.5L;
    if (number >= 0x1p63L)
        return error_set(error, "'%s' is too large", text);
    *value = (uint64_t)number;
    return true;
}

bool size_parse(const char *text, uint64_t *bytes, struct error *error)
{
    return parse_with_unit(text, size_units, "a size such as 4096, 64K or 1.5MiB", bytes, error);
}

bool duration_parse(const char *text, uint64_t *ns, struct error *error)
{
    return parse_with_unit(text, time_units, "a time such as 250us, 10ms or 2s", ns, error);
}

struct unit_text size_text(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    struct unit_text result;
    snprintf(result.text, sizeof result.text, "%.4g %s", value, names[unit]);
    return result;
}

struct unit_text duration_text(double ns)
{
    static const char *const names[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    for (; ns >= 999.5 && unit + 1 < COUNT_OF(names); unit++)
        ns /= 1000;
    struct unit_text result;
    snprintf(result.text, sizeof result.text, ns < 999.5 ? "%.3g %s" : "%.0f %s", ns, names[unit]);
    return result;
}

uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}
