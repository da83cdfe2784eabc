#include "traces/import/importer.h"

#include <string.h>

void importer_note(struct importer *importer, const char *format, ...)
{
    char note[512], *notes = importer->report->notes;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    size_t used = strlen(notes), room = sizeof importer->report->notes - used;
    if (!strstr(notes, note) && strlen(note) + 1 < room)
        snprintf(notes + used, room, "%s\n", note);
}

bool importer_claim_rank(struct importer *importer, struct roster *roster, struct actor *actor,
                         int64_t rank)
{
    if (rank >= TRACE_MAX_RANKS)
        return error_set(importer->error, "%s: the rank is not below %d", actor->path,
                         TRACE_MAX_RANKS);
    const char **owner = table_get(&importer->rank_files, KEY((intptr_t)roster, rank), NULL);
    if (*owner)
        return error_set(importer->error,
                         "%s and %s are both of rank %lld: import one job, or one "
                         "moment of it, at a time",
                         *owner, actor->path, (long long)rank);
    *owner = actor->path;
    actor->rank = rank;
    return true;
}

void importer_set_version(struct importer *importer, const char *text)
{
    unsigned major, minor, patch;
    if (text && sscanf(text, "%1u.%2u.%2u", &major, &minor, &patch) == 3 && major < 10 &&
        minor < 100 && patch < 100)
        importer->nccl_version = major * 10000 + minor * 100 + patch;
}

const char *source_name(enum source source)
{
    static const char *const names[SOURCES] = {"record",     "flight-recorder", "profiler",
                                               "nccl-tests", "nccl-inspector",  "execution-trace",
                                               "nccl-log"};
    return names[source];
}
