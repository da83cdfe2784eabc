#include "conformance/report/words.h"

#include <jansson.h>
#include <string.h>

struct phrase words_versions(unsigned mask)
{
    struct phrase text = {""};
    if (mask & 1)
        return phrase("native");
    for (int first = PLUGIN_OLDEST; first <= PLUGIN_NEWEST; first++) {
        if (!(mask >> first & 1))
            continue;
        int last = first;
        while (mask >> (last + 1) & 1)
            last++;
        text = phrase("%s%sv%d%s", text.text, *text.text ? ", " : "", first,
                      last > first ? phrase("-v%d", last).text : "");
        first = last;
    }
    return text;
}

struct phrase words_case_versions(const struct check_case *check)
{
    unsigned mask = rule_topic(rule_find(check->rule))->native;
    for (int abi = PLUGIN_OLDEST; abi <= PLUGIN_NEWEST; abi++)
        mask |= (unsigned)case_applies(check, abi) << abi;
    return words_versions(mask);
}

static struct phrase fabric(const struct plan *plan)
{
    const char *provider = plan->options.world.provider;
    if (plan_is_simulated(plan))
        return phrase("%s, %d rail%s", plan->profile, plan->rails, plan->rails == 1 ? "" : "s");
    return phrase("live%s%s", provider ? ", " : "", provider ? provider : "");
}

struct phrase words_world(const struct plan *plan)
{
    if (plan_is_simulated(plan))
        return phrase("simulated %s, %s", plan->platform, fabric(plan).text);
    return fabric(plan);
}

struct phrase words_variant(const struct plan *plan, const struct result *result)
{
    const char *transport = plan->transports[result->transport];
    return phrase("%s%s%s", words_versions(1U << result->abi).text, transport ? ", " : "",
                  transport ? transport : "");
}

struct phrase words_setting(const struct plan *plan, const struct record *record)
{
    bool moved = plan_is_simulated(plan) && !attempt_is_simulated(plan, &record->attempt);
    return phrase("%s, %s", words_variant(plan, record->result).text,
                  moved ? "live" : fabric(plan).text);
}

struct phrase words_totals(const struct ledger *ledger)
{
    size_t totals[STATUSES];
    ledger_totals(ledger, totals);
    return phrase("%zu passed, %zu failed, %zu skipped", totals[STATUS_PASS], totals[STATUS_FAIL],
                  totals[STATUS_SKIP]);
}

void words_remark(FILE *out, const struct record *record)
{
    const struct finding *finding = &record->finding;
    if (record->status == STATUS_WAIVED)
        fputs(record->waiver, out);
    else if (record->status == STATUS_MISSED || record->status == STATUS_FAIL)
        fprintf(out, "expected that %s; observed: %s", finding->expected, finding->observed);
    else
        fputs(finding->observed, out);
}

static void print_lines(FILE *out, const char *label, const char *text)
{
    while (*(text += strspn(text, "\n"))) {
        int length = (int)strcspn(text, "\n");
        fprintf(out, "  %-8s  %.*s\n", label, length, text);
        text += length;
        label = "";
    }
}

static void print_extent(FILE *out, const struct ledger *ledger, const struct record *shown)
{
    const struct result *results = ledger_results(ledger, shown->result->rule);
    unsigned versions[MOST_TRANSPORTS] = {0};
    uint64_t runs = 0, failures = 0, places = 0;
    for (size_t i = 0; i < RESULTS_PER_RULE; i++)
        for (const struct record *record = results[i].records; record; record = record->next) {
            if (record->attempt.job.check != shown->attempt.job.check)
                continue;
            runs += record->runs;
            failures += record->failures;
            places += record->failures > 0;
            versions[results[i].transport] |= (unsigned)(record->failures > 0) << results[i].abi;
        }
    if (failures < 2 && runs < 2)
        return;
    fprintf(out, "  fails     %lu of %lu runs", failures, runs);
    for (int i = 0; i < ledger->plan->transport_count && places; i++) {
        const char *transport = ledger->plan->transports[i];
        if (versions[i])
            fprintf(out, "; %s%s%s", words_versions(versions[i]).text, transport ? " with " : "",
                    transport ? transport : "");
    }
    fputc('\n', out);
}

static void print_needs(FILE *out, const struct record *record)
{
    const struct attempt *attempt = &record->attempt;
    char faults[FAULT_TEXT_MAX];
    fault_list_print(&attempt->faults, faults);
    fprintf(out, "  %-8s  %s; %d rank%s", record->shrunk ? "needs" : "ran with",
            attempt->faults.count ? faults : "no added fault", attempt->job.ranks,
            attempt->job.ranks == 1 ? "" : "s");
    if (attempt->job.messages)
        fprintf(out, ", %lu message%s", attempt->job.messages,
                attempt->job.messages == 1 ? "" : "s");
    fputc('\n', out);
}

void words_failure(FILE *out, const struct ledger *ledger, const struct record *record)
{
    const struct check_case *check = record->attempt.job.check;
    print_lines(out, "expected", record->finding.expected);
    print_lines(out, "observed", record->finding.observed);
    print_lines(out, "detail", record->finding.detail);
    fprintf(out, "  case      %s: %s\n", check->name, check->summary);
    print_extent(out, ledger, record);
    print_needs(out, record);
    if (record->debug)
        print_lines(out, "debug", record->debug);
    if (record->repeat)
        print_lines(out, "repeat", record->repeat);
}

static ssize_t write_escaped(void *out, const char *text, size_t size)
{
    json_t *as_utf8 = json_stringn(text, size);
    unsigned limit = as_utf8 ? 0x100 : 0x7f;
    json_decref(as_utf8);
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = text[i];
        if (strchr("<>&\"'", byte) && byte)
            fprintf(out, "&#%d;", byte);
        else
            fputc(byte == '\n' || (byte >= ' ' && byte < limit) ? byte : '?', out);
    }
    return (ssize_t)size;
}

FILE *markup_open(FILE *out)
{
    return fopencookie(out, "w", (cookie_io_functions_t){.write = write_escaped});
}

void markup_print(FILE *out, const char *format, ...)
{
    FILE *text = markup_open(out);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(text, format, arguments);
    va_end(arguments);
    fclose(text);
}
