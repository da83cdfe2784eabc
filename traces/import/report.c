#include "traces/import/import.h"

#include <string.h>

static const struct {
    const char *key, *text;
} skips[SKIP_KINDS] = {
    [SKIP_FOREIGN_LINE] = {"foreign_lines", "lines of other programs"},
    [SKIP_DAMAGED_LINE] = {"damaged_lines", "cut or damaged lines"},
    [SKIP_FOREIGN_FILE] = {"foreign_files", "files of other kinds"},
    [SKIP_CUT_FILE] = {"cut_files", "files cut short"},
    [SKIP_OTHER_EVENT] = {"other_events", "events that are no NCCL operation, or repeat one"},
    [SKIP_UNKNOWN_OPERATION] = {"unknown_operations", "operations of unknown kind"},
};

const char *import_skip_key(enum import_skip skip)
{
    return skips[skip].key;
}

void import_print_report(FILE *out, const struct import_report *report, const char *output)
{
    fprintf(out, "%s: %lld ranks, %lld collectives, %lld calls, from %lld %s file%s\n", output,
            (long long)report->ranks, (long long)report->collectives, (long long)report->calls,
            (long long)report->files, report->source, report->files == 1 ? "" : "s");
    for (int skip = 0; skip < SKIP_KINDS; skip++)
        if (report->skipped[skip])
            fprintf(out, "  skipped %lld %s\n", (long long)report->skipped[skip], skips[skip].text);
    for (const char *note = report->notes; *note; note = strchr(note, '\n') + 1)
        fprintf(out, "  %.*s\n", (int)strcspn(note, "\n"), note);
}
