#include "conformance/runner/ledger.h"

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

struct ledger *ledger_new(const struct plan *plan)
{
    struct ledger *ledger = allocate(1, sizeof *ledger);
    ledger->plan = plan;
    ledger->result_count = rule_count() * RESULTS_PER_RULE;
    ledger->results = allocate(ledger->result_count, sizeof *ledger->results);
    for (size_t i = 0; i < ledger->result_count; i++)
        ledger->results[i] = (struct result){.rule = rule_at(i / RESULTS_PER_RULE),
                                             .abi = i % RESULTS_PER_RULE / MOST_TRANSPORTS,
                                             .transport = i % MOST_TRANSPORTS};
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    for (struct record *record = ledger_next(ledger, NULL), *next; record; record = next) {
        next = ledger_next(ledger, record);
        free(record->repeat);
        free(record->debug);
        story_free(record->story);
        free(record);
    }
    free(ledger->defects);
    free(ledger->results);
    free(ledger);
}

struct result *ledger_results(const struct ledger *ledger, const struct rule *rule)
{
    return &ledger->results[rule_index(rule) * RESULTS_PER_RULE];
}

struct record *ledger_next(const struct ledger *ledger, const struct record *after)
{
    if (after && after->next)
        return after->next;
    for (const struct result *result = after ? after->result + 1 : ledger->results;
         result < ledger->results + ledger->result_count; result++)
        if (result->records)
            return result->records;
    return NULL;
}

static bool is_own(const struct record *record)
{
    return strcmp(record->attempt.job.check->rule, record->result->rule->id) == 0;
}

/* A rule's own case tells more than another that stumbled on it. */
static bool outweighs(const struct record *one, const struct record *other)
{
    if (!other || one->status != other->status)
        return !other || one->status > other->status;
    return is_own(one) != is_own(other) ? is_own(one) : one->order < other->order;
}

struct record *ledger_next_alike(const struct ledger *ledger, const struct record *defect,
                                 const struct record *after)
{
    struct record *record = ledger_next(ledger, after);
    while (record && strcmp(record->finding.id.signature, defect->finding.id.signature) != 0)
        record = ledger_next(ledger, record);
    return record;
}

struct record *result_heaviest_of(const struct result *result, const struct check_case *check)
{
    struct record *heaviest = NULL;
    for (struct record *record = result->records; record; record = record->next)
        if ((!check || record->attempt.job.check == check) && outweighs(record, heaviest))
            heaviest = record;
    return heaviest;
}

struct record *result_heaviest(const struct result *result)
{
    return result_heaviest_of(result, NULL);
}

static int compare_keys(const struct record *record, const struct job *job, const char *signature)
{
    return strcmp(record->attempt.job.check->name, job->check->name)
               ?: strcmp(record->finding.id.signature, signature);
}

static struct record *record_for(struct ledger *ledger, const struct job *job,
                                 const struct charge *charge)
{
    struct result *result =
        ledger_results(ledger, charge->rule) + job->abi * MOST_TRANSPORTS + job->transport;
    /* Sorted, so that a report does not depend on which run ended first. */
    struct record **place = &result->records;
    while (*place && compare_keys(*place, job, charge->finding.id.signature) < 0)
        place = &(*place)->next;
    if (!*place || compare_keys(*place, job, charge->finding.id.signature) != 0) {
        struct record *record = allocate(1, sizeof *record);
        record->result = result;
        record->next = *place;
        *place = record;
    }
    return *place;
}

bool ledger_enter(struct ledger *ledger, uint64_t order, const struct attempt *attempt,
                  const struct charge *charge)
{
    enum status status = charge->status;
    struct record *record = record_for(ledger, &attempt->job, charge);
    record->failures += status == STATUS_FAIL;
    if ((status == STATUS_FAIL || status == STATUS_NO_VERDICT) && ledger->waivers &&
        (record->waiver = waivers_use(ledger->waivers, &attempt->job, charge)))
        status = STATUS_WAIVED;
    if (!record->runs++ || status > record->status ||
        (status == record->status && order < record->order)) {
        record->status = status;
        record->order = order;
        record->attempt = *attempt;
        record->finding = charge->finding;
    }
    record->wall_ns += is_own(record) ? charge->finding.wall_ns : 0;
    return status == STATUS_FAIL;
}

