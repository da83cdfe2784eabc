/* Merges the files of recorded processes. Each is read three times: for communicators and
 * connections, for collectives, and, once ranks are settled, for calls. */
#ifndef RAILYARD_TRACES_IMPORT_RECORDINGS_H
#define RAILYARD_TRACES_IMPORT_RECORDINGS_H

#include "traces/import/importer.h"
#include "traces/record/record.h"

struct recordings *recordings_create(struct importer *importer);
void recordings_destroy(struct recordings *recordings);

enum reading recordings_add_file(struct recordings *recordings, const char *path);
/* For a process that has no file of ours. */
bool recordings_add_record(struct recordings *recordings, const char *host, int64_t pid,
                           const struct record *record);

/* Fills the roster, after every file has been added. */
bool recordings_survey(struct recordings *recordings);
bool recordings_write_calls(struct recordings *recordings, struct trace_writer *writer);

#endif
