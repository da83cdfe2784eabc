/* A replay's result as a JSON document, and that document as tables. */
#ifndef RAILYARD_TRACES_REPLAY_REPORT_H
#define RAILYARD_TRACES_REPLAY_REPORT_H

#include "common/quantile.h"
#include "traces/replay/replay.h"

#include <jansson.h>

enum {
    REPORT_VERSION = 1
};

json_t *report_build(const struct job *job, const struct plan *plan,
                     const struct replay_options *options, const struct replay_result *result);

/* In the manner of nccl-tests. */
void report_print(FILE *out, const json_t *report);
void report_print_comparison(FILE *out, const json_t *first, const json_t *second);
/* Reads what `replay --json` wrote for a run that passed. NULL on failure. */
json_t *report_load(const char *path, struct error *error);

/* Writes the job's collectives with the times that the run measured. */
bool report_save_trace(const char *path, const struct plan *plan,
                       const struct replay_result *result, struct error *error);

/* For a live run: takes the list of its real hosts, which then count as its nodes. */
void report_place_on_hosts(json_t *report, json_t *hosts);

#endif
