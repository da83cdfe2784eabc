/* Runs a command under the recorder, and merges what its processes wrote. Many tasks of one job
 * may do so with the same output: the last to end merges. */
#ifndef RAILYARD_TRACES_RECORDER_RECORDER_H
#define RAILYARD_TRACES_RECORDER_RECORDER_H

#include "traces/import/import.h"
#include "traces/recorder/parts.h"

struct recorder {
    const char *output;
    const char *plugin; /* may be NULL */
    uint64_t limit;     /* 0 for the default */
    bool by_suffix;     /* name the wrapper as NCCL before 2.21 needs */
    char **command;

    int status;       /* as from waitpid */
    char ending[64];  /* the same in words */
    bool told_to_end; /* by a signal */
    struct parts parts;
};

enum merge_result {
    MERGE_DONE,
    MERGE_LEFT_TO_OTHERS,
    MERGE_FAILED
};

/* False if the command could not be started. */
bool recorder_run(struct recorder *recorder, struct error *error);
enum merge_result recorder_merge(struct recorder *recorder, struct import_report *report,
                                 struct error *error);

#endif
