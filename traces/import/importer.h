/* What the readers of each kind of input share. */
#ifndef RAILYARD_TRACES_IMPORT_IMPORTER_H
#define RAILYARD_TRACES_IMPORT_IMPORTER_H

#include "traces/import/facts.h"
#include "traces/import/import.h"
#include "traces/text/input.h"
#include "traces/text/value.h"

/* Where several kinds describe one job, the earliest gives the operations and the rest the hosts.
 */
enum source {
    SOURCE_RECORDING,
    SOURCE_FLIGHT_RECORDER,
    SOURCE_PROFILER,
    SOURCE_NCCL_TESTS,
    SOURCE_INSPECTOR,
    SOURCE_EXECUTION_TRACE,
    SOURCE_NCCL_LOG,
    SOURCES
};

enum reading {
    READ_TAKEN,
    READ_FOREIGN, /* of no kind that we read */
    READ_CUT,     /* ends too early to be of use */
    READ_FAILED
};

struct importer {
    const struct import_options *options;
    struct import_report *report;
    struct error *error;
    const char *output;
    const struct import_consumer *consumer; /* or NULL, where one trace is written */
    struct facts facts;
    bool has_test_runs, has_too_many_ranks;
    int64_t traces; /* among the files, which only a consumer takes */
    struct roster rosters[SOURCES];
    struct table rank_files; /* the path that has each rank */
    int64_t nccl_version;    /* as in a trace */
    struct nccl_log *log;
    struct nccl_tests *tests;
    struct recordings *recordings;
    struct inspector *inspector;
    struct ras *ras;
};

/* Adds a line to the report, once. */
void importer_note(struct importer *importer, const char *format, ...) PRINTF_LIKE(2, 3);

/* From a text such as "2.27.3+cuda12.8", or NULL. */
void importer_set_version(struct importer *importer, const char *text);

enum {
    TRACE_HEAD = 1024
};

/* From a file's first TRACE_HEAD bytes. */
bool is_trace(const char *head);
/* Tells a file's kind from its first bytes, and reads it. All but READ_TAKEN set the error. */
enum reading importer_read_file(struct importer *importer, const char *path);

/* Writes one kind's operations, and every fact if `with_facts`. A NULL writer means the consumer.
 */
bool importer_write(struct importer *importer, enum source source, bool with_facts,
                    struct trace_writer *writer);
const char *source_name(enum source source);

/* Gives a rank to the actor of a file, unless another file has that rank. */
bool importer_claim_rank(struct importer *importer, struct roster *roster, struct actor *actor,
                         int64_t rank);

#endif
