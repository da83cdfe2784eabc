#include "conformance/abi/report.h"

#include "common/html.h"
#include "conformance/report/page.h"
#include "conformance/report/words.h"

#include <stdlib.h>
#include <string.h>

static const char *field(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name)) ?: "";
}

static int version_of(const json_t *change)
{
    return (int)json_integer_value(json_object_get(change, "abi"));
}

static bool is(const json_t *change, const char *kind)
{
    return strcmp(field(change, "kind"), kind) == 0;
}

static bool was_not_reached(const json_t *change)
{
    return strcmp(field(change, "now"), ABI_NOT_REACHED) == 0;
}

/* Of one version, or with 0 of all. */
static int count_failures(json_t *changes, int version)
{
    int failures = 0;
    size_t index;
    json_t *change;
    json_array_foreach (changes, index, change)
        failures += (is(change, "changed") || is(change, "removed")) &&
                    (!version || version_of(change) == version);
    return failures;
}

bool abi_any_version_works(json_t *survey)
{
    const char *version;
    json_t *rows;
    json_object_foreach (survey, version, rows)
        if (strcmp(field(rows, "getProperties"), "ok") == 0)
            return true;
    return false;
}

static bool table_passes(const struct abi_report *report)
{
    if (report->table == INTERFACE_NET && !abi_any_version_works(report->survey))
        return false;
    if (report->baseline)
        return count_failures(report->changes, 0) == 0;
    return report->saving || json_array_size(report->findings) == 0;
}

bool abi_report_passes(const struct abi_report *report)
{
    while (report && table_passes(report))
        report = report->next;
    return !report;
}

static bool same_row(const json_t *one, const json_t *other)
{
    return is(other, "changed") && !was_not_reached(other) &&
           abi_row_find(field(one, "row")) == abi_row_find(field(other, "row"));
}

/* The row's change for the version's first device that has one, if it is that. */
static bool leads_its_devices(json_t *changes, size_t index)
{
    json_t *change = json_array_get(changes, index);
    for (size_t i = index; i-- > 0 && is(json_array_get(changes, i), "changed");)
        if (version_of(json_array_get(changes, i)) == version_of(change))
            return !same_row(change, json_array_get(changes, i));
    return true;
}

static bool same_change(const json_t *one, const json_t *other)
{
    static const char *const names[] = {"row", "was", "now", "cause"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(field(one, names[i]), field(other, names[i])) != 0)
            return false;
    return true;
}

/* Once for all versions that changed alike, and for all devices. */
static void print_change(FILE *out, const struct abi_report *report, size_t index, int only)
{
    json_t *change = json_array_get(report->changes, index), *other;
    unsigned versions = 0;
    int devices = 0;
    size_t at;
    json_array_foreach (report->changes, at, other) {
        if (!same_row(change, other) || (only && version_of(other) != only))
            continue;
        devices += version_of(other) == version_of(change);
        if (same_change(change, other) && leads_its_devices(report->changes, at)) {
            if (at < index)
                return;
            versions |= 1U << version_of(other);
        }
    }
    const char *id = field(change, "row"), *now = field(change, "now");
    const char *exact = abi_value(report->survey, phrase("%d", version_of(change)).text, id);
    fprintf(out, "  %s changed in %s\n    %s%s\n", words_versions(versions).text,
            field(change, "cause"), id,
            devices > 1 ? phrase(", and %d more device%s", devices - 1, devices > 2 ? "s" : "").text
                        : "");
    fprintf(out, "    - %s\n    + %s", field(change, "was"), now);
    fprintf(out, strcmp(now, exact) == 0 ? "\n" : " (%s)\n", exact);
    if (*field(change, "detail"))
        fprintf(out, "      %s\n", field(change, "detail"));
}

