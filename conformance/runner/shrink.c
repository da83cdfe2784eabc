#include "conformance/runner/shrink.h"

#include "common/terminal.h"
#include "common/units.h"

#include <string.h>
#include <sys/param.h>

/* Of effort, for all failures together. */
#define SHRINK_BUDGET (20 * SECOND)
#define NARRATION_BUDGET (15 * SECOND)

struct shrinker {
    const struct check_plan *plan;
    struct case_score *record;
    uint64_t deadline;
    bool ran_out;
};

/* Rewords the finding for the record's rule, if it shows the record's defect. */
static bool fails_alike(const struct check_plan *plan, const struct case_score *record,
                        const struct attempt *attempt, struct case_finding *finding)
{
    struct charge charges[MOST_CHARGES];
    for (int i = verdict_charges(plan, attempt, finding, charges); i-- > 0;)
        if (charges[i].status == STATUS_FAIL &&
            (charges[i].rule == record->result->rule ||
             setup_is_guessed(&record->attempt.job.setup)) &&
            strcmp(charges[i].finding.id.signature, record->finding.id.signature) == 0) {
            *finding = charges[i].finding;
            return true;
        }
    return false;
}

/* Keeps the candidate if it fails as the original did. */
static bool adopt(struct shrinker *shrinker, const struct attempt *candidate)
{
    shrinker->ran_out |= world_effort_ns() > shrinker->deadline;
    if (shrinker->ran_out)
        return false;
    struct case_finding finding;
    progress_show(0, 0, "shrinking %s", candidate->job.check->name);
    struct attempt hurried = *candidate;
    hurried.impatient = true;
    attempt_run(shrinker->plan, &hurried, &finding, NULL);
    if (!fails_alike(shrinker->plan, shrinker->record, candidate, &finding))
        return false;
    shrinker->record->attempt = *candidate;
    shrinker->record->finding = finding;
    return true;
}

static bool drop_faults(struct shrinker *shrinker)
{
    const struct attempt *best = &shrinker->record->attempt;
    struct attempt candidate = *best;
    candidate.faults.count = 0;
    if (best->faults.count > 1 && adopt(shrinker, &candidate))
        return true;
    bool dropped = false;
    for (size_t i = best->faults.count; i-- > 0;) {
        candidate = *best;
        fault_list_remove(&candidate.faults, i);
        dropped |= adopt(shrinker, &candidate);
    }
    return dropped;
}

static bool drop_variations(struct shrinker *shrinker)
{
    bool dropped = false;
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        struct attempt candidate = shrinker->record->attempt;
        if (!candidate.job.setup.each[i])
            continue;
        candidate.job.setup.each[i] = NULL;
        dropped |= adopt(shrinker, &candidate);
    }
    return dropped;
}

static bool drop_ranks(struct shrinker *shrinker)
{
    struct attempt candidate = shrinker->record->attempt;
    int most = candidate.job.check->flags & CASE_ANY_RANKS ? candidate.job.ranks : 0;
    for (candidate.job.ranks = 2; candidate.job.ranks < most; candidate.job.ranks++)
        if (adopt(shrinker, &candidate))
            return true;
    return false;
}

/* Doubles up to the first count that fails, since short runs are cheap, and then bisects. */
static bool drop_messages(struct shrinker *shrinker)
{
    const struct case_run *best = &shrinker->record->attempt.job;
    uint64_t before = best->messages, passing = 0;
    while (passing + 1 < best->messages && !shrinker->ran_out) {
        struct attempt candidate = shrinker->record->attempt;
        candidate.job.messages = MIN(2 * passing + 1, (passing + best->messages) / 2);
        if (!adopt(shrinker, &candidate))
            passing = candidate.job.messages;
    }
    return best->messages < before;
}

static void shrink(struct shrinker *shrinker)
{
    /* Each kind of cut can open the way for another. */
    for (bool smaller = true; smaller;) {
        smaller = drop_messages(shrinker);
        bool others = drop_ranks(shrinker);
        others |= drop_faults(shrinker);
        others |= drop_variations(shrinker);
        smaller = others || (smaller && shrinker->record->attempt.faults.count > 0);
    }
    shrinker->record->shrunk = !shrinker->ran_out;
}

static bool can_shrink(const struct check_plan *plan, const struct case_score *record)
{
    return record->shown && record->finding.verdict != WORLD_SKIPPED &&
           attempt_is_simulated(plan, &record->attempt);
}

void shrink_failures(struct scorecard *scorecard)
{
    const struct check_plan *plan = scorecard->plan;
    size_t left = 0;
    for (struct case_score *record = NULL; (record = scorecard_next(scorecard, record));)
        left += can_shrink(plan, record);
    uint64_t end = world_effort_ns() + SHRINK_BUDGET * (plan->options.long_run ? 30 : 1);
    for (struct case_score *record = NULL; left && (record = scorecard_next(scorecard, record));) {
        uint64_t now = world_effort_ns();
        if (!can_shrink(plan, record) || now >= end)
            continue;
        /* Most finish early, so each may take a few shares of what is left. */
        uint64_t allowed = (end - now) / MAX(left / 4, 1);
        shrink(&(struct shrinker){plan, record, now + allowed, false});
        left--;
    }
    progress_clear();
}

void narrate_failures(struct scorecard *scorecard)
{
    uint64_t end = world_effort_ns() + NARRATION_BUDGET;
    for (struct case_score *record = NULL; (record = scorecard_next(scorecard, record));) {
        if (!record->shown || record->finding.verdict == WORLD_SKIPPED || world_effort_ns() > end ||
            !(record->story = story_begin()))
            continue;
        struct case_finding finding;
        progress_show(0, 0, "drawing %s", record->attempt.job.check->name);
        record->attempt.impatient = true;
        attempt_run(scorecard->plan, &record->attempt, &finding, record->story);
        if (!fails_alike(scorecard->plan, record, &record->attempt, &finding)) {
            story_free(record->story);
            record->story = NULL;
        }
    }
    progress_clear();
}
