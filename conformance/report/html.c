/* One self-contained page: the failures with their diagrams, and the rule-by-version matrix. */
#include "conformance/report/diagram.h"
#include "conformance/report/report.h"
#include "conformance/report/words.h"

#include <string.h>

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2128;--dim:#626b75;--paper:#fff;--line:#d5dae0;"
    "--pass:#dcf3e1;--fail:#c62828;--note:#e4ecfb;--warn:#fdeebf;--box:#f5f7f9}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e3e8ee;--dim:#9aa4af;--paper:#14181d;"
    "--line:#343c46;--pass:#173a22;--fail:#e5534b;--note:#1c2c4a;--warn:#4a3a10;--box:#1c2229}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:1280px;margin:2em auto;padding:0 1em}\n"
    "h1{margin-bottom:0;overflow-wrap:anywhere}h3{margin:2em 0 .4em}a{color:inherit}\n"
    ".dim,h3 span{color:var(--dim);font-weight:400}.totals{font-size:1.2em;font-weight:600}\n"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;font-size:13px}\n"
    "th,td{border:1px solid var(--line);padding:2px 7px;text-align:center;white-space:nowrap}\n"
    "tbody th{text-align:left;font-weight:400}tbody "
    "th.topic{font-weight:600;background:var(--box)}\n"
    "td.pass{background:var(--pass)}td.fail{background:var(--fail);color:#fff;font-weight:600}\n"
    "td.note{background:var(--note)}td.missed,td.waived{background:var(--warn)}"
    "td.skip{color:var(--dim)}\n"
    "pre{background:var(--box);padding:.8em;white-space:pre-wrap;overflow-wrap:anywhere;"
    "font-size:12.5px}\n"
    "svg{font:12px system-ui,sans-serif;fill:var(--ink);display:block}\n"
    "svg text{paint-order:stroke;stroke:var(--paper);stroke-width:3px}\n"
    ".life{stroke:var(--line);stroke-width:2}.rank{font-weight:600}.time,marker{fill:var(--dim)}\n"
    ".ending{fill:var(--fail);font-weight:700}.wire{fill:none!important;stroke:currentColor}\n"
    ".rail0{color:#2f7ed8}.rail1{color:#c9740a}.rail2{color:#2a9461}.rail3{color:#a45bd0}\n"
    "text[class^=rail]{fill:currentColor;font-size:11px}\n";

static const char *cell_kind(enum status status)
{
    return status == STATUS_MISSED ? "missed" : status_name(status);
}

static void print_cell(FILE *out, const struct result *result)
{
    const struct record *record = result_heaviest(result);
    if (!record) {
        fputs("<td></td>", out);
        return;
    }
    fprintf(out, "<td class=\"%s\" title=\"", cell_kind(record->status));
    FILE *text = markup_open(out);
    words_remark(text, record);
    fclose(text);
    if (record->status == STATUS_FAIL)
        fprintf(out, "\"><a href=\"#%s\">fail</a></td>", result->rule->id);
    else
        fprintf(out, "\">%s</td>", cell_kind(record->status));
}

static bool has_result(const struct ledger *ledger, const struct rule *rule, int transport)
{
    const struct result *results = ledger_results(ledger, rule);
    for (size_t i = transport; i < RESULTS_PER_RULE; i += MOST_TRANSPORTS)
        if (results[i].records)
            return true;
    return false;
}

static void print_row(FILE *out, const struct ledger *ledger, const struct rule *rule,
                      int transport, const int abis[], int count)
{
    fprintf(out, "<tr><th scope=\"row\"><b>%s</b> ", rule->id);
    markup_print(out, "%s", rule->title);
    fprintf(out, "</th><td class=\"dim\">%s</td>", rule_level_name(rule->level));
    for (int i = count; i-- > 0;)
        print_cell(out, ledger_results(ledger, rule) + abis[i] * MOST_TRANSPORTS + transport);
    fputs("</tr>\n", out);
}

