#include "conformance/runner/scorecard.h"

#include "conformance/runner/waivers.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        err(2, "no memory for the results");
    return memory;
}

struct scorecard *scorecard_new(const struct check_plan *plan)
{
    struct scorecard *scorecard = allocate(1, sizeof *scorecard);
    scorecard->plan = plan;
    scorecard->result_count = rule_count() * RESULTS_PER_RULE;
    scorecard->results = allocate(scorecard->result_count, sizeof *scorecard->results);
    for (size_t i = 0; i < scorecard->result_count; i++)
        scorecard->results[i] = (struct result){.rule = rule_at(i / RESULTS_PER_RULE),
                                                .abi = i % RESULTS_PER_RULE / MOST_TRANSPORTS,
                                                .transport = i % MOST_TRANSPORTS};
    return scorecard;
}

void scorecard_free(struct scorecard *scorecard)
{
    for (struct case_score *record = scorecard_next(scorecard, NULL), *next; record;
         record = next) {
        next = scorecard_next(scorecard, record);
        free(record->repeat);
        free(record->debug);
        free(record->replay);
        story_free(record->story);
        free(record);
    }
    free(scorecard->reach.lines);
    free(scorecard->defects);
    free(scorecard->results);
    free(scorecard);
}

struct result *scorecard_results(const struct scorecard *scorecard, const struct rule *rule)
{
    return &scorecard->results[rule_index(rule) * RESULTS_PER_RULE];
}

struct case_score *scorecard_next(const struct scorecard *scorecard, const struct case_score *after)
{
    if (after && after->next)
        return after->next;
    for (const struct result *result = after ? after->result + 1 : scorecard->results;
         result < scorecard->results + scorecard->result_count; result++)
        if (result->records)
            return result->records;
    return NULL;
}

static bool is_own(const struct case_score *record)
{
    return strcmp(record->attempt.job.check->rule, record->result->rule->id) == 0;
}

/* A rule's own case tells more than another that stumbled on it. */
static bool outweighs(const struct case_score *one, const struct case_score *other)
{
    if (!other || one->status != other->status)
        return !other || one->status > other->status;
    bool guessed = setup_is_guessed(&one->attempt.job.setup);
    if (guessed != setup_is_guessed(&other->attempt.job.setup))
        return !guessed;
    return is_own(one) != is_own(other) ? is_own(one) : one->order < other->order;
}

struct case_score *scorecard_next_alike(const struct scorecard *scorecard,
                                        const struct case_score *defect,
                                        const struct case_score *after)
{
    struct case_score *record = scorecard_next(scorecard, after);
    while (record && strcmp(record->finding.id.signature, defect->finding.id.signature) != 0)
        record = scorecard_next(scorecard, record);
    return record;
}

struct case_score *result_heaviest_of(const struct result *result, const struct check_case *check)
{
    struct case_score *heaviest = NULL;
    for (struct case_score *record = result->records; record; record = record->next)
        if ((!check || record->attempt.job.check == check) && outweighs(record, heaviest))
            heaviest = record;
    return heaviest;
}

struct case_score *result_heaviest(const struct result *result)
{
    return result_heaviest_of(result, NULL);
}

static int compare_keys(const struct case_score *record, const struct case_run *job,
                        const char *signature)
{
    return strcmp(record->attempt.job.check->name, job->check->name)
               ?: strcmp(record->finding.id.signature, signature);
}

static struct case_score *record_for(struct scorecard *scorecard, const struct case_run *job,
                                     const struct charge *charge)
{
    struct result *result =
        scorecard_results(scorecard, charge->rule) + job->abi * MOST_TRANSPORTS + job->transport;
    /* Sorted, so that a report does not depend on which run ended first. */
    struct case_score **place = &result->records;
    while (*place && compare_keys(*place, job, charge->finding.id.signature) < 0)
        place = &(*place)->next;
    if (!*place || compare_keys(*place, job, charge->finding.id.signature) != 0) {
        struct case_score *record = allocate(1, sizeof *record);
        record->result = result;
        record->next = *place;
        *place = record;
    }
    return *place;
}

bool scorecard_enter(struct scorecard *scorecard, uint64_t order, const struct attempt *attempt,
                     const struct charge *charge)
{
    enum status status = charge->status;
    struct case_score *record = record_for(scorecard, &attempt->job, charge);
    record->failures += status == STATUS_FAIL;
    if ((status == STATUS_FAIL || status == STATUS_NO_VERDICT) && scorecard->waivers &&
        (record->waiver = waivers_use(scorecard->waivers, &attempt->job, charge)))
        status = STATUS_WAIVED;
    if (!record->runs++ || status > record->status ||
        (status == record->status && order < record->order)) {
        record->status = status;
        record->order = order;
        record->attempt = *attempt;
        record->finding = charge->finding;
    }
    record->digest += charge->finding.digest;
    record->wall_ns += is_own(record) ? charge->finding.wall_ns : 0;
    return status == STATUS_FAIL;
}

