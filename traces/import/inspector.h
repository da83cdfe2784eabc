/* NCCL Inspector's JSON: a line for each timed operation of each rank. */
#ifndef RAILYARD_TRACES_IMPORT_INSPECTOR_H
#define RAILYARD_TRACES_IMPORT_INSPECTOR_H

#include "traces/import/importer.h"

#define INSPECTOR_MARK "\"inspector_output_format_version\""

struct inspector *inspector_create(struct importer *importer);
void inspector_destroy(struct inspector *inspector);

/* False if the line is not Inspector's. */
bool inspector_line(struct inspector *inspector, const char *line);
void inspector_finish(struct inspector *inspector);

#endif
