/* Clocks and sleeps, in virtual time. */
#include "sim/guest/internal.h"

#include <errno.h>
#include <sys/time.h>

/* Linux lets a sleep overrun by this much, and it keeps a loop of short sleeps cheap. */
#define TIMER_SLACK (50 * SIM_US)

/* Hosts share the date, but did not boot together. */
static sim_time reading(clockid_t clock)
{
    bool date = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
    int host = sim_rank() < 0 ? 0 : sim_host_of(sim_rank());
    return sim_now() + (date ? 1750000000 : 1000 + 37 * host) * SIM_SECOND;
}

sim_time clock_span(const struct timespec *span)
{
    if (span->tv_sec < 0)
        return 0;
    if ((sim_time)span->tv_sec >= SIM_FOREVER / SIM_SECOND / 2)
        return SIM_FOREVER / 2;
    return span->tv_sec * SIM_SECOND + span->tv_nsec;
}

sim_time clock_until(clockid_t clock, const struct timespec *deadline)
{
    return clock_span(deadline) > reading(clock) ? clock_span(deadline) - reading(clock) : 0;
}

static int fake_clock_gettime(clockid_t clock, struct timespec *time)
{
    thread_tick();
    sim_time now = reading(clock);
    *time = (struct timespec){(time_t)(now / SIM_SECOND), (long)(now % SIM_SECOND)};
    return 0;
}

static int fake_timespec_get(struct timespec *time, int base)
{
    fake_clock_gettime(CLOCK_REALTIME, time);
    return base;
}

static int fake_gettimeofday(struct timeval *time)
{
    struct timespec now;
    fake_clock_gettime(CLOCK_REALTIME, &now);
    if (time)
        TIMESPEC_TO_TIMEVAL(time, &now);
    return 0;
}

static time_t fake_time(time_t *time)
{
    struct timespec now;
    fake_clock_gettime(CLOCK_REALTIME, &now);
    return time ? *time = now.tv_sec : now.tv_sec;
}

static clock_t fake_clock(void)
{
    thread_tick();
    return (clock_t)(sim_now() / (SIM_SECOND / CLOCKS_PER_SEC));
}

static int fake_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time)
{
    if (time->tv_sec < 0 || (sim_time)time->tv_nsec >= SIM_SECOND)
        return EINVAL;
    sim_sleep(TIMER_SLACK + (flags & TIMER_ABSTIME ? clock_until(clock, time) : clock_span(time)));
    return 0;
}

static int fake_nanosleep(const struct timespec *time)
{
    int error = fake_clock_nanosleep(CLOCK_MONOTONIC, 0, time);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

static int fake_usleep(unsigned microseconds)
{
    sim_sleep(TIMER_SLACK + microseconds * SIM_US);
    return 0;
}

static unsigned fake_sleep(unsigned seconds)
{
    sim_sleep(TIMER_SLACK + seconds * SIM_SECOND);
    return 0;
}

const struct sim_symbol clock_symbols[] = {
    FAKE(clock_gettime),   FAKE(timespec_get), FAKE(gettimeofday), FAKE(time),  FAKE(clock),
    FAKE(clock_nanosleep), FAKE(nanosleep),    FAKE(usleep),       FAKE(sleep), {NULL, NULL},
};
