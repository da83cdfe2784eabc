#include "conformance/report/page.h"

#include "common/html.h"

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

void page_begin(FILE *out, const char *command, const char *subject)
{
    fputs("<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width\">\n<title>",
          out);
    html_print(out, "Railyard %s: %s", command, subject);
    fprintf(out, "</title>\n<style>\n%s</style>\n<h1>", style);
    html_write(out, subject);
    fputs("</h1>\n", out);
}

void junit_begin(FILE *out, const char *command, const char *subject, struct junit_totals totals)
{
    char counts[128];
    snprintf(counts, sizeof counts, "tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" time=\"%.3f\"",
             totals.tests, totals.failures, totals.errors, totals.seconds);
    fprintf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n", counts);
    fprintf(out, "<testsuite %s skipped=\"%zu\" name=\"", counts, totals.skipped);
    html_print(out, "railyard %s: %s", command, subject);
    fputs("\">\n", out);
}

void junit_no_verdict(FILE *out, const char *cause)
{
    fputs("<testcase classname=\"railyard\" name=\"verdict\"><error message=\"", out);
    html_print(out, "no verdict: %s", cause);
    fputs("\"/></testcase>\n", out);
}

void junit_end(FILE *out)
{
    fputs("</testsuite>\n</testsuites>\n", out);
}
