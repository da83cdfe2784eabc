/* What PyTorch and launchers print when a job fails. */
#ifndef RAILYARD_TRACES_IMPORT_CONSOLE_H
#define RAILYARD_TRACES_IMPORT_CONSOLE_H

#include "traces/import/facts.h"

/* Starts zeroed, but for `facts`. */
struct console {
    struct facts *facts;
    const char *host; /* of the entry being read in torchrun's list of failures */
    int64_t rank;
    bool has_rank;
    bool last_error_follows;
};

/* False if the line is none of theirs. */
bool console_line(struct console *console, const char *line);

#endif
