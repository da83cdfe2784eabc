/* What reading NCCL's log has gathered, for the conclusions at its end. */
#ifndef RAILYARD_TRACES_IMPORT_LOG_STATE_H
#define RAILYARD_TRACES_IMPORT_LOG_STATE_H

#include "traces/import/nccl_log.h"

/* One GPU of one process, as a writer of lines. */
struct speaker {
    struct actor *actor;
    struct roster_operation held;     /* its last operation: a line that tunes it may follow */
    int64_t held_share;               /* that one's count, in bytes */
    VECTOR(struct roster_ring) rings; /* of the communicator being made */
    int64_t channels;
    int64_t last_file;
    bool logs_operations;
    bool cut_off; /* its lines may have gone on */
};

/* One rank's part in a communicator. */
struct logged_handle {
    struct speaker *speaker;
    struct group *group;
    int64_t position, splits;
    int64_t next_seq, last_count, batch; /* last_count is NCCL's opCount */
    bool after_transfer, initialising, destroyed;
    bool made_in_log, has_id;
    bool uncounted; /* its opCount cannot show lines that were lost */
};

struct logged_connection {
    int32_t rank, peer, channel, device;
    int32_t sends;
};

/* One of no known kind, which may yet turn out to have been fatal. */
struct last_warning {
    const char *text;
    int messages_since;
};

struct nccl_log {
    struct importer *importer;
    struct roster *roster;
    struct table speakers;
    struct table pointers;             /* of struct logged_handle *, by host, process and address */
    struct table counters;             /* of int64_t */
    struct table transfers;            /* of int64_t, by group, position, peer and op */
    struct table ops;                  /* by name */
    struct table warnings;             /* of struct last_warning, by host and process */
    struct table connections, writers; /* sets */
    VECTOR(struct logged_handle *) handles;
    struct arena arena;
    int64_t files, batches;
    struct error first_place;
};

/* Decides how far each communicator's numbering holds, what cannot have finished, and whether the
 * log is of one job. */
void log_conclude(struct nccl_log *log);

#endif
