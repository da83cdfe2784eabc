/* The facts in NCCL's messages: how each host was set up, and what went wrong. */
#ifndef RAILYARD_TRACES_IMPORT_LOG_FACTS_H
#define RAILYARD_TRACES_IMPORT_LOG_FACTS_H

#include "traces/import/facts.h"

/* `writer` has the host, pid, device or rank, and the whole message as its text. `said` is what
 * follows the level. */
void log_facts_info(struct facts *facts, const struct trace_event *writer, const char *said);
/* False for a warning of no known kind. */
bool log_facts_warning(struct facts *facts, const struct trace_event *writer, const char *said);

#endif
