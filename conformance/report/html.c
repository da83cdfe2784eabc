/* One self-contained page: the failures with their diagrams, and the rule-by-version matrix. */
#include "common/html.h"
#include "conformance/report/diagram.h"
#include "conformance/report/page.h"
#include "conformance/report/report.h"
#include "conformance/report/words.h"

#include <string.h>

static const char *cell_kind(enum status status)
{
    return status == STATUS_MISSED ? "missed" : status_name(status);
}

static void print_cell(FILE *out, const struct result *result)
{
    const struct case_score *record = result_heaviest(result);
    if (!record) {
        fputs("<td></td>", out);
        return;
    }
    fprintf(out, "<td class=\"%s\" title=\"", cell_kind(record->status));
    FILE *text = html_open(out);
    words_remark(text, record);
    fclose(text);
    if (record->status == STATUS_FAIL)
        fprintf(out, "\"><a href=\"#%s\">fail</a></td>", record->finding.id.signature);
    else
        fprintf(out, "\">%s</td>", cell_kind(record->status));
}

static bool has_result(const struct scorecard *scorecard, const struct rule *rule, int transport)
{
    const struct result *results = scorecard_results(scorecard, rule);
    for (size_t i = transport; i < RESULTS_PER_RULE; i += MOST_TRANSPORTS)
        if (results[i].records)
            return true;
    return false;
}

static void print_row(FILE *out, const struct scorecard *scorecard, const struct rule *rule,
                      int transport, const int abis[], int count)
{
    fprintf(out, "<tr><th scope=\"row\"><b>%s</b> ", rule->id);
    html_print(out, "%s", rule->title);
    fprintf(out, "</th><td class=\"dim\">%s</td>", rule_level_name(rule->level));
    for (int i = count; i-- > 0;)
        print_cell(out, scorecard_results(scorecard, rule) + abis[i] * MOST_TRANSPORTS + transport);
    fputs("</tr>\n", out);
}

static void print_table_head(FILE *out, enum plugin_interface interface, const char *transport,
                             const int abis[], int count)
{
    fputs("<h2>", out);
    if (interface != INTERFACE_NET)
        fprintf(out, "The %s tables. ", plugin_interfaces[interface].name);
    html_print(out, "%s%s%s", abis[0] ? "Rules by version" : "Native API",
               transport ? ", with " : "", transport ? transport : "");
    fputs("</h2>\n<div class=\"scroll\"><table><thead><tr><th>Rule</th><th>Level</th>", out);
    for (int i = count; i-- > 0;)
        fprintf(out, "<th>%s</th>", words_versions(1U << abis[i]).text);
    fputs("</tr></thead><tbody>\n", out);
}

static void print_matrix(FILE *out, const struct scorecard *scorecard, int transport, bool native,
                         enum plugin_interface interface)
{
    const struct check_plan *plan = scorecard->plan;
    int abis[INTERFACE_NEWEST] = {0}, count = native;
    for (int abi = INTERFACE_NEWEST; !native && abi > 0; abi--)
        if (plan->versions[interface] >> abi & 1)
            abis[count++] = abi;
    const struct topic *current = NULL;
    const struct rule *rule;
    for (size_t i = 0; (rule = rule_at(i)); i++) {
        const struct topic *topic = rule_topic(rule);
        if (!count || topic->native != native || topic->table != interface ||
            !has_result(scorecard, rule, transport))
            continue;
        if (!current)
            print_table_head(out, interface, plan->transports[transport], abis, count);
        if (topic != current)
            fprintf(out, "<tr><th class=\"topic\" colspan=\"%d\">%s</th></tr>\n", count + 2,
                    topic->title);
        current = topic;
        print_row(out, scorecard, rule, transport, abis, count);
    }
    if (current)
        fputs("</tbody></table></div>\n", out);
}

static void print_failure(FILE *out, const struct scorecard *scorecard,
                          const struct case_score *record)
{
    const struct rule *rule = record->result->rule;
    fprintf(out, "<h3 id=\"%s\">", record->finding.id.signature);
    html_print(out, "%s %s", rule->id, rule->title);
    fputs(" <span>", out);
    html_print(out, "%s", words_setting(scorecard->plan, record).text);
    fputs("</span></h3>\n<pre>", out);
    FILE *text = html_open(out);
    words_failure(text, scorecard, record);
    fclose(text);
    fputs("</pre>\n", out);
    if (record->finding.verdict == WORLD_SKIPPED)
        return;
    if (!record->story) {
        fputs("<p class=\"dim\">No diagram: the run did not fail again, or time ran out.</p>\n",
              out);
        return;
    }
    bool simulated = attempt_is_simulated(scorecard->plan, &record->attempt);
    fprintf(out, "<p class=\"dim\">%s</p>\n<div class=\"scroll\">",
            simulated ? "Calls and wire messages, in simulated time."
                      : "Calls, in real time. A live run does not show the wire.");
    enum world_verdict verdict = record->finding.verdict;
    diagram_print(out, record->story,
                  verdict == WORLD_PASSED ? "ended, after the misuse"
                                          : world_verdict_name(verdict));
    fputs("</div>\n", out);
}

void report_html(FILE *out, const struct scorecard *scorecard)
{
    const struct check_plan *plan = scorecard->plan;
    page_begin(out, "check", basename(plan->file.path));
    fputs("<p class=\"dim\">", out);
    html_print(out, "Railyard %s; %s; %lu runs. %s%s", RAILYARD_VERSION, words_world(plan).text,
               scorecard->runs, plan->remarks,
               scorecard->stopped ? phrase("The rest were left out: %s.", scorecard->stopped).text
                                  : "");
    fprintf(out, "</p>\n<p class=\"totals\">%s</p>\n", words_totals(scorecard).text);
    if (scorecard_obstacle(scorecard)) {
        fputs("<pre>", out);
        html_print(out, "no verdict: %s", scorecard_obstacle(scorecard));
        fputs("</pre>\n", out);
    }
    for (size_t i = 0; i < scorecard->defect_count && scorecard->defects[i]->shown; i++) {
        fputs(i ? "" : "<h2>Defects</h2>\n", out);
        print_failure(out, scorecard, scorecard->defects[i]);
    }
    fputs("<p class=\"dim\">Point at a cell for its reason. A failed cell leads to its report. An "
          "empty one does not apply, or is tried at the newest version only.</p>\n",
          out);
    for (int table = 0; table <= INTERFACES; table++) /* and last the native API */
        for (int transport = 0; transport < plan->transport_count; transport++)
            print_matrix(out, scorecard, transport, table == INTERFACES, table % INTERFACES);
    fputs("</html>\n", out);
}
