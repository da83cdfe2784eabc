/* This process's record file, made on first use. Thread-safe. Trouble with the file is reported
 * once, on standard error, and ends the recording but never the job. */
#ifndef RAILYARD_TRACES_RECORD_JOURNAL_H
#define RAILYARD_TRACES_RECORD_JOURNAL_H

#include "traces/record/record.h"

#include <stddef.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))

/* Zeroed records in a row, or NULL. They stay at that address for the life of the process. */
struct record *journal_take(size_t count);
/* One record with the time and thread filled in. */
struct record *journal_begin(int64_t time_ns);
uint32_t journal_number(const struct record *record);
struct record *journal_record(uint32_t number);
/* The index of a name, such as "AllReduce", which is recorded on first sight. 0 for NULL. */
uint8_t journal_name(const char *name);
uint8_t journal_thread(void);

static inline void journal_publish(struct record *record, enum record_kind kind)
{
    __atomic_store_n(&record->kind, kind, __ATOMIC_RELEASE);
}

/* The wall clock, which hosts share as well as they are synchronised. */
static inline int64_t journal_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#endif
