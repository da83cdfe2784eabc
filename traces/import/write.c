/* Turns a roster into a trace's lines. */
#include "traces/import/importer.h"

#include "traces/import/nccl_log.h"
#include "traces/import/recordings.h"

#include <stdlib.h>

static const struct actor **actors_by_rank(const struct roster *roster, int64_t ranks)
{
    const struct actor **actors = must_have(calloc(ranks, sizeof *actors));
    for (size_t i = 0; roster && i < table_count(&roster->actors); i++) {
        const struct actor *actor = table_value(&roster->actors, i);
        if (!actor->dropped && actor->rank >= 0 && actor->rank < ranks)
            actors[actor->rank] = actor;
    }
    return actors;
}

/* The host that some rank of its block names, or else one made up. */
static const char *host_of_block(const struct actor **actors, int64_t ranks, int64_t first,
                                 int64_t width, char *made_up, size_t size)
{
    for (int64_t rank = first; rank < first + width && rank < ranks; rank++)
        if (actors[rank] && actors[rank]->host)
            return actors[rank]->host;
    snprintf(made_up, size, "node%lld", (long long)(first / width));
    return made_up;
}

/* Returns the number of ranks of which this source has nothing. */
static int64_t write_ranks(struct importer *importer, enum source source, const struct roster *log,
                           int64_t ranks, struct trace_writer *writer)
{
    const struct roster *roster = &importer->rosters[source];
    const struct actor **own = actors_by_rank(roster, ranks), **best = actors_by_rank(log, ranks);
    for (int64_t rank = 0; rank < ranks; rank++)
        if (own[rank] && (own[rank]->host || !best[rank]))
            best[rank] = own[rank];
    int64_t width = importer->options->ranks_per_node ?: roster->ranks_per_node, silent = 0;
    const char *block_host = NULL;
    char made_up[32];
    for (int64_t rank = 0; rank < ranks; rank++) {
        bool absent = !own[rank] && source != SOURCE_NCCL_TESTS && table_count(&roster->actors);
        silent += absent;
        if (width && rank % width == 0)
            block_host = host_of_block(best, ranks, rank, width, made_up, sizeof made_up);
        struct trace_event event = trace_event_of(TRACE_RANK);
        event.rank = rank;
        event.state = absent ? TRACE_MISSING : TRACE_FINISHED;
        event.host = best[rank] && best[rank]->host ? best[rank]->host : block_host;
        if (best[rank]) {
            event.pid = best[rank]->pid;
            event.device = best[rank]->device;
            event.name = best[rank]->gpu;
        }
        if (best[rank] || absent || width)
            trace_writer_add(writer, &event);
    }
    free(own);
    free(best);
    return silent;
}

static void add_closing_notes(struct importer *importer, enum source source)
{
    const struct import_report *report = importer->report;
    if (report->silent_ranks)
        importer_note(importer, "The input shows nothing of %lld of the %lld ranks.",
                      (long long)report->silent_ranks, (long long)report->ranks);
    if (source == SOURCE_RECORDING && !report->calls)
        importer_note(importer, "No plugin call was recorded: the job stayed within one node, or "
                                "used NCCL's built-in network or a plugin of its own choosing.");
    if (importer->rosters[source].guessed)
        importer_note(importer,
                      "The input does not give every rank's number, so ranks are "
                      "numbered by host, GPU and process.%s",
                      source == SOURCE_NCCL_LOG ? " Add INIT to NCCL_DEBUG_SUBSYS." : "");
}

/* NCCL's log, if it surely knows its processes' ranks. */
static const struct roster *helpful_log(struct importer *importer, enum source source,
                                        int64_t ranks)
{
    struct roster *log = &importer->rosters[SOURCE_NCCL_LOG];
    bool settled = source == SOURCE_NCCL_LOG || roster_settle(log, 0, &(struct error){0});
    return settled && !log->guessed && log->ranks <= ranks ? log : NULL;
}

static bool write_lines(struct importer *importer, enum source source, bool with_facts,
                        int64_t ranks, struct trace_writer *writer)
{
    struct import_report *report = importer->report;
    struct roster *roster = &importer->rosters[source];
    const struct roster *log = helpful_log(importer, source, ranks);
    int64_t silent = write_ranks(importer, source, log, ranks, writer), collectives = 0;
    if (with_facts)
        facts_write(&importer->facts, log, ranks, writer);
    roster_write_groups(roster, importer->nccl_version, writer);
    if (source == SOURCE_NCCL_LOG || (source == SOURCE_NCCL_TESTS && table_count(&roster->groups)))
        nccl_log_write_connections(importer->log, ranks, writer);
    if (!roster_write_operations(roster, writer, &collectives, importer->error) ||
        (source == SOURCE_RECORDING && !recordings_write_calls(importer->recordings, writer)))
        return false;
    if (with_facts) {
        report->ranks = ranks;
        report->silent_ranks = silent;
        report->collectives = collectives;
        add_closing_notes(importer, source);
    }
    return true;
}

bool importer_write(struct importer *importer, enum source source, bool with_facts,
                    struct trace_writer *writer)
{
    struct import_report *report = importer->report;
    struct roster *roster = &importer->rosters[source];
    if (!roster_settle(roster, importer->options->ranks, importer->error))
        return false;
    int64_t ranks = importer->facts.ranks > roster->ranks ? importer->facts.ranks : roster->ranks;
    report->source = report->source ? report->source : source_name(source);
    if (writer)
        return write_lines(importer, source, with_facts, ranks, writer);
    const struct import_consumer *consumer = importer->consumer;
    consumer->begin(
        consumer->context,
        &(struct trace_header){ranks, .source = with_facts ? report->source : source_name(source)});
    writer = trace_writer_to(consumer->take, consumer->context);
    bool written = write_lines(importer, source, with_facts, ranks, writer);
    trace_writer_discard(writer);
    return written;
}
