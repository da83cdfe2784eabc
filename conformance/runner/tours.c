#include "conformance/runner/tours.h"

#include "common/units.h"
#include "conformance/runner/lists.h"

#include <string.h>
#include <sys/param.h>

enum {
    MOST_MESSAGES = 3000,
    MACHINE_WORTH = 40,
    MANNER_WORTH = 60,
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
    uint64_t manner, worth, spent_ns;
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

/* What the plugin offered, and the ways in which it moved data. */
static uint64_t manner_of(const struct case_finding *finding, const struct sim_sites *sites)
{
    uint64_t manner = finding->offer;
    for (const struct sim_site *site = sites->each; site < sites->each + sites->count; site++)
        manner += site->call & FAULT_CALL_TRANSFER ? site->key : 0;
    return manner;
}

/* New lines may be only those that parse a value, so a new manner counts for more. */
static void offer_tour(struct tours *tours, const struct case_run *job, uint64_t manner,
                       uint64_t novelties)
{
    if (!*setup_text(&job->setup).text) {
        tours->plain_manner = manner;
        return;
    }
    bool is_new = manner != tours->plain_manner;
    for (size_t i = 0; i < tours->count; i++)
        is_new &=
            manner != tours->each[i].manner || tours->each[i].setup.each[0] != job->setup.each[0];
    uint64_t worth =
        howmany(MIN(novelties, MACHINE_WORTH), 4) + (job->setup.each[1] ? 0 : MACHINE_WORTH);
    worth += is_new ? MANNER_WORTH : 0;
    if (worth)
        *APPENDED(tours->each, tours->count) =
            (struct tour){job->setup, manner, worth, 0, list_new(tours->stop_count, sizeof(bool))};
}

void tours_learn(struct tours *tours, const struct check_plan *plan, const struct attempt *attempt,
                 const struct case_finding *finding, const struct sim_sites *sites)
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
        tour->worth += finding->novelties > 0;
    }
    if (!tour && job->check->flags & CASE_SETTINGS && !attempt->faults.count &&
        job->abi == plan->abis[0] && finding_shows_traffic(finding))
        offer_tour(tours, job, manner_of(finding, sites), finding->novelties);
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
