/* Counts, sizes and times as people type and read them. */
#ifndef RAILYARD_COMMON_UNITS_H
#define RAILYARD_COMMON_UNITS_H

#include "common/error.h"

#include <stdint.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Decimal, or hexadecimal after 0x. */
bool count_parse(const char *text, uint64_t *count, struct error *error);
/* "4096", "64K", "1.5 MiB", "1gb". As in nccl-tests, every unit is a power of 1024. */
bool size_parse(const char *text, uint64_t *bytes, struct error *error);
/* "250us", "1.5 s", "2min". The unit is required. */
bool duration_parse(const char *text, uint64_t *ns, struct error *error);

/* Returned by value, for use as an argument: printf("%s", size_text(bytes).text). */
struct unit_text {
    char text[32];
};

struct unit_text size_text(uint64_t bytes); /* "64 B", "1.5 MiB" */
struct unit_text duration_text(double ns);  /* "5.21 us" */

/* This host's monotonic clock. Inside a rank, use rank_now_ns. */
uint64_t monotonic_ns(void);

#endif
