#include "traces/predict/waits.h"

#include <stdlib.h>
#include <sys/param.h>

/* A kernel that starts so soon after a collective has ended was waiting for it. */
#define PROMPT_NS 30000

struct recorded {
    int64_t ready_ns, end_ns;
    int64_t idle_ns; /* since then the rank did nothing but wait for it; end_ns if it did not */
    bool waited;
};

/* A collective is ready once it has been issued and what was launched before it has run. */
static void find_ready_times(const struct job_rank *rank, struct recorded *all)
{
    int64_t ready_ns = 0;
    for (size_t i = 0, next = 0; i < rank->entry_count; i++) {
        const struct entry *entry = &rank->entries[i];
        int64_t computed_ns = entry->issue_ns;
        for (; next < rank->computation_count && rank->computation[next].issue_ns < entry->issue_ns;
             next++)
            computed_ns = MAX(computed_ns, rank->computation[next].end_ns);
        ready_ns = MAX(ready_ns, MIN(computed_ns, entry->start_ns));
        all[i].ready_ns = ready_ns;
        all[i].end_ns = MAX(entry->start_ns + MAX(entry->duration_ns, 0), ready_ns);
    }
}

/* The number of stretches of computation that began before that time. */
static size_t begun_by(const struct job_rank *rank, int64_t time_ns)
{
    size_t low = 0, high = rank->computation_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (rank->computation[middle].start_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void find_wait(const struct job_rank *rank, struct recorded *all, size_t i)
{
    struct recorded *own = &all[i];
    const struct entry *entry = &rank->entries[i];
    bool last = i + 1 == rank->entry_count, joined = !last && entry[1].joins;
    size_t begun = begun_by(rank, own->end_ns);
    int64_t busy_ns = begun ? rank->computation[begun - 1].end_ns : INT64_MIN;
    bool overtaken = busy_ns > own->ready_ns || (!last && all[i + 1].ready_ns < own->end_ns);
    bool resumed = busy_ns < own->end_ns && begun < rank->computation_count &&
                   rank->computation[begun].start_ns - own->end_ns < PROMPT_NS;
    /* Times of issue alone say when it could start, and not whether anybody waited. */
    bool told = entry->duration_ns != TRACE_NONE || entry->issue_ns == TRACE_NONE;
    own->waited = told && !joined && (!overtaken || resumed);
    own->idle_ns = own->waited ? MIN(MAX(busy_ns, own->ready_ns), own->end_ns) : own->end_ns;
    for (size_t later = i + 1; later < rank->entry_count && all[later].ready_ns < own->end_ns;
         later++)
        own->idle_ns = MAX(own->idle_ns, all[later].ready_ns);
}

/* Turns recorded times, which must not fall, into the work's. */
struct work_clock {
    const struct recorded *next, *end;
    int64_t lost_ns, resumed_ns;
};

static int64_t work_time(struct work_clock *clock, int64_t time_ns)
{
    for (; clock->next < clock->end; clock->next++) {
        const struct recorded *wait = clock->next;
        if (!wait->waited || wait->end_ns <= clock->resumed_ns)
            continue;
        int64_t idle_ns = MAX(wait->idle_ns, clock->resumed_ns);
        if (time_ns < wait->end_ns)
            return MIN(time_ns, idle_ns) - clock->lost_ns;
        clock->lost_ns += wait->end_ns - idle_ns;
        clock->resumed_ns = wait->end_ns;
    }
    return time_ns - clock->lost_ns;
}

static struct job_span extent_of(const struct job_rank *rank, const struct recorded *all)
{
    struct job_span extent = {all[0].ready_ns, all[0].end_ns};
    for (size_t i = 0; i < rank->entry_count; i++)
        extent.end_ns = MAX(extent.end_ns, all[i].end_ns);
    for (size_t i = 0; i < rank->step_count + rank->computation_count; i++) {
        const struct job_span *span =
            i < rank->step_count ? &rank->steps[i] : &rank->computation[i - rank->step_count];
        extent.start_ns = MIN(extent.start_ns, span->start_ns);
        extent.end_ns = MAX(extent.end_ns, span->end_ns);
    }
    return extent;
}

/* A result that came in good time is taken to be needed at the next wait, or as its step ends. */
static void find_needs(const struct job_rank *rank, const struct recorded *all,
                       struct work_clock clock, struct waits *waits)
{
    int64_t time_ns = INT64_MIN, needed_ns = waits->work_ns;
    size_t step = 0;
    for (size_t i = 0; i < rank->entry_count; i++) {
        while (step < rank->step_count && rank->steps[step].end_ns < rank->entries[i].issue_ns)
            step++;
        bool ends_step =
            step < rank->step_count && (i + 1 == rank->entry_count ||
                                        rank->entries[i + 1].issue_ns > rank->steps[step].end_ns);
        waits->of[i].needed_ns = INT64_MAX;
        if (!all[i].waited && !ends_step)
            continue;
        time_ns = MAX(time_ns, all[i].end_ns);
        time_ns = all[i].waited ? time_ns : MAX(time_ns, rank->steps[step].end_ns);
        waits->of[i].needed_ns = work_time(&clock, time_ns);
    }
    for (size_t i = rank->entry_count; i-- > 0;)
        needed_ns = waits->of[i].needed_ns = MIN(waits->of[i].needed_ns, needed_ns);
}

struct waits waits_of(const struct job_rank *rank)
{
    struct waits waits = {0};
    struct recorded *all = store_zeroed(rank->entry_count + 1, sizeof *all);
    NEW_ARRAY(waits.of, rank->entry_count);
    find_ready_times(rank, all);
    bool measured = false;
    for (size_t i = 0; i < rank->entry_count; i++) {
        find_wait(rank, all, i);
        measured |=
            rank->entries[i].duration_ns != TRACE_NONE && rank->entries[i].issue_ns != TRACE_NONE;
    }
    struct job_span extent = extent_of(rank, all);
    struct work_clock start = {all, all + rank->entry_count, extent.start_ns, extent.start_ns};
    struct work_clock clock = start;
    for (size_t i = 0; i < rank->entry_count; i++)
        waits.of[i].ready_ns = work_time(&clock, all[i].ready_ns);
    waits.work_ns = work_time(&clock, extent.end_ns);
    waits.recorded_ns = measured ? extent.end_ns - extent.start_ns : 0;
    find_needs(rank, all, start, &waits);
    free(all);
    return waits;
}
