#include "traces/import/importer.h"

#include "traces/import/lttng.h"
#include "traces/import/nccl_log.h"
#include "traces/import/nccl_tests.h"
#include "traces/import/recordings.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *const source_names[SOURCES] = {"record", "flight-recorder", "profiler",
                                                  "nccl-tests", "nccl-log"};

struct walk {
    struct importer *importer;
    struct table files; /* by device and inode, since a shell's pattern may name one twice */
    struct error first_refusal;
};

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

/* Whether to go on. Among other inputs, a file that is of no use is counted and passed over. */
static bool account_for(struct walk *walk, enum reading reading, bool named)
{
    struct importer *importer = walk->importer;
    importer->report->files += reading == READ_TAKEN;
    if (reading == READ_TAKEN || reading == READ_FAILED)
        return reading == READ_TAKEN;
    importer->report->skipped[reading == READ_CUT ? SKIP_CUT_FILE : SKIP_FOREIGN_FILE]++;
    if (reading == READ_CUT || named)
        importer_note(importer, "Skipped %s.", importer->error->text);
    if (!*walk->first_refusal.text)
        walk->first_refusal = *importer->error;
    return true;
}

static bool visit(struct walk *walk, FTS *tree, FTSENT *entry)
{
    struct importer *importer = walk->importer;
    bool named = entry->fts_level == FTS_ROOTLEVEL, added;
    if (named && strcmp(entry->fts_path, "-") == 0)
        return account_for(walk, importer_read_file(importer, "-"), true);
    if (entry->fts_errno || (named && entry->fts_info == FTS_SLNONE))
        return error_set(importer->error, "cannot read %s: %s", entry->fts_path,
                         entry->fts_errno ? strerror(entry->fts_errno) : "a broken link");
    if (entry->fts_info == FTS_D && lttng_is_recording(entry->fts_path)) {
        fts_set(tree, entry, FTS_SKIP);
        return account_for(walk, lttng_read(importer, entry->fts_path), named);
    }
    if (entry->fts_info != FTS_F && !(named && entry->fts_info == FTS_DEFAULT))
        return true;
    table_get(&walk->files, KEY(entry->fts_statp->st_dev, entry->fts_statp->st_ino), &added);
    /* Hidden files in a folder are editors' and file systems' own. */
    if (!added || (!named && *entry->fts_name == '.'))
        return true;
    return account_for(walk, importer_read_file(importer, entry->fts_path), named);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static bool read_path(struct walk *walk, const char *path)
{
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, by_name);
    if (!tree)
        return error_set(walk->importer->error, "cannot read '%s': %m", path);
    bool fine = true;
    for (FTSENT *entry; fine && (entry = fts_read(tree));)
        fine = visit(walk, tree, entry);
    fts_close(tree);
    return fine;
}

static bool has_content(const struct importer *importer, enum source source)
{
    const struct roster *roster = &importer->rosters[source];
    if (source == SOURCE_NCCL_TESTS || source == SOURCE_NCCL_LOG)
        return roster->operations > 0;
    for (size_t i = 0; i < table_count(&roster->actors); i++)
        if (!((struct actor *)table_value(&roster->actors, i))->dropped)
            return true;
    return false;
}

static bool explain_emptiness(const struct walk *walk, const char *path)
{
    struct error *error = walk->importer->error;
    const char *place = nccl_log_first_place(walk->importer->log);
    if (place)
        return error_set(error,
                         "%sthe NCCL log shows no collectives: run the job with "
                         "NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,COLL",
                         place);
    if (*walk->first_refusal.text)
        *error = walk->first_refusal;
    else
        error_set(error, "%s: nothing to import", path);
    return error_set(error,
                     "%s. Expected an NCCL_DEBUG=INFO log, nccl-tests output, a PyTorch "
                     "flight-recorder dump or profile, or an LTTng or Railyard recording",
                     error->text);
}

static struct actor **actors_by_rank(const struct roster *roster, int64_t ranks)
{
    struct actor **actors = must_have(calloc(ranks, sizeof *actors));
    for (size_t i = 0; i < table_count(&roster->actors); i++) {
        struct actor *actor = table_value(&roster->actors, i);
        if (!actor->dropped && actor->rank >= 0 && actor->rank < ranks)
            actors[actor->rank] = actor;
    }
    return actors;
}

