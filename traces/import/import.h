/* Turns other tools' output, and the recorder's files, into one trace. */
#ifndef RAILYARD_TRACES_IMPORT_IMPORT_H
#define RAILYARD_TRACES_IMPORT_IMPORT_H

#include "common/output.h"
#include "traces/format/trace.h"

struct import_options {
    int64_t ranks;          /* 0 to take it from the input */
    int64_t ranks_per_node; /* for ranks whose host it does not give, or 0 */
    enum trace_op op;       /* of nccl-tests tables that do not show theirs */
    const char *cut_short;  /* a sentence on why the input lacks its end, or NULL */
};

/* What was left out, for the user. */
enum import_skip {
    SKIP_FOREIGN_LINE,
    SKIP_DAMAGED_LINE,
    SKIP_FOREIGN_FILE,
    SKIP_CUT_FILE,
    SKIP_OTHER_EVENT,
    SKIP_UNKNOWN_OPERATION,
    SKIP_KINDS
};

struct import_report {
    const char *source;
    int64_t files, ranks, silent_ranks; /* the last: those of which the input shows nothing */
    int64_t collectives, calls;
    int64_t skipped[SKIP_KINDS];
    char notes[4096]; /* a line each */
};

/* Paths are files or folders. On failure nothing is written. */
bool import_paths(const char *const *paths, size_t count, const char *output,
                  const struct import_options *options, struct import_report *report,
                  struct error *error);

/* Takes traces without their being written: `begin`, and then each event. */
struct import_consumer {
    void (*begin)(void *context, const struct trace_header *header);
    void (*take)(void *context, const struct trace_event *event);
    void *context;
};

/* Gives a trace for each kind of input, and each trace among the files. It guesses where
 * import_paths would ask for an option, and takes a log that shows neither operations nor trouble.
 */
bool import_each(const char *const *paths, size_t count, const struct import_options *options,
                 const struct import_consumer *consumer, struct import_report *report,
                 struct error *error);

/* Any input as a trace that can be read many times. */
struct trace_file {
    const char *path; /* the input itself if that is one trace, or else the temporary's */
    struct temporary temporary;
    struct import_report report; /* zeroed if nothing had to be imported */
};

/* On failure there is nothing to close. */
bool trace_file_open(struct trace_file *file, const char *const *paths, size_t count,
                     const struct import_options *options, struct error *error);
void trace_file_close(struct trace_file *file);

/* Its name in JSON. */
const char *import_skip_key(enum import_skip skip);
void import_print_report(FILE *out, const struct import_report *report, const char *output);

#endif