/* Of one version, or with 0 of all. */
static void print_changes(FILE *out, const struct abi_report *report, int only)
{
    int unreached[INTERFACE_NEWEST + 1] = {0};
    size_t index;
    json_t *change;
    json_array_foreach (report->changes, index, change) {
        const char *row = field(change, "row");
        if (only && version_of(change) != only)
            continue;
        if (!is(change, "changed"))
            fprintf(out, "  v%d %s%s%s\n", version_of(change), field(change, "kind"),
                    *row ? ": " : "", row);
        else if (was_not_reached(change))
            unreached[version_of(change)]++;
        else if (leads_its_devices(report->changes, index))
            print_change(out, report, index, only);
    }
    for (int version = 0; version <= INTERFACE_NEWEST; version++)
        if (unreached[version])
            fprintf(out, "  v%d: %d later rows were not reached\n", version, unreached[version]);
}

static void print_settings(FILE *out, const char *lead, json_t *settings)
{
    size_t index;
    json_t *setting;
    fputs(lead, out);
    json_array_foreach (settings, index, setting)
        fprintf(out, " %s", json_string_value(setting) ?: "");
    fputs(json_array_size(settings) ? "\n" : " none\n", out);
}

static void print_caveats(FILE *out, const struct abi_report *report)
{
    const struct abi_baseline *baseline = report->baseline;
    json_t *then = json_object_get(baseline->document, "settings"), *now = abi_settings();
    if (then && !json_equal(then, now) && count_failures(report->changes, 0)) {
        print_settings(out, "The plugin's variables were:", then);
        print_settings(out, "They are now:", now);
    }
    json_decref(now);
    if (baseline->format == 1)
        fputs("This baseline is of format 1. Saved again, it would add every device's exact "
              "properties, the NICs\nthat carry the bytes, GPU and DMA-BUF registrations, flushes, "
              "wide sizes and tags, closing and errors.\n",
              out);
    else if (!baseline->same_world)
        fputs("This baseline was saved in another world or on another platform, so the host's "
              "values and\nthe effects on the fabric are not compared.\n",
              out);
}

static void print_comparison(FILE *out, const struct abi_report *report)
{
    int failures = count_failures(report->changes, 0);
    fprintf(out, "Against %s:\n", report->against);
    print_changes(out, report, 0);
    if (failures == 0)
        fputs("No version in the baseline has changed.\n", out);
    else
        fprintf(out, "%d changed or removed. If that is meant, save the baseline again.\n",
                failures);
    print_caveats(out, report);
}

static void print_findings(FILE *out, const struct abi_report *report)
{
    const char *version;
    size_t index;
    json_t *each;
    json_object_foreach (report->survey, version, each)
        if (json_is_null(each))
            fprintf(out, "v%s unchecked: this railyard knows v%d to v%d\n", version, PLUGIN_OLDEST,
                    PLUGIN_NEWEST);
    json_array_foreach (report->findings, index, each)
        fprintf(out, "! %s: %s%s\n", field(each, "row"), field(each, "text"),
                report->saving && is(each, "unstable") ? "; such a value is not saved" : "");
    if (index == 0)
        fputs("The ABI explains every difference between the checked versions.\n", out);
    else
        fprintf(out,
                "%zu flagged: broken, unstable, or a difference that the ABI does not explain.\n",
                index);
}

static void print_text(FILE *out, const struct abi_report *report)
{
    bool changed = report->baseline && count_failures(report->changes, 0);
    if (changed) {
        print_comparison(out, report);
        fputc('\n', out);
    }
    abi_print_table(out, report->table, report->survey, report->findings);
    fputc('\n', out);
    print_findings(out, report);
    if (report->baseline && !changed)
        print_comparison(out, report);
    else if (changed)
        fprintf(out, "Not as in %s: the changes are listed above the table.\n", report->against);
}

void abi_report_text(FILE *out, const void *argument)
{
    const struct abi_report *report = argument;
    fprintf(out, "%s, %s\n", report->plugin, report->world);
    for (; report; report = report->next) {
        if (report->table != INTERFACE_NET)
            fprintf(out, "\nThe %s tables\n", plugin_interfaces[report->table].name);
        fputc('\n', out);
        print_text(out, report);
    }
}

