#include "traces/import/importer.h"

#include "traces/import/inspector.h"
#include "traces/import/lttng.h"
#include "traces/import/nccl_log.h"
#include "traces/import/nccl_tests.h"
#include "traces/import/ras.h"
#include "traces/import/recordings.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define NO_COLLECTIVES                                                                             \
    "shows no collectives: for those, run the job with NCCL_DEBUG=INFO and "                       \
    "NCCL_DEBUG_SUBSYS=INIT,COLL"

struct folder_walk {
    struct importer *importer;
    struct table files; /* by device and inode, since a shell's pattern may name one twice */
    struct error first_refusal;
};

/* Whether to go on. Among other inputs, a file that is of no use is counted and passed over. */
static bool account_for(struct folder_walk *walk, enum reading reading, bool named)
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

static bool visit(struct folder_walk *walk, FTS *tree, FTSENT *entry)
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

static bool read_path(struct folder_walk *walk, const char *path)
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
    if (source == SOURCE_NCCL_TESTS)
        return roster->operations > 0 || table_count(&roster->actors) > 0;
    if (source == SOURCE_NCCL_LOG)
        return roster->operations > 0;
    for (size_t i = 0; i < table_count(&roster->actors); i++)
        if (!((struct actor *)table_value(&roster->actors, i))->dropped)
            return true;
    return false;
}

static bool explain_emptiness(const struct folder_walk *walk, const char *path)
{
    struct error *error = walk->importer->error;
    const char *place = nccl_log_first_place(walk->importer->log);
    if (place)
        return error_set(error, "%sthe NCCL log " NO_COLLECTIVES, place);
    if (*walk->first_refusal.text)
        *error = walk->first_refusal;
    else
        error_set(error, "%s: nothing to import", path);
    return error_set(error,
                     "%s. Expected a job's log, nccl-tests output, a report of NCCL's RAS or "
                     "Inspector, a PyTorch dump, profile or execution trace, or an LTTng or "
                     "Railyard recording",
                     error->text);
}

static bool read_all(struct folder_walk *walk, const char *const *paths, size_t count)
{
    struct importer *importer = walk->importer;
    for (enum source source = 0; source < SOURCES; source++)
        if (!roster_open(&importer->rosters[source], importer->output, importer->error))
            return false;
    if (importer->options->cut_short) {
        struct trace_event fact = fact_of(FACT_CUT_SHORT);
        fact.value = importer->options->cut_short;
        facts_add(&importer->facts, &fact);
        importer_note(importer, "%s", fact.value);
    }
    for (size_t i = 0; i < count; i++)
        if (!read_path(walk, paths[i]))
            return false;
    if (importer->has_too_many_ranks)
        return error_set(importer->error, "%sthe log has a communicator of more than %d ranks",
                         nccl_log_first_place(importer->log), TRACE_MAX_RANKS);
    nccl_log_finish(importer->log);
    inspector_finish(importer->inspector);
    if (importer->facts.overflowed)
        importer_note(importer,
                      "The input has very many warnings or reports: only the first were kept.");
    return nccl_tests_finish(importer->tests) && recordings_survey(importer->recordings);
}

static bool write_all(struct folder_walk *walk, const char *first_path, struct trace_writer *writer)
{
    struct importer *importer = walk->importer;
    bool written = false;
    for (enum source source = 0; source < SOURCES; source++) {
        if (!has_content(importer, source))
            continue;
        if (written && writer)
            importer_note(importer,
                          "Operations come from the %s input; the %s input's are left out.",
                          importer->report->source, source_name(source));
        else if (!importer_write(importer, source, !written, writer))
            return false;
        written = true;
    }
    bool has_log = nccl_log_first_place(importer->log) != NULL;
    if (written)
        return true;
    if (!facts_show_trouble(&importer->facts) &&
        (writer || (!has_log && !table_count(&importer->facts.kept))))
        return importer->traces || explain_emptiness(walk, first_path);
    if (table_count(&importer->rosters[SOURCE_NCCL_LOG].actors))
        importer_note(importer, "The NCCL log " NO_COLLECTIVES ".");
    importer->report->source = importer->facts.counts[FACT_RAS_REPORT]            ? "nccl-ras"
                               : importer->has_test_runs                          ? "nccl-tests"
                               : importer->facts.counts[FACT_TIMEOUT] || !has_log ? "console"
                                                                                  : NULL;
    return importer_write(importer, SOURCE_NCCL_LOG, true, writer);
}

static bool run(struct importer *importer, const char *const *paths, size_t count,
                struct trace_writer *writer)
{
    *importer->report = (struct import_report){0};
    importer->nccl_version = TRACE_NONE;
    importer->rank_files = TABLE_OF(const char *);
    facts_init(&importer->facts);
    importer->log = nccl_log_create(importer);
    importer->tests = nccl_tests_create(importer);
    importer->recordings = recordings_create(importer);
    importer->inspector = inspector_create(importer);
    importer->ras = ras_create(&importer->facts);
    struct folder_walk walk = {.importer = importer};
    bool done = read_all(&walk, paths, count) && write_all(&walk, paths[0], writer);
    table_free(&walk.files);
    table_free(&importer->rank_files);
    nccl_log_destroy(importer->log);
    nccl_tests_destroy(importer->tests);
    recordings_destroy(importer->recordings);
    inspector_destroy(importer->inspector);
    ras_destroy(importer->ras);
    facts_free(&importer->facts);
    for (enum source source = 0; source < SOURCES; source++)
        roster_close(&importer->rosters[source]);
    return done;
}

bool import_each(const char *const *paths, size_t count, const struct import_options *options,
                 const struct import_consumer *consumer, struct import_report *report,
                 struct error *error)
{
    return run(&(struct importer){options, report, error, "/dev/null", .consumer = consumer}, paths,
               count, NULL);
}

bool import_paths(const char *const *paths, size_t count, const char *output,
                  const struct import_options *options, struct import_report *report,
                  struct error *error)
{
    struct trace_writer *writer = trace_writer_open(output, error);
    if (!writer)
        return false;
    if (!run(&(struct importer){options, report, error, .output = output}, paths, count, writer)) {
        trace_writer_discard(writer);
        return false;
    }
    const char *note = *report->notes ? report->notes : NULL;
    return trace_writer_commit(writer, &(struct trace_header){report->ranks, report->source, note},
                               error);
}
