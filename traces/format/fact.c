#include "traces/format/fact.h"

#include <string.h>

static const char *const names[FACT_KINDS] = {
    "address",       "nccl_version", "driver_version", "network",      "transport",    "provider",
    "nics",          "gpu_direct",   "setting",        "no_network",   "nodes",        "warning",
    "remote_error",  "local_error",  "port_down",      "peer_gone",    "truncated",    "gpu_error",
    "exception",     "failure",      "exit",           "never_joined", "timeout",      "work",
    "ras_report",    "launched",     "unreachable",    "comm_error",   "wrong_values", "cut_short",
    "separate_jobs",
};

const char *fact_name(enum fact_kind kind)
{
    return names[kind];
}

enum fact_kind fact_named(const char *name)
{
    enum fact_kind kind = 0;
    while (kind < FACT_KINDS && strcmp(names[kind], name) != 0)
        kind++;
    return kind;
}
