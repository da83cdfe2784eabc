/* Versions across, behaviour down. A value is printed once, with dots over the versions that share
 * it. */
#include "common/terminal.h"
#include "conformance/abi/report.h"

#include <string.h>
#include <sys/param.h>

enum {
    LABEL_WIDTH = 25,
    CELLS_WIDTH = 72,
    NARROWEST = 6,
    WIDEST = 20
};

static void print_run(FILE *out, const char *value, int width, bool spans, bool last)
{
    int length = (int)strlen(value);
    if (!last && length >= width) {
        fprintf(out, "%.*s~ ", width - 2, value);
        return;
    }
    fputs(value, out);
    if (last && !spans)
        return;
    for (int at = length; at < width - last; at++)
        fputc(spans && at > length && at < width - 1 ? '.' : ' ', out);
}

static void print_row(FILE *out, const char *const *values, int count, int width)
{
    for (int first = 0, end; first < count; first = end) {
        end = first + 1;
        while (values[first] && end < count && values[end] &&
               strcmp(values[first], values[end]) == 0)
            end++;
        print_run(out, values[first] ?: "-", (end - first) * width, end - first > 1, end == count);
    }
}

bool abi_is_flagged(json_t *findings, const struct abi_row *row)
{
    size_t index;
    json_t *finding;
    json_array_foreach (findings, index, finding)
        if (abi_row_find(json_string_value(json_object_get(finding, "row"))) == row)
            return true;
    return false;
}

void abi_print_table(FILE *out, enum plugin_interface table, json_t *survey, json_t *findings)
{
    const char *version, *versions[PLUGIN_MAX_VERSIONS], *values[PLUGIN_MAX_VERSIONS];
    json_t *answers;
    int count = 0;
    json_object_foreach (survey, version, answers)
        if (json_is_object(answers))
            versions[count++] = version;
    int width = MIN(MAX(CELLS_WIDTH / MAX(count, 1), NARROWEST), WIDEST);

    fprintf(out, "%s%*s", colour(out, COLOUR_BOLD), LABEL_WIDTH + 2, "");
    for (int i = 0; i < count; i++)
        fprintf(out, "v%-*s", i + 1 < count ? width - 1 : 0, versions[i]);
    fprintf(out, "%s\n", colour(out, COLOUR_OFF));

    for (const struct abi_row *row = abi_rows; row->id; row++) {
        if (row->table != table)
            continue;
        bool any = false, flagged = abi_is_flagged(findings, row);
        for (int i = 0; i < count; i++)
            any |= (values[i] = abi_value(survey, versions[i], row->id)) != NULL;
        if (row->flags & ROW_NEW_BLOCK)
            fputc('\n', out);
        if (!any)
            continue;
        fprintf(out, "%s%c %-*s", flagged ? colour(out, COLOUR_RED) : "", flagged ? '!' : ' ',
                LABEL_WIDTH, row->id);
        print_row(out, values, count, width);
        fprintf(out, "%s\n", flagged ? colour(out, COLOUR_OFF) : "");
    }
}
