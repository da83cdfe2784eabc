/* One page that needs no other file, and runs no script. */
#include "traces/show/page.h"

#include "common/output.h"

static const char page_style[] =
    ":root{color-scheme:light dark;--text:#1b2129;--faint:#5f6a76;--ground:#fff;--rule:#d7dce2;"
    "--panel:#f4f6f8;--bad:#c5221f;--doubt:#c77700;--waits:#3574c4;--good:#1e7d44}\n"
    "@media(prefers-color-scheme:dark){:root{--text:#e4e9ef;--faint:#9ba6b2;--ground:#13171c;"
    "--rule:#333b45;--panel:#1c222a;--bad:#f0625d;--doubt:#e8a33d;--waits:#5c9ded;--good:#4fb87a}}"
    "\n"
    "body{font:15px/1.5 system-ui,sans-serif;color:var(--text);background:var(--ground);"
    "max-width:960px;margin:2em auto;padding:0 1em}\n"
    "h1{font-size:1.5em;margin:0;overflow-wrap:anywhere}h2{font-size:1.15em;margin:1.8em 0 .2em}\n"
    "p{margin:.35em 0}.faint,dt{color:var(--faint)}.healthy{color:var(--good);font-weight:600}\n"
    "article{background:var(--panel);border-left:4px solid var(--bad);padding:.6em 1em;margin:.8em "
    "0}\n"
    "article.possible{border-color:var(--doubt)}h3{margin:0;font-size:1em}h3 "
    "span{font-weight:400}\n"
    "pre{font-size:12.5px;white-space:pre-wrap;overflow-wrap:anywhere;margin:.3em 0;"
    "padding-left:1.5em;text-indent:-1.5em}\n"
    "dl{display:grid;grid-template-columns:max-content 1fr;gap:.1em 1em;margin:.4em "
    "0}dd{margin:0}\n"
    "table{border-collapse:collapse;margin:.6em 0}td,th{padding:.1em 1.4em .1em 0;text-align:left;"
    "border-bottom:1px solid var(--rule)}\n"
    "svg{width:100%;height:auto;font-size:12px}svg text{fill:var(--text)}\n"
    ".rule{stroke:var(--rule);fill:none}.late{fill:var(--bad)}.track{fill:var(--panel)}\n"
    ".box{fill:var(--panel);stroke:var(--waits)}.box.culprit{stroke:var(--bad);stroke-width:2}\n"
    ".arrow{stroke:var(--faint);fill:none;marker-end:url(#head)}#head{fill:var(--faint)}\n"
    ".hosts{display:flex;flex-wrap:wrap;gap:6px;margin:.6em 0}\n"
    ".host{border:1px solid var(--rule);padding:3px 6px;font-size:12px;max-width:100%}\n"
    ".host.culprit{border:2px solid var(--bad);padding:2px 5px;font-weight:600}\n"
    ".host.suspect{border:2px solid var(--doubt);padding:2px 5px}\n"
    ".host div{display:flex;flex-wrap:wrap;gap:2px}\n"
    "i{display:inline-block;width:10px;height:10px;background:var(--rule);box-sizing:border-box}\n"
    "i.culprit{background:var(--bad)}i.suspect{background:var(--doubt)}i.waiting{background:var(--"
    "waits)}\n"
    "i.missing{background:none;border:1px dashed var(--faint)}\n";

void page_label(FILE *out, double x, double y, const char *anchor, const char *text)
{
    fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
    html_write(out, text);
    fputs("</text>\n", out);
}

static void write_element(FILE *out, const char *opening, const char *text, const char *closing)
{
    if (!text)
        return;
    fputs(opening, out);
    html_write(out, text);
    fputs(closing, out);
}

static void write_finding(FILE *out, const struct finding *finding)
{
    const char *confidence = confidence_name(finding->confidence);
    fprintf(out, "<article class=\"%s\"><h3>%s <span class=\"faint\">%s</span></h3>\n", confidence,
            finding_kind_name(finding->kind), confidence);
    write_element(out, "<p>", finding->text, "</p>\n");
    for (size_t i = 0; i < finding->evidence.count; i++)
        write_element(out, "<pre>", finding->evidence.items[i], "</pre>\n");
    fputs("<dl>", out);
    write_element(out, "<dt>Suspects<dd>",
                  finding->suspects.count ? ranks_text(&finding->suspects).text : NULL, "\n");
    write_element(out, "<dt>Try<dd>", finding->advice, "\n");
    write_element(out, "<dt>To be sure<dd>", finding->to_settle, "\n");
    fputs("</dl></article>\n", out);
}

static void write_comparison(FILE *out, const json_t *comparison)
{
    const json_t *row, *differences = json_object_get(comparison, "differences");
    size_t i;
    write_element(out, "<h2>Against the other run</h2>\n<p>",
                  json_string_value(json_object_get(comparison, "text")), "</p>\n");
    if (!json_array_size(differences))
        return;
    fputs("<table><tr><th>Difference<th>This run<th>The other\n", out);
    json_array_foreach (differences, i, row) {
        static const char *const keys[] = {"name", "value", "against"};
        for (size_t j = 0; j < COUNT_OF(keys); j++)
            write_element(out, j ? "<td>" : "<tr><td>",
                          json_string_value(json_object_get(row, keys[j])) ?: "not shown", "");
    }
    fputs("</table>\n", out);
}

bool show_write_page(const char *output, const char *title, const struct diagnosis *diagnosis,
                     const struct diagnosis *other, const json_t *comparison, struct error *error)
{
    FILE *out = output_open(output, error);
    if (!out)
        return false;
    write_element(out,
                  "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">"
                  "<meta name=\"viewport\" content=\"width=device-width\">\n<title>",
                  title, "</title>\n");
    fprintf(out, "<style>\n%s</style>\n", page_style);
    write_element(out, "<h1>", title, "</h1>\n<p class=\"faint\">");
    html_print(out, "%lld ranks and %lld collectives, from %s", (long long)diagnosis->rank_count,
               (long long)diagnosis->main->collectives.count, diagnosis->main->header.source);
    fputs(diagnosis->findings.count ? "</p>\n<h2>Findings</h2>\n"
                                    : "</p>\n<p class=\"healthy\">No findings.</p>\n",
          out);
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        write_finding(out, diagnosis->findings.items[i]);
    for (size_t i = 0; i < diagnosis->notes.count; i++)
        write_element(out, "<p class=\"faint\">", diagnosis->notes.items[i], "</p>\n");
    if (comparison)
        write_comparison(out, comparison);
    page_draw_waits(out, diagnosis);
    page_draw_lateness(out, diagnosis);
    page_draw_bandwidth(out, diagnosis, other);
    page_draw_hosts(out, diagnosis);
    return output_commit(out, error);
}
