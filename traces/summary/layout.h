/* What a trace has declared so far, and its calls that have not ended. */
#ifndef RAILYARD_TRACES_SUMMARY_LAYOUT_H
#define RAILYARD_TRACES_SUMMARY_LAYOUT_H

#include "traces/format/trace.h"
#include "traces/summary/ranks.h"

/* A comm's `matched_by`. */
enum matching {
    MATCHED_BY_SEQ,
    MATCHED_BY_ORDER,
    MATCHED_BY_WINDOW,
    MATCHED_BY_GUESS
};

struct layout_comm {
    int64_t size;
    const int64_t *members; /* NULL for 0 to size - 1 */
    const char *name;
    int64_t nccl_version;
    enum matching matching;
    bool out_of_step; /* its members' lines cannot be paired */
};

struct open_call {
    int64_t id, time_ns, bytes, link;
    int32_t peer, comm, rail;
    uint8_t op;
    bool on_connection, ended;
};

struct layout_rank {
    const char *host, *gpu;
    int64_t pid; /* 0 if it is not known */
    bool missing;
    VECTOR(struct open_call) calls; /* by id */
    size_t ended_calls;
};

struct layout {
    int64_t rank_count;
    struct layout_rank *ranks;
    VECTOR(struct layout_comm) comms;
    struct table connections, texts;
};

void layout_init(struct layout *layout, int64_t ranks);
void layout_free(struct layout *layout);
/* One lasting copy of a text, or NULL, that a terminal will not take for a command. */
const char *layout_text(struct layout *layout, const char *text);
/* Takes every event. For a call, or the end of one, returns true and describes the call. */
bool layout_add(struct layout *layout, const struct trace_event *event, struct open_call *call);

static inline int64_t layout_member(const struct layout_comm *comm, int64_t position)
{
    return comm->members ? comm->members[position] : position;
}

#endif
