/* What one kind of input says of a job. Inputs name a process or a communicator long before they
 * give its rank or members, so operations wait in a spool until everything has been read. */
#ifndef RAILYARD_TRACES_IMPORT_ROSTER_H
#define RAILYARD_TRACES_IMPORT_ROSTER_H

#include "traces/format/trace.h"
#include "traces/text/table.h"

/* A training step, or kernels that are not NCCL's. */
struct activity {
    int64_t time_ns; /* of the first launch */
    int64_t start_ns, duration_ns;
    int64_t correlation;
    bool is_step;
};

/* One GPU of one process. Unknown numbers are TRACE_NONE. */
struct actor {
    int64_t rank;
    int64_t hint; /* the launcher's number for the process */
    int64_t pid, device;
    const char *host;
    const char *path; /* where each rank has a file of its own */
    const char *gpu;  /* its model */
    VECTOR(struct activity) activity;
    bool dropped; /* that file turned out unusable */
};

struct roster_ring {
    int64_t channel, size;
    int64_t *order;
};

struct member {
    struct actor *actor;
    int64_t position; /* TRACE_NONE if the input does not say */
};

/* A communicator. */
struct group {
    int64_t index, size, channels;
    const char *name;
    bool is_subgroup; /* if its size is not given, it has only the members seen */
    VECTOR(struct member) seen;
    VECTOR(int64_t) ranks; /* by position: as stated, or else worked out by roster_settle */
    VECTOR(struct roster_ring) rings;
    const char *matched_by; /* as in a trace */
    int64_t iterations;
    bool timed_on_first;
    VECTOR(int64_t) renumbering; /* if it has any: the true seq, by the one that was given */
    int64_t unfinished_from;     /* no collective from this seq on can have finished */
};

/* A collective, send, receive or progress line. Root and peer are positions in the group. */
struct roster_operation {
    struct actor *actor; /* NULL for every member */
    struct group *group;
    const char *datatype, *algorithm, *protocol; /* must last as long as the roster */
    int64_t seq, bytes, batch, time_ns, start_ns, duration_ns;
    int32_t root, peer;
    int16_t channels;
    uint8_t op, state;
    bool is_progress;
    bool seq_is_own; /* a send or receive numbered among all of its rank's, to any peer */
};

struct roster {
    struct table actors, groups, texts;
    int64_t ranks;          /* as stated, or 0; after roster_settle, as they will be written */
    bool guessed;           /* some ranks were numbered by host and device, for want of better */
    int64_t ranks_per_node; /* for ranks without a host, where the input shows it; or 0 */
    /* Of int64_t, by group, actor, peer and op: the first send or receive without its other half.
     */
    struct table unmatched;
    FILE *spool;
    struct roster_operation spooled; /* the last one */
    int64_t operations;
};

bool roster_open(struct roster *roster, const char *output, struct error *error);
void roster_close(struct roster *roster);

struct actor *roster_actor(struct roster *roster, const void *key, size_t length);
struct group *roster_group(struct roster *roster, const void *key, size_t length);
const char *roster_text(struct roster *roster, const char *text);
/* Takes a list such as "[0, 4, 8]". False, and no change, if it is shortened or no such list. */
bool group_set_ranks(struct group *group, const char *text);

struct roster_operation operation_of(struct actor *actor, struct group *group, enum trace_op op);
void roster_add(struct roster *roster, const struct roster_operation *operation);

/* Gives every actor a rank and every group its members. `wanted` is --ranks, or 0. */
bool roster_settle(struct roster *roster, int64_t wanted, struct error *error);
/* The rank at a position of a settled group, or TRACE_NONE. */
int64_t group_rank(const struct group *group, int64_t position);

void roster_write_groups(const struct roster *roster, int64_t nccl_version,
                         struct trace_writer *writer);
/* Adds the number of collectives written to *count. */
bool roster_write_operations(struct roster *roster, struct trace_writer *writer, int64_t *count,
                             struct error *error);

#endif
