#include "common/terminal.h"
#include "common/units.h"
#include "conformance/report/report.h"
#include "conformance/report/words.h"
#include "conformance/runner/waivers.h"

#include <string.h>

enum {
    HEADING_WIDTH = 58
};

void report_heading(FILE *out, const struct check_plan *plan)
{
    fprintf(out, "Checking %s at %s", plan->file.path, words_tables(plan).text);
    for (int i = 0; i < plan->transport_count && plan->transports[i]; i++)
        fprintf(out, "%s%s", i ? " and " : " with ", plan->transports[i]);
    fprintf(out, ": %s\n%s", words_world(plan).text, plan->remarks);
    fflush(out);
}

static void print_heading(FILE *out, enum status status, const struct rule *rule, const char *where)
{
    enum colour tint = status == STATUS_FAIL     ? COLOUR_RED
                       : status == STATUS_PASS   ? COLOUR_GREEN
                       : status >= STATUS_MISSED ? COLOUR_YELLOW
                                                 : COLOUR_DIM;
    const char *word = status == STATUS_FAIL ? "FAIL" : status_name(status);
    fprintf(out, "%s%s%s %-*s  %s\n", colour(out, tint), word, colour(out, COLOUR_OFF),
            HEADING_WIDTH - (int)strlen(word), phrase("%s %s", rule->id, rule->title).text, where);
}

static bool same_remark(const struct case_score *one, const struct case_score *other)
{
    if (one->status == STATUS_FAIL || one->status == STATUS_WAIVED)
        return one->status == other->status && one->waiver == other->waiver &&
               (one->waiver || strcmp(one->finding.id.signature, other->finding.id.signature) == 0);
    return one->status == other->status && one->attempt.job.check == other->attempt.job.check &&
           (one->status == STATUS_MISSED ||
            strcmp(one->finding.observed, other->finding.observed) == 0);
}

/* "v2-v12", or "v2-v12 with rdma" if the transports differ. */
static struct phrase places(const struct check_plan *plan, const unsigned versions[MOST_TRANSPORTS])
{
    if (plan->transport_count == 1 || versions[0] == versions[1])
        return words_versions(versions[0]);
    struct phrase text = {""};
    for (int i = 0; i < plan->transport_count; i++)
        if (versions[i])
            text = phrase("%s%s%s with %s", text.text, *text.text ? "; " : "",
                          words_versions(versions[i]).text, plan->transports[i]);
    return text;
}

/* Prints the remark if this is the last record to make it. */
static void print_remark(FILE *out, const struct scorecard *scorecard,
                         const struct case_score *record, const unsigned heading[MOST_TRANSPORTS])
{
    const struct result *results = scorecard_results(scorecard, record->result->rule);
    unsigned versions[MOST_TRANSPORTS] = {0};
    const struct case_score *last = NULL;
    for (size_t i = 0; i < RESULTS_PER_RULE; i++)
        for (const struct case_score *other = results[i].records; other; other = other->next)
            if (same_remark(record, other) && heading[results[i].transport] >> results[i].abi & 1) {
                versions[results[i].transport] |= 1U << results[i].abi;
                last = other;
            }
    if (last != record || !*record->finding.observed)
        return;
    fputs("       ", out);
    if (record->status == STATUS_SKIP && result_heaviest(record->result)->status != STATUS_SKIP)
        fprintf(out, "skipped %s: ", record->attempt.job.check->name);
    if (record->status == STATUS_FAIL)
        fprintf(out, "defect %s", record->finding.id.signature);
    else
        words_remark(out, record);
    if (memcmp(versions, heading, sizeof versions) != 0)
        fprintf(out, " (%s)", places(scorecard->plan, versions).text);
    fputc('\n', out);
    if (record->status == STATUS_MISSED && record->repeat)
        fprintf(out, "       repeat with %s\n", record->repeat);
}

static bool said_before(const struct case_score *record)
{
    for (const struct case_score *other = record->result->records; other != record;
         other = other->next)
        if (other->status == record->status && record->status < STATUS_MISSED &&
            strcmp(other->finding.observed, record->finding.observed) == 0)
            return true;
    return false;
}

static void print_rule(FILE *out, const struct scorecard *scorecard, const struct rule *rule,
                       enum status status, bool *first)
{
    const struct result *results = scorecard_results(scorecard, rule);
    unsigned versions[MOST_TRANSPORTS] = {0};
    for (size_t i = 0; i < RESULTS_PER_RULE; i++)
        if (results[i].records && result_heaviest(&results[i])->status == status)
            versions[results[i].transport] |= 1U << results[i].abi;
    if (!(versions[0] | versions[1]))
        return;
    if (*first)
        fputc('\n', out);
    *first = false;
    print_heading(out, status, rule, places(scorecard->plan, versions).text);
    for (size_t i = 0; i < RESULTS_PER_RULE; i++)
        for (const struct case_score *record = results[i].records; record; record = record->next)
            if (!said_before(record))
                print_remark(out, scorecard, record, versions);
}

static void print_unneeded_waivers(FILE *out, const struct scorecard *scorecard)
{
    for (size_t i = 0; scorecard->waivers && i < scorecard->waivers->count; i++) {
        const struct waiver *waiver = &scorecard->waivers->entries[i];
        if (waiver_is_unneeded(waiver, scorecard))
            fprintf(out, "%s:%u: the waiver of %s is no longer needed\n", scorecard->waivers->path,
                    waiver->line, waiver->rule->id);
    }
}

void report_text(FILE *out, const struct scorecard *scorecard)
{
    size_t shown = 0;
    for (; shown < scorecard->defect_count && scorecard->defects[shown]->shown; shown++) {
        const struct case_score *record = scorecard->defects[shown];
        fputc('\n', out);
        print_heading(out, STATUS_FAIL, record->result->rule,
                      words_setting(scorecard->plan, record).text);
        words_failure(out, scorecard, record);
    }

    const struct rule *rule;
    bool first = true;
    for (size_t i = 0; (rule = rule_at(i)); i++)
        for (enum status status = STATUSES; status-- > 0;)
            print_rule(out, scorecard, rule, status, &first);

    size_t totals[STATUSES];
    scorecard_totals(scorecard, totals);
    fputc('\n', out);
    print_unneeded_waivers(out, scorecard);
    if (scorecard->plan->options.covering)
        report_reach(out, scorecard);
    if (scorecard->stopped)
        fprintf(out, "%lu left out: %s\n", scorecard->planned_runs - scorecard->runs,
                scorecard->stopped);
    fprintf(out, "%lu run%s in %s; %zu distinct failure%s, %zu noted, %zu waived\n%s\n",
            scorecard->runs, scorecard->runs == 1 ? "" : "s",
            duration_text((double)scorecard->wall_ns).text, shown, shown == 1 ? "" : "s",
            totals[STATUS_NOTE], totals[STATUS_WAIVED], words_totals(scorecard).text);
}
