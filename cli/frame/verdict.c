/* The reports of the commands that give a verdict, and what they say when there is none. */
#include "cli/cli.h"
#include "common/html.h"
#include "common/output.h"
#include "conformance/report/page.h"

#include <string.h>
#include <sys/stat.h>

struct missing_verdict {
    const char *command, *cause;
};

static void write_junit(FILE *out, const void *argument)
{
    const struct missing_verdict *absence = argument;
    junit_begin(out, absence->command, "no verdict", (struct junit_totals){1, .errors = 1});
    junit_no_verdict(out, absence->cause);
    junit_end(out);
}

static void write_html(FILE *out, const void *argument)
{
    const struct missing_verdict *absence = argument;
    page_begin(out, absence->command, "no verdict");
    fputs("<pre>", out);
    html_write(out, absence->cause);
    fputs("</pre></html>\n", out);
}

static void write_json(FILE *out, const void *argument)
{
    const struct missing_verdict *absence = argument;
    json_t *document =
        json_pack("{ss so}", "verdict", "no verdict", "reason", cli_json_text(absence->cause));
    json_dumpf(document, out, JSON_INDENT(2));
    fputc('\n', out);
    json_decref(document);
}

int cli_write_report(const char *path, cli_report *report, const void *subject, int status)
{
    struct error error;
    if (!path || !world_is_leader())
        return status;
    FILE *out = output_open(path, &error);
    if (out)
        report(out, subject);
    return out && output_commit(out, &error) ? status : cli_bad_input("%s", error.text);
}

static bool is_file(const char *path)
{
    struct stat status;
    return path && strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

void cli_withdraw_reports(const struct cli_reports *reports)
{
    struct missing_verdict absence = {reports->command, "the run began, and did not finish"};
    cli_write_report(is_file(reports->junit) ? reports->junit : NULL, write_junit, &absence, 0);
    cli_write_report(is_file(reports->html) ? reports->html : NULL, write_html, &absence, 0);
    cli_write_report(is_file(reports->json) ? reports->json : NULL, write_json, &absence, 0);
}

int cli_no_verdict(const struct cli_reports *reports, const char *cause)
{
    struct missing_verdict absence = {reports->command, cause};
    int status = cli_bad_input("%s", cause);
    cli_write_report(reports->junit, write_junit, &absence, status);
    cli_write_report(reports->html, write_html, &absence, status);
    return cli_write_report(reports->json, write_json, &absence, status);
}

FILE *cli_text_beside(const struct cli_call *call, const struct cli_reports *reports)
{
    bool taken = strcmp(reports->junit ?: "", "-") == 0 || strcmp(reports->html ?: "", "-") == 0;
    return taken && world_is_leader() ? stderr : call->out;
}
