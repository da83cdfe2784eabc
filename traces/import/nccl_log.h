/* What NCCL prints under NCCL_DEBUG=INFO. */
#ifndef RAILYARD_TRACES_IMPORT_NCCL_LOG_H
#define RAILYARD_TRACES_IMPORT_NCCL_LOG_H

#include "traces/import/importer.h"

struct nccl_log *nccl_log_create(struct importer *importer);
void nccl_log_destroy(struct nccl_log *log);

/* Takes NCCL's messages off the end of a line. False if it has none. */
bool nccl_log_line(struct nccl_log *log, char *line, const struct input *input);
/* After each file, and after all. */
void nccl_log_end_file(struct nccl_log *log, bool cut_short);
void nccl_log_finish(struct nccl_log *log);

/* The first NCCL message's file and line, or NULL. */
const char *nccl_log_first_place(const struct nccl_log *log);
/* The network connections, if the log has one communicator and so leaves no doubt whose they are.
 */
void nccl_log_write_connections(const struct nccl_log *log, int64_t ranks,
                                struct trace_writer *writer);

#endif