static void print_test_case(FILE *out, const struct abi_report *report, const char *name,
                            int version, bool fails)
{
    fprintf(out, "<testcase classname=\"abi\" name=\"%s%s%s\">",
            report->table ? plugin_interfaces[report->table].name : "", report->table ? " " : "",
            name);
    if (fails) {
        fprintf(out, "<failure message=\"%s\">",
                version ? "changed since the baseline" : "flagged");
        FILE *text = html_open(out);
        if (version)
            print_changes(text, report, version);
        else
            print_findings(text, report);
        fclose(text);
        fputs("</failure>", out);
    }
    fputs("</testcase>\n", out);
}

/* A test case for each version of the baseline, and one for the survey as a whole. Without `out`
 * they are only counted. */
static void print_test_cases(FILE *out, const struct abi_report *report,
                             struct junit_totals *totals)
{
    json_t *saved = report->baseline ? report->baseline->survey : NULL, *rows;
    bool flagged = !table_passes(report) && !count_failures(report->changes, 0);
    totals->tests += 1 + json_object_size(saved);
    totals->failures += flagged;
    const char *key;
    json_object_foreach (saved, key, rows) {
        int version = (int)strtol(key, NULL, 10);
        bool changed = count_failures(report->changes, version);
        totals->failures += changed;
        if (out)
            print_test_case(out, report, phrase("v%d is as in the baseline", version).text, version,
                            changed);
    }
    if (out)
        print_test_case(out, report, saved ? "some version works" : "the versions agree", 0,
                        flagged);
}

void abi_report_junit(FILE *out, const void *argument)
{
    const struct abi_report *first = argument;
    struct phrase subject = phrase("%s, %s", basename(first->plugin), first->world);
    struct junit_totals totals = {0};
    for (const struct abi_report *report = first; report; report = report->next)
        print_test_cases(NULL, report, &totals);
    junit_begin(out, "abi", subject.text, totals);
    for (const struct abi_report *report = first; report; report = report->next)
        print_test_cases(out, report, &totals);
    junit_end(out);
}

static bool has_changed(json_t *changes, const char *version, const struct abi_row *row)
{
    size_t index;
    json_t *change;
    json_array_foreach (changes, index, change)
        if (version_of(change) == strtol(version, NULL, 10) && is(change, "changed") &&
            !was_not_reached(change) && abi_row_find(field(change, "row")) == row)
            return true;
    return false;
}

static void print_html_row(FILE *out, const struct abi_report *report, const struct abi_row *row)
{
    const char *version;
    json_t *rows;
    fprintf(out, "<tr><th scope=\"row\">%s</th>", row->id);
    json_object_foreach (report->survey, version, rows) {
        bool changed = has_changed(report->changes, version, row);
        fprintf(out, "<td%s>",
                changed                                 ? " class=\"fail\""
                : abi_is_flagged(report->findings, row) ? " class=\"missed\""
                                                        : "");
        html_write(out, field(rows, row->id));
        fputs("</td>", out);
    }
    fputs("</tr>\n", out);
}

static void print_html_table(FILE *out, const struct abi_report *report)
{
    const char *version;
    json_t *rows;
    if (report->table != INTERFACE_NET)
        fprintf(out, "<h2>The %s tables</h2>\n", plugin_interfaces[report->table].name);
    fputs("<pre>", out);
    FILE *text = html_open(out);
    if (report->baseline)
        print_comparison(text, report);
    print_findings(text, report);
    fclose(text);
    fputs("</pre>\n<div class=\"scroll\"><table><thead><tr><th>Device 0</th>", out);
    json_object_foreach (report->survey, version, rows)
        fprintf(out, "<th>v%s</th>", version);
    fputs("</tr></thead><tbody>\n", out);
    for (const struct abi_row *row = abi_rows; row->id; row++)
        if (row->table == report->table)
            print_html_row(out, report, row);
    fputs("</tbody></table></div>", out);
}

void abi_report_html(FILE *out, const void *argument)
{
    const struct abi_report *report = argument;
    page_begin(out, "abi", basename(report->plugin));
    fputs("<p class=\"dim\">", out);
    html_print(out, "Railyard %s; %s", RAILYARD_VERSION, report->world);
    fprintf(out, "</p>\n<p class=\"totals\">%s</p>\n",
            abi_report_passes(report) ? "passed" : "failed");
    for (; report; report = report->next)
        print_html_table(out, report);
    fputs("</html>\n", out);
}
