#include "conformance/report/report.h"
#include "conformance/report/words.h"

static void print_remark(FILE *out, const struct record *record)
{
    FILE *text = markup_open(out);
    if (record->status == STATUS_WAIVED)
        fputs("waived: ", text);
    words_remark(text, record);
    fclose(text);
}

static void print_outcome(FILE *out, const struct ledger *ledger, const struct record *record)
{
    if (record->status == STATUS_FAIL) {
        fprintf(out, "<failure type=\"%s\" message=\"",
                world_verdict_name(record->finding.verdict));
        print_remark(out, record);
        fputs("\">", out);
        FILE *text = markup_open(out);
        words_failure(text, ledger, record);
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

static void print_result(FILE *out, const struct ledger *ledger, const struct result *result)
{
    uint64_t wall_ns = 0;
    for (const struct record *record = result->records; record; record = record->next)
        wall_ns += record->wall_ns;
    fprintf(out, "<testcase time=\"%.3f\" classname=\"%s\" name=\"", (double)wall_ns / 1e9,
            result->rule->id);
    markup_print(out, "%s %s (%s)", result->rule->id, result->rule->title,
                 words_variant(ledger->plan, result).text);
    fputs("\">", out);
    print_outcome(out, ledger, result_heaviest(result));
    fputs("</testcase>\n", out);
}

void report_junit(FILE *out, const struct ledger *ledger)
{
    size_t totals[STATUSES];
    ledger_totals(ledger, totals);
    size_t skipped = totals[STATUS_SKIP] + totals[STATUS_WAIVED];
    struct phrase counts =
        phrase("tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\" time=\"%.3f\"",
               totals[STATUS_PASS] + totals[STATUS_NOTE] + totals[STATUS_FAIL] + skipped,
               totals[STATUS_FAIL], skipped, (double)ledger->wall_ns / 1e9);
    fprintf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n", counts.text);
    fprintf(out, "<testsuite %s name=\"", counts.text);
    markup_print(out, "%s: %s", ledger->plan->file.path, words_world(ledger->plan).text);
    fputs("\">\n", out);
    for (size_t i = 0; i < ledger->result_count; i++)
        if (ledger->results[i].records)
            print_result(out, ledger, &ledger->results[i]);
    fputs("</testsuite>\n</testsuites>\n", out);
}
