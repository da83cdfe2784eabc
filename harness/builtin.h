/* The transports inside a released libnccl.so. Their tables are ordinary ncclNet_vN_t, but local
 * symbols, which only the file's symbol table names. */
#ifndef RAILYARD_HARNESS_BUILTIN_H
#define RAILYARD_HARNESS_BUILTIN_H

#include "harness/plugin.h"

#include <libelf.h>

/* Whether the file is NCCL itself, and no plugin. */
bool builtin_is_nccl(Elf *elf);
/* Fills in its release and version. False, with one line, for a stripped or unknown build. */
bool builtin_inspect(Elf *elf, struct plugin_file *file, struct error *error);

struct builtin_loggers {
    ncclDebugLogger_t plain;
    /* From 2.30, which names both the file and the function. */
    void (*detailed)(ncclDebugLogLevel level, unsigned long subsystems, const char *file,
                     const char *function, int line, const char *format, ...);
};

/* Inside a rank: the table that the world's `net` names, and its version. NCCL ignores the logger
 * that `init` is given, so its own are made to jump to these. NULL unless builtin_inspect has seen
 * that path. */
const void *builtin_open(struct rank *rank, const char *path, void *library,
                         struct builtin_loggers loggers, int *version);

/* The GIN or RMA proxy that goes with the table from builtin_open, or NULL. */
const void *builtin_proxy(const char *path, const void *net_table, int version);

/* What --net means, given or not. */
bool builtin_net_is_socket(const char *net);

#endif