static void write_ranks(struct importer *importer, enum source chosen, struct trace_writer *writer)
{
    const int64_t ranks = importer->report->ranks;
    struct actor **own = actors_by_rank(&importer->rosters[chosen], ranks);
    struct roster *log = &importer->rosters[SOURCE_NCCL_LOG];
    bool log_helps = chosen != SOURCE_NCCL_LOG && roster_settle(log, 0, &(struct error){0}) &&
                     !log->guessed && log->ranks <= ranks;
    struct actor **logged = log_helps ? actors_by_rank(log, ranks) : NULL;
    for (int64_t rank = 0; rank < ranks; rank++) {
        const struct actor *actor = own[rank];
        if (logged && logged[rank] && (!actor || !actor->host))
            actor = logged[rank];
        bool absent = !own[rank] && chosen != SOURCE_NCCL_TESTS;
        importer->report->silent_ranks += absent;
        int64_t per_node = importer->options->ranks_per_node;
        if (!actor && !absent && !per_node)
            continue;
        struct trace_event event = trace_event_of(TRACE_RANK);
        event.rank = rank;
        event.state = absent ? TRACE_MISSING : TRACE_FINISHED;
        if (actor) {
            event.host = actor->host;
            event.pid = actor->pid;
            event.device = actor->device;
        }
        char node[32];
        if (!event.host && per_node) {
            snprintf(node, sizeof node, "node%lld", (long long)(rank / per_node));
            event.host = node;
        }
        trace_writer_add(writer, &event);
    }
    free(own);
    free(logged);
}

static void add_closing_notes(struct importer *importer, enum source chosen)
{
    const struct import_report *report = importer->report;
    if (report->silent_ranks)
        importer_note(importer, "The input shows nothing of %lld of the %lld ranks.",
                      (long long)report->silent_ranks, (long long)report->ranks);
    if (chosen == SOURCE_RECORDING && !report->calls)
        importer_note(importer, "No plugin call was recorded: the job stayed within one node, or "
                                "used NCCL's built-in network or a plugin of its own choosing.");
    if (importer->rosters[chosen].guessed)
        importer_note(importer,
                      "The input does not give every rank's number, so ranks are "
                      "numbered by host, GPU and process.%s",
                      chosen == SOURCE_NCCL_LOG ? " Add INIT to NCCL_DEBUG_SUBSYS." : "");
    for (enum source other = chosen + 1; other < SOURCES; other++)
        if (has_content(importer, other))
            importer_note(importer,
                          "Operations come from the %s input; the %s input's are left out.",
                          report->source, source_names[other]);
}

static bool write_trace(struct importer *importer, enum source chosen, struct trace_writer *writer)
{
    struct import_report *report = importer->report;
    struct roster *roster = &importer->rosters[chosen];
    if (chosen == SOURCE_NCCL_TESTS && !nccl_tests_finish(importer->tests))
        return false;
    if (!roster_settle(roster, importer->options->ranks, importer->error))
        return false;
    report->source = report->source ? report->source : source_names[chosen];
    report->ranks = roster->ranks;
    write_ranks(importer, chosen, writer);
    roster_write_groups(roster, importer->nccl_version, writer);
    if (chosen == SOURCE_NCCL_TESTS || chosen == SOURCE_NCCL_LOG)
        nccl_log_write_connections(importer->log, report->ranks, writer);
    if (!roster_write_operations(roster, writer, &report->collectives, importer->error) ||
        (chosen == SOURCE_RECORDING && !recordings_write_calls(importer->recordings, writer)))
        return false;
    add_closing_notes(importer, chosen);
    return true;
}

static bool run(struct walk *walk, const char *const *paths, size_t count,
                struct trace_writer *writer)
{
    struct importer *importer = walk->importer;
    for (enum source source = 0; source < SOURCES; source++)
        if (!roster_open(&importer->rosters[source], importer->output, importer->error))
            return false;
    if (importer->options->cut_short)
        importer_note(importer, "%s", importer->options->cut_short);
    for (size_t i = 0; i < count; i++)
        if (!read_path(walk, paths[i]))
            return false;
    nccl_log_finish(importer->log);
    if (!recordings_survey(importer->recordings))
        return false;
    for (enum source source = 0; source < SOURCES; source++)
        if (has_content(importer, source))
            return write_trace(importer, source, writer);
    return explain_emptiness(walk, paths[0]);
}

bool import_paths(const char *const *paths, size_t count, const char *output,
                  const struct import_options *options, struct import_report *report,
                  struct error *error)
{
    *report = (struct import_report){0};
    struct trace_writer *writer = trace_writer_open(output, error);
    if (!writer)
        return false;
    struct importer importer = {options,
                                report,
                                error,
                                output,
                                .nccl_version = TRACE_NONE,
                                .rank_files = TABLE_OF(const char *)};
    importer.log = nccl_log_create(&importer);
    importer.tests = nccl_tests_create(&importer);
    importer.recordings = recordings_create(&importer);
    struct walk walk = {.importer = &importer};
    bool done = run(&walk, paths, count, writer);
    table_free(&walk.files);
    table_free(&importer.rank_files);
    nccl_log_destroy(importer.log);
    nccl_tests_destroy(importer.tests);
    recordings_destroy(importer.recordings);
    for (enum source source = 0; source < SOURCES; source++)
        roster_close(&importer.rosters[source]);
    if (!done) {
        trace_writer_discard(writer);
        return false;
    }
    const char *note = *report->notes ? report->notes : NULL;
    return trace_writer_commit(writer, &(struct trace_header){report->ranks, report->source, note},
                               error);
}
