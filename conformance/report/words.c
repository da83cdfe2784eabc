#include "conformance/report/words.h"

#include <string.h>

struct phrase words_versions(unsigned mask)
{
    struct phrase text = {""};
    if (mask & 1)
        return phrase("native");
    for (int first = PLUGIN_OLDEST; first <= INTERFACE_NEWEST; first++) {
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
    const struct interface *interface = &plugin_interfaces[case_interface(check)];
    for (int abi = interface->oldest; abi <= interface->newest; abi++)
        mask |= (unsigned)case_applies(check, abi) << abi;
    return words_versions(mask);
}

struct phrase words_tables(const struct check_plan *plan)
{
    bool covered[INTERFACES] = {[INTERFACE_NET] = true};
    const struct rule *rule;
    for (size_t i = 0; (rule = rule_at(i)); i++)
        covered[rule_topic(rule)->table] |= plan_covers(plan, rule);
    struct phrase text = words_versions(plan->versions[INTERFACE_NET]);
    for (int other = INTERFACE_NET + 1; other < INTERFACES; other++)
        if (covered[other] && plan->versions[other])
            text =
                phrase("%s%s%s %s", text.text, *text.text ? ", " : "",
                       plugin_interfaces[other].name, words_versions(plan->versions[other]).text);
    return text;
}

static struct phrase fabric(const struct check_plan *plan, const char *profile)
{
    const char *provider = plan->options.world.provider;
    if (plan_is_simulated(plan))
        return phrase("%s, %d rail%s%s%s", profile, plan->rails, plan->rails == 1 ? "" : "s",
                      *plan->libfabric ? ", libfabric " : "", plan->libfabric);
    return phrase("live%s%s", provider ? ", " : "", provider ? provider : "");
}

struct phrase words_world(const struct check_plan *plan)
{
    if (plan_is_simulated(plan))
        return phrase("simulated %s, %s", plan->platform, fabric(plan, plan->profile).text);
    const char *first = world_host_of(plan->options.world.on, 2, 0);
    const char *second = world_host_of(plan->options.world.on, 2, 1);
    bool two = strcmp(first, second) != 0;
    return phrase("%s, on %s%s%s", fabric(plan, plan->profile).text, first, two ? " and " : "",
                  two ? second : "");
}

struct phrase words_variant(const struct check_plan *plan, const struct result *result)
{
    const char *transport = plan->transports[result->transport];
    return phrase("%s%s%s", words_versions(1U << result->abi).text, transport ? ", " : "",
                  transport ? transport : "");
}

struct phrase words_setting(const struct check_plan *plan, const struct case_score *record)
{
    bool moved = plan_is_simulated(plan) && !attempt_is_simulated(plan, &record->attempt);
    struct phrase setup = setup_text(&record->attempt.job.setup);
    if (*setup.text)
        return phrase("%s, with %s", words_variant(plan, record->result).text, setup.text);
    return phrase("%s, %s", words_variant(plan, record->result).text,
                  moved ? "live" : fabric(plan, plan->profiles[record->result->transport]).text);
}

struct phrase words_totals(const struct scorecard *scorecard)
{
    size_t totals[STATUSES];
    scorecard_totals(scorecard, totals);
    return phrase("%zu passed, %zu failed, %zu skipped", totals[STATUS_PASS], totals[STATUS_FAIL],
                  totals[STATUS_SKIP]);
}

void words_remark(FILE *out, const struct case_score *record)
{
    const struct case_finding *finding = &record->finding;
    if (record->status == STATUS_WAIVED)
        fputs(record->waiver, out);
    else if (record->status == STATUS_MISSED || record->status == STATUS_FAIL)
        fprintf(out, "expected that %s; observed: %s", finding->expected, finding->observed);
    else
        fprintf(out, "%s%s", record->status == STATUS_NO_VERDICT ? "no verdict: " : "",
                finding->observed);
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

static void print_extent(FILE *out, const struct scorecard *scorecard,
                         const struct case_score *shown)
{
    unsigned versions[MOST_TRANSPORTS] = {0};
    uint64_t runs = 0;
    const struct rule *last = NULL;
    fprintf(out, "  defect    %s, under", shown->finding.id.signature);
    for (const struct case_score *each = NULL;
         (each = scorecard_next_alike(scorecard, shown, each));) {
        if (each->result->rule != last)
            fprintf(out, " %s", each->result->rule->id);
        last = each->result->rule;
        runs += each->runs;
        versions[each->result->transport] |= 1U << each->result->abi;
    }
    if (runs > 1)
        fprintf(out, "; seen %lu times", runs);
    for (int i = 0; i < scorecard->plan->transport_count && runs > 1; i++) {
        const char *transport = scorecard->plan->transports[i];
        if (versions[i])
            fprintf(out, "; %s%s%s", words_versions(versions[i]).text, transport ? " with " : "",
                    transport ? transport : "");
    }
    fputc('\n', out);
}

static void print_needs(FILE *out, const struct case_score *record)
{
    const struct attempt *attempt = &record->attempt;
    char faults[FAULT_TEXT_MAX];
    fault_list_print(&attempt->faults, faults);
    fprintf(out, "  %-8s  %s; %d rank%s", record->shrunk ? "needs" : "ran with",
            attempt->faults.count     ? faults
            : *record->finding.struck ? "the case's own faults"
                                      : "no added fault",
            attempt->job.ranks, attempt->job.ranks == 1 ? "" : "s");
    if (attempt->job.messages)
        fprintf(out, ", %lu message%s", attempt->job.messages,
                attempt->job.messages == 1 ? "" : "s");
    fputc('\n', out);
}

void words_failure(FILE *out, const struct scorecard *scorecard, const struct case_score *record)
{
    const struct check_case *check = record->attempt.job.check;
    print_lines(out, "expected", record->finding.expected);
    print_lines(out, "observed", record->finding.observed);
    print_lines(out, "where", record->finding.id.where);
    print_lines(out, "struck", record->finding.struck);
    print_lines(out, "detail", record->finding.detail);
    fprintf(out, "  case      %s: %s\n", check->name, check->summary);
    print_extent(out, scorecard, record);
    if (record->finding.verdict != WORLD_SKIPPED)
        print_needs(out, record);
    if (record->replay)
        print_lines(out, "trace", record->replay);
    if (record->debug)
        print_lines(out, "debug", record->debug);
    if (record->repeat)
        print_lines(out, "repeat", record->repeat);
}
