/* One recorded process, between the passes over its records. */
#ifndef RAILYARD_TRACES_IMPORT_PROCESS_H
#define RAILYARD_TRACES_IMPORT_PROCESS_H

#include "traces/import/recordings.h"

/* This process's part in a communicator or native context. */
struct seat {
    struct actor *actor;
    struct group *group;
    int64_t collectives;
};

/* One end of a connection. */
struct process_end {
    struct process *process;
    uint64_t handle;
    int64_t time_ns, device, link;
    bool sends;
    const struct process_end *other;
};

struct process {
    const char *path;
    FILE *spool;                  /* in place of the path */
    const struct record *records; /* mapped during a pass */
    size_t count;
    struct actor identity; /* what its actors have in common */
    struct actor *actor;   /* the first of them */
    bool has_several;
    struct table seats;           /* by record number */
    struct table ends;            /* likewise */
    VECTOR(uint32_t) collectives; /* pairs: a record's number, in order, and its seq */
};

/* Calls `visit` on each record, holding few of them in memory. */
bool process_scan(struct process *process, struct error *error, void *context,
                  void (*visit)(void *context, struct process *process, uint32_t number));
/* During a scan: that record, if it is of that kind, or else NULL. */
const struct record *process_record(const struct process *process, uint32_t number,
                                    enum record_kind kind);

/* Returns the number of calls written, or -1. */
int64_t process_write_calls(struct process *process, struct trace_writer *writer,
                            struct error *error);

#endif
