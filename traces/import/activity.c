/* A profile's steps, and its thousands of other kernels as a few stretches of computation. */
#include "traces/import/sighting.h"

#include <stdlib.h>
#include <sys/param.h>

/* Kernels that follow one another so closely are one stretch. */
#define SHORT_GAP_NS 10000

static int by_start(const void *left, const void *right)
{
    const struct activity *a = left, *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

/* Correlations rise with time, so a copy, whose call is not kept, counts as the launch before it.
 */
static int64_t launch_time(const struct profile *profile, const struct activity *kernel)
{
    const struct kernel_launch *launch = profile_launch_up_to(profile, kernel->correlation);
    return launch ? MIN(launch->time_ns + 1, kernel->start_ns) : kernel->start_ns;
}

static bool is_a_call_between(const struct profile *profile, size_t *next, int64_t from_ns,
                              int64_t to_ns)
{
    while (*next < profile->calls.count && profile->calls.items[*next].time_ns < from_ns)
        ++*next;
    return *next < profile->calls.count && profile->calls.items[*next].time_ns < to_ns;
}

static bool is_sound(const struct activity *activity)
{
    return activity->start_ns >= 0 && activity->duration_ns >= 0 &&
           activity->start_ns < TRACE_MAX_TIME / 4 * 3 &&
           activity->duration_ns < TRACE_MAX_TIME / 4;
}

void profile_add_activity(struct profile *profile, struct actor *actor, int64_t origin_ns)
{
    struct activity *all = profile->activity.items, *stretch = NULL;
    size_t count = profile->activity.count, kept = 0, next_call = 0;
    if (!count)
        return;
    qsort(all, count, sizeof *all, by_start);
    for (size_t i = 0; i < count; i++) {
        struct activity own = all[i];
        if (!is_sound(&own) || own.start_ns + own.duration_ns > TRACE_MAX_TIME - origin_ns)
            continue;
        own.time_ns = own.is_step ? own.start_ns : MAX(launch_time(profile, &own), 0);
        int64_t gap_ns = stretch ? own.start_ns - stretch->start_ns - stretch->duration_ns : 0;
        if (stretch && !own.is_step && gap_ns < SHORT_GAP_NS &&
            (gap_ns < -own.duration_ns ||
             !is_a_call_between(profile, &next_call, stretch->time_ns, own.time_ns))) {
            stretch->duration_ns += MAX(gap_ns + own.duration_ns, 0);
            continue;
        }
        all[kept++] = own;
        stretch = own.is_step ? stretch : &all[kept - 1];
    }
    for (size_t i = 0; i < kept; i++) {
        all[i].time_ns += origin_ns;
        all[i].start_ns += origin_ns;
        *vector_push(&actor->activity) = all[i];
    }
}
