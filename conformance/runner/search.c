#include "conformance/runner/search.h"

#include "conformance/runner/verdict.h"

void search_learn(struct search *search, const struct attempt *attempt,
                  const struct case_finding *finding, const struct sim_sites *sites)
{
    const struct case_run *job = &attempt->job;
    search->spent_ns[job->origin] += finding->cpu_ns;
    if (attempt_is_garbled(attempt))
        return;
    tours_learn(&search->tours, search->plan, attempt, finding, sites);
    /* Under a setup in which nothing works, every run would fail alike. */
    bool is_broken = job->check->flags & CASE_SETTINGS && !attempt->faults.count &&
                     !finding_shows_traffic(finding);
    bool takes_faults =
        case_can_be_varied(job->check) && !(job->check->flags & (CASE_NO_FAULTS | CASE_LONG));
    bool has_room = takes_faults && !is_broken && attempt->faults.count < MOST_BRED_FAULTS;
    aims_learn(&search->aims, search->plan, has_room ? attempt : NULL, finding->cpu_ns, sites);
    if (takes_faults && !is_broken && finding->novelties)
        corpus_add(&search->corpus, attempt, finding->cpu_ns, sites);
}

/* What --seeds would run, far from the seeds that a gate is likely to use. */
static bool draw_seed(struct search *search, struct attempt *attempt)
{
    const struct check_plan *plan = search->plan;
    if (!plan->seeded_count)
        return false;
    uint64_t first = plan->fixed_count + plan->seeded_count * UINT32_MAX;
    struct case_run job = plan_job(plan, first + search->seeds_drawn++);
    attempt_prepare(plan, &job, attempt);
    return true;
}

static bool take_turn(struct search *search, enum run_origin origin, struct attempt *attempt)
{
    switch (origin) {
    case RUN_TOURED:
        return tours_next(&search->tours, search->plan, attempt);
    case RUN_AIMED:
    case RUN_GARBLED:
        return aims_next(&search->aims, origin == RUN_GARBLED, attempt);
    case RUN_SEEDED:
        return draw_seed(search, attempt);
    default:
        return corpus_breed(&search->corpus, search->plan, attempt);
    }
}

bool search_next(struct search *search, struct attempt *attempt)
{
    static const uint64_t shares[RUN_ORIGINS] = {
        [RUN_TOURED] = 8, [RUN_AIMED] = 3, [RUN_SEEDED] = 3, [RUN_BRED] = 2, [RUN_GARBLED] = 1};
    const uint64_t *spent = search->spent_ns;
    for (unsigned tried = 1 << RUN_PLANNED; tried + 1 < 1 << RUN_ORIGINS;) {
        enum run_origin next = RUN_PLANNED;
        for (enum run_origin origin = 0; origin < RUN_ORIGINS; origin++)
            if (!(tried >> origin & 1) &&
                (!next || spent[origin] / shares[origin] < spent[next] / shares[next]))
                next = origin;
        if (take_turn(search, next, attempt)) {
            attempt->job.origin = next;
            return true;
        }
        tried |= 1 << next;
    }
    return false;
}

void search_release(struct search *search)
{
    corpus_release(&search->corpus);
    tours_release(&search->tours);
    aims_release(&search->aims);
}