bool ledger_add(struct ledger *ledger, uint64_t order, const struct attempt *attempt,
                const struct finding *finding)
{
    struct charge charges[MOST_CHARGES];
    bool failed = false;
    for (int i = verdict_charges(ledger->plan, attempt, finding, charges); i-- > 0;)
        failed |= ledger_enter(ledger, order, attempt, &charges[i]);
    return failed;
}

static void skip_if_absent(struct ledger *ledger, const struct rule *rule)
{
    const struct plan *plan = ledger->plan;
    struct result *results = ledger_results(ledger, rule);
    for (size_t i = 0; i < RESULTS_PER_RULE; i++)
        if (results[i].records)
            return;
    struct attempt attempt = {.job.abi = rule_topic(rule)->native ? 0 : plan->abis[0]};
    for (size_t i = 0; !attempt.job.check; i++)
        if (strcmp(case_at(i)->rule, rule->id) == 0)
            attempt.job.check = case_at(i);
    struct charge skip = {rule, STATUS_SKIP, {.verdict = WORLD_SKIPPED}};
    APPEND(skip.finding.observed, "%s",
           ledger->stopped ? ledger->stopped : "it applies to none of the versions checked");
    for (; attempt.job.transport < plan->transport_count; attempt.job.transport++)
        ledger_enter(ledger, 0, &attempt, &skip);
}

static void list_defect(struct ledger *ledger, struct record *record)
{
    struct record **place = ledger->defects, **end = place + ledger->defect_count;
    while (place < end && strcmp((*place)->finding.id.signature, record->finding.id.signature) != 0)
        place++;
    ledger->defect_count += place == end;
    if (outweighs(record, *place))
        *place = record;
}

static int gravity(const struct record *record)
{
    enum status status = record->status;
    int weight = status == STATUS_FAIL         ? STATUSES + 1
                 : status == STATUS_NO_VERDICT ? STATUSES
                                               : status;
    return 2 * weight + (record->finding.verdict == WORLD_CRASHED);
}

static int by_gravity(const void *left, const void *right)
{
    const struct record *one = *(struct record *const *)left,
                        *other = *(struct record *const *)right;
    return gravity(other) - gravity(one)
               ?: (int)rule_index(one->result->rule) - (int)rule_index(other->result->rule)
               ?: strcmp(one->finding.id.signature, other->finding.id.signature);
}

void ledger_close(struct ledger *ledger)
{
    const struct rule *rule;
    for (size_t i = 0; (rule = rule_at(i)); i++)
        if (plan_covers(ledger->plan, rule))
            skip_if_absent(ledger, rule);
    size_t records = 1;
    for (struct record *record = NULL; (record = ledger_next(ledger, record));)
        records++;
    ledger->defects = allocate(records, sizeof *ledger->defects);
    for (struct record *record = NULL; (record = ledger_next(ledger, record));)
        if (*record->finding.id.signature)
            list_defect(ledger, record);
    qsort(ledger->defects, ledger->defect_count, sizeof *ledger->defects, by_gravity);
    for (size_t i = 0; i < ledger->defect_count; i++)
        ledger->defects[i]->shown = ledger->defects[i]->status == STATUS_FAIL;
}

void ledger_totals(const struct ledger *ledger, size_t totals[STATUSES])
{
    memset(totals, 0, STATUSES * sizeof *totals);
    for (size_t i = 0; i < ledger->result_count; i++)
        if (ledger->results[i].records)
            totals[result_heaviest(&ledger->results[i])->status]++;
    totals[STATUS_SKIP] += totals[STATUS_UNJUDGED] + totals[STATUS_NO_VERDICT];
    totals[STATUS_NOTE] += totals[STATUS_MISSED];
}

enum check_verdict ledger_verdict(const struct ledger *ledger)
{
    size_t counts[STATUSES] = {0};
    for (const struct record *record = NULL; (record = ledger_next(ledger, record));)
        counts[record->status] += record->runs;
    return verdict_on_check(counts, ledger->stopped);
}

const char *ledger_obstacle(const struct ledger *ledger)
{
    if (ledger_verdict(ledger) != CHECK_NO_VERDICT)
        return NULL;
    for (const struct record *record = NULL; (record = ledger_next(ledger, record));)
        if (record->status == STATUS_NO_VERDICT && !ledger->stopped)
            return record->finding.observed;
    return ledger->stopped;
}
