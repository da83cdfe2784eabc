#include "conformance/runner/ledger.h"

#include "conformance/runner/waivers.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHOWN_PER_RULE = 3
};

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

struct record *result_heaviest(const struct result *result)
{
    struct record *heaviest = NULL;
    for (struct record *record = result->records; record; record = record->next)
        if (outweighs(record, heaviest))
            heaviest = record;
    return heaviest;
}

enum status finding_status(const struct plan *plan, const struct attempt *attempt,
                           const struct finding *finding, const struct rule *rule)
{
    const struct check_case *check = attempt->job.check;
    const struct rule *own = rule_find(check->rule);
    if (rule == finding->charged || (*finding->misuse && strcmp(rule->id, MISUSE_RULE) == 0 &&
                                     plan_binds(plan, own) && !(check->flags & CASE_MISUSES)))
        return STATUS_FAIL;
    return rule == own ? finding->status : STATUS_SKIP;
}

void record_set(struct record *record, const struct attempt *attempt, const struct finding *finding)
{
    record->attempt = *attempt;
    record->finding = *finding;
    struct finding *kept = &record->finding;
    if (*finding->misuse && strcmp(record->result->rule->id, MISUSE_RULE) == 0) {
        snprintf(kept->expected, sizeof kept->expected, "no misuse of libfabric or CUDA");
        snprintf(kept->observed, sizeof kept->observed, "%s", finding->misuse);
        *kept->detail = '\0';
    } else if (record->status == STATUS_UNJUDGED && *finding->expected) {
        snprintf(kept->observed, sizeof kept->observed, "no verdict: %s failed first",
                 finding->charged ? finding->charged->id : "another rule");
    }
}

static struct record *record_for(struct ledger *ledger, const struct rule *rule,
                                 const struct job *job)
{
    struct result *result =
        ledger_results(ledger, rule) + job->abi * MOST_TRANSPORTS + job->transport;
    /* By name, so that a report does not depend on which run ended first. */
    struct record **place = &result->records;
    while (*place && strcmp((*place)->attempt.job.check->name, job->check->name) < 0)
        place = &(*place)->next;
    if (!*place || (*place)->attempt.job.check != job->check) {
        struct record *record = allocate(1, sizeof *record);
        record->result = result;
        record->next = *place;
        *place = record;
    }
    return *place;
}

static bool enter(struct ledger *ledger, const struct rule *rule, uint64_t order,
                  const struct attempt *attempt, const struct finding *finding)
{
    enum status status = finding_status(ledger->plan, attempt, finding, rule);
    bool own = strcmp(rule->id, attempt->job.check->rule) == 0;
    if (!own && status != STATUS_FAIL)
        return false;
    struct record *record = record_for(ledger, rule, &attempt->job);
    record->failures += status == STATUS_FAIL;
    record->wall_ns += own ? finding->wall_ns : 0;
    if (status == STATUS_FAIL && ledger->waivers &&
        (record->waiver = waivers_use(ledger->waivers, rule, &attempt->job)))
        status = STATUS_WAIVED;
    if (!record->runs++ || status > record->status ||
        (status == record->status && order < record->order)) {
        record->status = status;
        record->order = order;
        record_set(record, attempt, finding);
    }
    return status == STATUS_FAIL;
}

bool ledger_add(struct ledger *ledger, uint64_t order, const struct attempt *attempt,
                const struct finding *finding)
{
    const struct rule *own = rule_find(attempt->job.check->rule), *misuse = rule_find(MISUSE_RULE);
    bool failed = enter(ledger, own, order, attempt, finding);
    if (finding->charged)
        failed |= enter(ledger, finding->charged, order, attempt, finding);
    /* --case is how such a failure is repeated, so it brings the rule in too. */
    if (*finding->misuse && misuse != own && attempt->job.abi &&
        (*ledger->plan->options.cases || plan_covers(ledger->plan, misuse)))
        failed |= enter(ledger, misuse, order, attempt, finding);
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
    struct finding finding = {.verdict = WORLD_SKIPPED};
    snprintf(finding.observed, sizeof finding.observed, "%s",
             ledger->stopped ? ledger->stopped : "it applies to none of the versions checked");
    for (; attempt.job.transport < plan->transport_count; attempt.job.transport++)
        enter(ledger, rule, 0, &attempt, &finding);
}

static bool case_is_shown(const struct result *results, const struct check_case *check)
{
    for (size_t i = 0; i < RESULTS_PER_RULE; i++)
        for (const struct record *record = results[i].records; record; record = record->next)
            if (record->shown && record->attempt.job.check == check)
                return true;
    return false;
}

static void pick_failures(struct result *results)
{
    for (int shown = 0; shown < SHOWN_PER_RULE; shown++) {
        struct record *best = NULL;
        for (size_t i = 0; i < RESULTS_PER_RULE; i++)
            for (struct record *record = results[i].records; record; record = record->next)
                if (record->status == STATUS_FAIL && (is_own(record) || !shown) &&
                    outweighs(record, best) && !case_is_shown(results, record->attempt.job.check))
                    best = record;
        if (best)
            best->shown = true;
    }
}

void ledger_close(struct ledger *ledger)
{
    const struct rule *rule;
    for (size_t i = 0; (rule = rule_at(i)); i++) {
        if (plan_covers(ledger->plan, rule))
            skip_if_absent(ledger, rule);
        pick_failures(ledger_results(ledger, rule));
    }
}

void ledger_totals(const struct ledger *ledger, size_t totals[STATUSES])
{
    memset(totals, 0, STATUSES * sizeof *totals);
    for (size_t i = 0; i < ledger->result_count; i++)
        if (ledger->results[i].records)
            totals[result_heaviest(&ledger->results[i])->status]++;
    totals[STATUS_SKIP] += totals[STATUS_UNJUDGED];
    totals[STATUS_NOTE] += totals[STATUS_MISSED];
}
