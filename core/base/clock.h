#ifndef RAILYARD_CORE_BASE_CLOCK_H
#define RAILYARD_CORE_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

/* All times are nanoseconds on the monotonic clock. */
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

static inline uint64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec clock_timespec(uint64_t time)
{
    return (struct timespec){.tv_sec = (time_t)(time / SECOND), .tv_nsec = (long)(time % SECOND)};
}

static inline void clock_sleep(uint64_t duration)
{
    struct timespec interval = clock_timespec(duration);
    nanosleep(&interval, NULL);
}

#endif
