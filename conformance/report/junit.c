#include "common/html.h"
#include "conformance/report/page.h"
#include "conformance/report/report.h"
#include "conformance/report/words.h"

#include <string.h>

static void print_remark(FILE *out, const struct case_score *record)
{
    FILE *text = html_open(out);
    if (record->status == STATUS_WAIVED)
        fputs("waived: ", text);
    words_remark(text, record);
    fclose(text);
}

static void print_outcome(FILE *out, const struct scorecard *scorecard,
                          const struct case_score *record)
{
    if (record->status == STATUS_FAIL) {
        fprintf(out, "<failure type=\"%s\" message=\"",
                world_verdict_name(record->finding.verdict));
        print_remark(out, record);
        fputs("\">", out);
        FILE *text = html_open(out);
        for (const struct case_score *each = record->result->records; each; each = each->next)
            if (each->status == STATUS_FAIL)
                words_failure(text, scorecard, each);
        fclose(text);
        fputs("</failure>", out);
    } else if (record->status == STATUS_NOTE || record->status == STATUS_MISSED) {
        fputs("<system-out>note: ", out);
        print_remark(out, record);
        fputs("</system-out>", out);
    } else if (record->status != STATUS_PASS) {
        fputs("<skipped message=\"", out);
        print_remark(out, record);
        fputs("\"/>", out);
    }
}

static void print_result(FILE *out, const struct scorecard *scorecard, const struct result *result)
{
    uint64_t wall_ns = 0;
    for (const struct case_score *record = result->records; record; record = record->next)
        wall_ns += record->wall_ns;
    fprintf(out, "<testcase time=\"%.3f\" classname=\"%s\" name=\"", (double)wall_ns / 1e9,
            result->rule->id);
    html_print(out, "%s %s (%s)", result->rule->id, result->rule->title,
               words_variant(scorecard->plan, result).text);
    fputs("\">", out);
    print_outcome(out, scorecard, result_heaviest(result));
    fputs("</testcase>\n", out);
}

void report_junit(FILE *out, const struct scorecard *scorecard)
{
    size_t totals[STATUSES];
    scorecard_totals(scorecard, totals);
    size_t skipped = totals[STATUS_SKIP] + totals[STATUS_WAIVED];
    const char *obstacle = scorecard_obstacle(scorecard);
    size_t tests = totals[STATUS_PASS] + totals[STATUS_NOTE] + totals[STATUS_FAIL] + skipped;
    junit_begin(
        out, "check",
        phrase("%s, %s", basename(scorecard->plan->file.path), words_world(scorecard->plan).text)
            .text,
        (struct junit_totals){tests + !!obstacle, totals[STATUS_FAIL], !!obstacle, skipped,
                              (double)scorecard->wall_ns / 1e9});
    if (obstacle)
        junit_no_verdict(out, obstacle);
    for (size_t i = 0; i < scorecard->result_count; i++)
        if (scorecard->results[i].records)
            print_result(out, scorecard, &scorecard->results[i]);
    junit_end(out);
}