bool scorecard_add(struct scorecard *scorecard, uint64_t order, const struct attempt *attempt,
                   const struct case_finding *finding)
{
    struct charge charges[MOST_CHARGES];
    bool failed = false;
    for (int i = verdict_charges(scorecard->plan, attempt, finding, charges); i-- > 0;)
        failed |= scorecard_enter(scorecard, order, attempt, &charges[i]);
    return failed;
}

static void skip_if_absent(struct scorecard *scorecard, const struct rule *rule)
{
    const struct check_plan *plan = scorecard->plan;
    struct result *results = scorecard_results(scorecard, rule);
    for (size_t i = 0; i < RESULTS_PER_RULE; i++)
        if (results[i].records)
            return;
    const struct topic *topic = rule_topic(rule);
    unsigned versions = plan->versions[topic->table];
    int newest = versions ? 31 - __builtin_clz(versions) : plugin_interfaces[topic->table].newest;
    struct attempt attempt = {.job.abi = topic->native ? 0 : newest};
    for (size_t i = 0; !attempt.job.check; i++)
        if (strcmp(case_at(i)->rule, rule->id) == 0)
            attempt.job.check = case_at(i);
    struct charge skip = {rule, STATUS_SKIP, {.verdict = WORLD_SKIPPED}};
    APPEND(skip.finding.observed, "%s",
           scorecard->stopped ? scorecard->stopped
           : topic->native || plugin_file_versions(&plan->file, topic->table)
               ? "it applies to none of the versions checked"
               : "the plugin exports no such table");
    for (; attempt.job.transport < plan->transport_count; attempt.job.transport++)
        scorecard_enter(scorecard, 0, &attempt, &skip);
}

static void list_defect(struct scorecard *scorecard, struct case_score *record)
{
    struct case_score **place = scorecard->defects, **end = place + scorecard->defect_count;
    while (place < end && strcmp((*place)->finding.id.signature, record->finding.id.signature) != 0)
        place++;
    scorecard->defect_count += place == end;
    if (outweighs(record, *place))
        *place = record;
}

static int gravity(const struct case_score *record)
{
    enum status status = record->status;
    int weight = status == STATUS_FAIL         ? STATUSES + 1
                 : status == STATUS_NO_VERDICT ? STATUSES
                                               : status;
    return 2 * weight + (record->finding.verdict == WORLD_CRASHED);
}

static int by_gravity(const void *left, const void *right)
{
    const struct case_score *one = *(struct case_score *const *)left,
                            *other = *(struct case_score *const *)right;
    return gravity(other) - gravity(one)
               ?: (int)rule_index(one->result->rule) - (int)rule_index(other->result->rule)
               ?: strcmp(one->finding.id.signature, other->finding.id.signature);
}

void scorecard_close(struct scorecard *scorecard)
{
    const struct rule *rule;
    for (size_t i = 0; (rule = rule_at(i)); i++)
        if (plan_covers(scorecard->plan, rule))
            skip_if_absent(scorecard, rule);
    size_t records = 1;
    for (struct case_score *record = NULL; (record = scorecard_next(scorecard, record));)
        records++;
    scorecard->defects = allocate(records, sizeof *scorecard->defects);
    for (struct case_score *record = NULL; (record = scorecard_next(scorecard, record));)
        if (*record->finding.id.signature)
            list_defect(scorecard, record);
    qsort(scorecard->defects, scorecard->defect_count, sizeof *scorecard->defects, by_gravity);
    for (size_t i = 0; i < scorecard->defect_count; i++)
        scorecard->defects[i]->shown = scorecard->defects[i]->status == STATUS_FAIL;
}

void scorecard_totals(const struct scorecard *scorecard, size_t totals[STATUSES])
{
    memset(totals, 0, STATUSES * sizeof *totals);
    for (size_t i = 0; i < scorecard->result_count; i++)
        if (scorecard->results[i].records)
            totals[result_heaviest(&scorecard->results[i])->status]++;
    totals[STATUS_SKIP] += totals[STATUS_UNJUDGED] + totals[STATUS_NO_VERDICT];
    totals[STATUS_NOTE] += totals[STATUS_MISSED];
}

enum check_verdict scorecard_verdict(const struct scorecard *scorecard)
{
    size_t counts[STATUSES] = {0};
    for (const struct case_score *record = NULL; (record = scorecard_next(scorecard, record));)
        counts[record->status] += record->runs;
    return verdict_on_check(counts, scorecard->stopped);
}

const char *scorecard_obstacle(const struct scorecard *scorecard)
{
    if (scorecard_verdict(scorecard) != CHECK_NO_VERDICT)
        return NULL;
    for (const struct case_score *record = NULL; (record = scorecard_next(scorecard, record));)
        if (record->status == STATUS_NO_VERDICT && !scorecard->stopped)
            return record->finding.observed;
    return scorecard->stopped;
}
