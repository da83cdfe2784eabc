#include "conformance/runner/tours.h"

#include "common/units.h"
#include "conformance/runner/lists.h"

#include <string.h>
#include <sys/param.h>

enum {
    MOST_MESSAGES = 3000,
    MACHINE_WORTH = 50,
    MOST_WORTH = 100,
    UNBINDING_DELAY = 3 /* of a case that can only give a note */
};

struct tour_stop {
    const struct case_run *job;
    uint64_t cpu_ns; /* of its last run that got anywhere */
    double delay;
};

struct tour {
    struct setup setup;
    uint64_t worth, spent_ns;
    bool *visited; /* by stop */
};

bool job_is_a_stop(const struct case_run *job)
{
    return job->newest && job->abi && !*setup_text(&job->setup).text &&
           case_can_be_varied(job->check) && !(job->check->flags & (CASE_LONG | CASE_SETTINGS));
}

/* A sweep of callers is hundreds of runs, and another may be dozens. */
static double delay_of(const struct check_plan *plan, const struct check_case *check)
{
    double runs = check->flags & CASE_CALLERS ? 100 : check->flags & CASE_SWEEP ? 3 : 1;
    return runs * (plan_binds(plan, rule_find(check->rule)) ? 1 : UNBINDING_DELAY);
}

static void list_stops(struct tours *tours, const struct check_plan *plan)
{
    for (const struct case_run *job = plan->fixed; job < plan->fixed + plan->fixed_count; job++)
        if (job_is_a_stop(job))
            *APPENDED(tours->stops, tours->stop_count) =
                (struct tour_stop){job, 20 * MILLISECOND, delay_of(plan, job->check)};
}

static struct tour *tour_under(const struct tours *tours, const struct setup *setup)
{
    for (struct tour *tour = tours->each; tour < tours->each + tours->count; tour++)
        if (memcmp(&tour->setup, setup, sizeof *setup) == 0)
            return tour;
    return NULL;
}

void tours_learn(struct tours *tours, const struct check_plan *plan, const struct attempt *attempt,
                 const struct case_finding *finding)
{
    const struct case_run *job = &attempt->job;
    if (!tours->stops)
        list_stops(tours, plan);
    for (struct tour_stop *stop = tours->stops; stop < tours->stops + tours->stop_count; stop++)
        if (stop->job->check == job->check && stop->job->transport == job->transport &&
            stop->job->abi == job->abi && job->origin <= RUN_TOURED && !finding->charged)
            stop->cpu_ns = finding->cpu_ns;
    struct tour *tour = tour_under(tours, &job->setup);
    if (tour && job->origin == RUN_TOURED) {
        tour->spent_ns += finding->cpu_ns;
        tour->worth += finding->novelties;
    }
    uint64_t worth = finding->novelties + (job->setup.each[1] ? 0 : MACHINE_WORTH);
    if (!tour && worth && job->check->flags & CASE_SETTINGS && !attempt->faults.count &&
        *setup_text(&job->setup).text && finding_shows_traffic(finding))
        *APPENDED(tours->each, tours->count) =
            (struct tour){job->setup, worth, 0, list_new(tours->stop_count, sizeof(bool))};
}

static double lead_of(const struct tour *tour)
{
    double worth = (double)MIN(tour->worth, MOST_WORTH);
    return (double)(tour->spent_ns + 10 * MILLISECOND) / worth / worth;
}

bool tours_next(struct tours *tours, const struct check_plan *plan, struct attempt *attempt)
{
    struct tour *tour = NULL;
    for (struct tour *each = tours->each; each < tours->each + tours->count; each++)
        if (memchr(each->visited, false, tours->stop_count) &&
            (!tour || lead_of(each) < lead_of(tour)))
            tour = each;
    size_t best = 0;
    double least = 0;
    for (size_t i = 0; tour && i < tours->stop_count; i++) {
        double cost =
            tour->visited[i] ? 0 : (double)(tours->stops[i].cpu_ns + 1) * tours->stops[i].delay;
        if (cost > 0 && (least == 0 || cost < least)) {
            least = cost;
            best = i;
        }
    }
    if (!tour)
        return false;
    tour->visited[best] = true;
    struct case_run job = *tours->stops[best].job;
    job.setup = tour->setup;
    /* Even in a brief check there must be enough for a small counter to wrap. */
    job.messages = MIN(plan->options.messages ? job.messages : job.check->messages, MOST_MESSAGES);
    attempt_prepare(plan, &job, attempt);
    return true;
}

void tours_release(struct tours *tours)
{
    for (size_t i = 0; i < tours->count; i++)
        free(tours->each[i].visited);
    free(tours->each);
    free(tours->stops);
}