static void print_table_head(FILE *out, const char *transport, const int abis[], int count)
{
    fputs("<h2>", out);
    markup_print(out, "%s%s%s", abis[0] ? "Rules by version" : "Native API",
                 transport ? ", with " : "", transport ? transport : "");
    fputs("</h2>\n<div class=\"scroll\"><table><thead><tr><th>Rule</th><th>Level</th>", out);
    for (int i = count; i-- > 0;)
        fprintf(out, "<th>%s</th>", words_versions(1U << abis[i]).text);
    fputs("</tr></thead><tbody>\n", out);
}

static void print_matrix(FILE *out, const struct ledger *ledger, int transport, bool native)
{
    const struct plan *plan = ledger->plan;
    const int *abis = native ? (const int[]){0} : plan->abis;
    int count = native ? 1 : plan->abi_count;
    const struct topic *current = NULL;
    const struct rule *rule;
    for (size_t i = 0; (rule = rule_at(i)); i++) {
        const struct topic *topic = rule_topic(rule);
        if (topic->native != native || !has_result(ledger, rule, transport))
            continue;
        if (!current)
            print_table_head(out, plan->transports[transport], abis, count);
        if (topic != current)
            fprintf(out, "<tr><th class=\"topic\" colspan=\"%d\">%s</th></tr>\n", count + 2,
                    topic->title);
        current = topic;
        print_row(out, ledger, rule, transport, abis, count);
    }
    if (current)
        fputs("</tbody></table></div>\n", out);
}

static void print_failure(FILE *out, const struct ledger *ledger, const struct record *record,
                          bool first_of_rule)
{
    const struct rule *rule = record->result->rule;
    fprintf(out, "<h3%s>", first_of_rule ? phrase(" id=\"%s\"", rule->id).text : "");
    markup_print(out, "%s %s", rule->id, rule->title);
    fputs(" <span>", out);
    markup_print(out, "%s", words_setting(ledger->plan, record).text);
    fputs("</span></h3>\n<pre>", out);
    FILE *text = markup_open(out);
    words_failure(text, ledger, record);
    fclose(text);
    fputs("</pre>\n", out);
    if (!record->story) {
        fputs("<p class=\"dim\">No diagram: the run did not fail again, or time ran out.</p>\n",
              out);
        return;
    }
    bool simulated = attempt_is_simulated(ledger->plan, &record->attempt);
    fprintf(out, "<p class=\"dim\">%s</p>\n<div class=\"scroll\">",
            simulated ? "Calls and wire messages, in simulated time."
                      : "Calls, in real time. A live run does not show the wire.");
    enum world_verdict verdict = record->finding.verdict;
    diagram_print(out, record->story,
                  verdict == WORLD_PASSED ? "ended, after the misuse"
                                          : world_verdict_name(verdict));
    fputs("</div>\n", out);
}

void report_html(FILE *out, const struct ledger *ledger)
{
    const struct plan *plan = ledger->plan;
    fputs("<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width\">\n<title>",
          out);
    markup_print(out, "Railyard check: %s", basename(plan->file.path));
    fprintf(out, "</title>\n<style>\n%s</style>\n<h1>", style);
    markup_print(out, "%s", basename(plan->file.path));
    fputs("</h1>\n<p class=\"dim\">", out);
    markup_print(out, "Railyard %s; %s; %lu runs. %s%s", RAILYARD_VERSION, words_world(plan).text,
                 ledger->runs, plan->remarks,
                 ledger->stopped ? phrase("The rest were left out: %s.", ledger->stopped).text
                                 : "");
    fprintf(out, "</p>\n<p class=\"totals\">%s</p>\n", words_totals(ledger).text);
    fputs("<p class=\"dim\">Point at a cell for its reason. A failed cell leads to its report. An "
          "empty one does not apply, or is tried at the newest version only.</p>\n",
          out);
    for (int native = 0; native < 2; native++)
        for (int transport = 0; transport < plan->transport_count; transport++)
            print_matrix(out, ledger, transport, native);

    const char *last = "";
    for (const struct record *record = NULL; (record = ledger_next(ledger, record));) {
        if (!record->shown)
            continue;
        if (!*last)
            fputs("<h2>Failures</h2>\n", out);
        print_failure(out, ledger, record, strcmp(record->result->rule->id, last) != 0);
        last = record->result->rule->id;
    }
    fputs("</html>\n", out);
}
