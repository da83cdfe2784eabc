/* One line of a trace. docs/trace-format.md is the reference for the stored form. */
#ifndef RAILYARD_TRACES_FORMAT_EVENT_H
#define RAILYARD_TRACES_FORMAT_EVENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TRACE_VERSION =
        3, /* a trace is written as the oldest that holds it: 2 added facts, 3 scenarios */
    TRACE_NONE = -1, /* a number that the source did not give; a text is then NULL */
    TRACE_MAX_RANKS = 1 << 20,
    TRACE_MAX_COMMS = 1 << 20,
    TRACE_MAX_CONNECTIONS = 1 << 20, /* of one rank */
    TRACE_MAX_CHANNELS = 1024,
    TRACE_MAX_RAILS = 1024,
};

#define TRACE_MAX_BYTES (INT64_C(1) << 50)
#define TRACE_MAX_TIME ((INT64_C(1) << 62) - 1)

enum trace_type {
    /* Declarations. A comm or connection is declared before it is used. */
    TRACE_RANK, /* rank; host, pid, device and name (its GPU), state. Optional, anywhere */
    TRACE_COMM, /* comm, size; members (absent: 0 to size - 1), name, channels, matched_by */
    TRACE_RING, /* comm, channel, members: positions in the comm, in NCCL's ring order */
    /* rank, connection, op (send or recv); peer, comm, channel, device (the plugin's), link.
     * The two ends of a connection have the same link. */
    TRACE_CONNECTION,

    /* Collective level: comm, op; rank, seq, bytes, datatype, root, peer, group, algorithm,
     * protocol, channels, state, time_ns, start_ns, duration_ns, iterations, timed_rank. Without a
     * rank, every member runs it. */
    TRACE_COLLECTIVE,

    /* Call level. The plugin's calls name a connection; the native API's name none. A rank's calls
     * stand in posting order, and the ranks may be interleaved in any way. */
    TRACE_CALL,        /* rank, id, op; connection, peer, tag, bytes, after, comm, seq, time_ns */
    TRACE_DONE,        /* rank, id; state, bytes (really moved), peer and tag (matched), time_ns */
    TRACE_CANCEL,      /* rank, id; state (cancelled, or done if too late), time_ns */
    TRACE_GROUP_START, /* rank; comm, time_ns */
    TRACE_GROUP_END,   /* rank; comm, time_ns */

    /* Something inside a transport, to be seen and not replayed: rank, name; rail, id, bytes,
     * time_ns, duration_ns. */
    TRACE_MARK,
    /* rank, comm, seq: it has finished the collectives up to seq, which the trace leaves out. */
    TRACE_PROGRESS,
    /* Something else that the source says of the job: name, and what fact.h lists. */
    TRACE_FACT,
    TRACE_TYPES
};

enum trace_op {
    TRACE_OP_UNKNOWN,
    TRACE_ALL_REDUCE,
    TRACE_ALL_GATHER,
    TRACE_REDUCE_SCATTER,
    TRACE_BROADCAST,
    TRACE_REDUCE,
    TRACE_ALL_TO_ALL,
    TRACE_GATHER,
    TRACE_SCATTER,
    TRACE_SEND_RECV, /* nccl-tests' pattern: everybody sends to the next member */
    TRACE_BARRIER,   /* both levels, as are send and recv */
    TRACE_SEND,
    TRACE_RECV,
    TRACE_FLUSH, /* calls only, from here on */
    TRACE_PUT,
    TRACE_GET,
    TRACE_SIGNAL,
    TRACE_FENCE,
    TRACE_CONNECT, /* from here on they make the trace a scenario */
    TRACE_REGISTER,
    TRACE_DEREGISTER,
    TRACE_CLOSE,
    TRACE_ABORT,
    TRACE_FAULT,
    TRACE_OPS
};

enum trace_state {
    TRACE_FINISHED, /* the default: also a collective whose source shows only that it was issued */
    TRACE_SCHEDULED,
    TRACE_STARTED,
    TRACE_CANCELLED,
    TRACE_FAILED,
    TRACE_MISSING, /* of a rank: the source has no file or line from it */
    TRACE_STATES
};

struct trace_list {
    const int64_t *items;
    size_t count;
};

/* Ranks, peers, roots and members are all ranks of the job, never positions in a comm. */
struct trace_event {
    enum trace_type type;
    enum trace_op op;
    enum trace_state state;
    int64_t rank;
    int64_t comm;
    /* The same on every member for one collective, and rising. Sends and receives count apart. On
     * a call: the collective that it serves. */
    int64_t seq;
    int64_t id; /* of a call: unique on its rank, and rising */
    int64_t connection;
    int64_t peer; /* on a native receive, none means any; so does no tag */
    int64_t root;
    int64_t tag;
    /* A collective's size as nccl-tests counts it: the larger of one rank's input and output, so
     * size * count for all_gather, reduce_scatter, all_to_all, gather and scatter. On a receive
     * call it is the buffer's size. */
    int64_t bytes;
    /* A rank's consecutive collectives, or plugin receives, with one group were issued together. */
    int64_t group;
    int64_t size;
    int64_t channel;
    int64_t channels;
    int64_t device;
    int64_t rail;
    int64_t link;
    int64_t nccl_version; /* of a comm, as NCCL codes it since 2.9: 22809 for 2.28.9 */
    int64_t pid;
    int64_t time_ns;     /* when it was issued, from any origin that the whole trace shares */
    int64_t start_ns;    /* when its kernel began, on the same clock */
    int64_t duration_ns; /* measured */
    int64_t iterations;  /* the duration is the mean of so many, back to back */
    int64_t timed_rank;  /* the duration is this rank's, and not the mean of all */
    int64_t position;    /* of a fact: a rank's number within a communicator */
    int64_t count;       /* of a fact */
    int64_t region,
        offset;         /* of a scenario's buffer: the id of its register, and its place there */
    const char *memory; /* likewise: host or gpu */
    const char *name;
    const char *host;
    const char *datatype;  /* float32, bfloat16, int8, ... */
    const char *algorithm; /* NCCL's names in lower case: ring, tree, nvls, pat, ... */
    const char *protocol;  /* ll, ll128 or simple */
    /* Of a comm whose members' lines are not surely paired by seq: "order" if they were only
     * counted, "window" if counted from an unknown start, "guess" if its members are not known. */
    const char *matched_by;
    const char *value, *address, *text; /* of a fact; the last is the line that gave it */
    struct trace_list members;
    struct trace_list after; /* earlier calls of this rank that finish before this one is posted */
};

/* An event of that type with nothing given. */
struct trace_event trace_event_of(enum trace_type type);

/* The stored names. A lookup gives the enum's count for a name that it does not know. */
const char *trace_type_name(enum trace_type type);
const char *trace_op_name(enum trace_op op);
const char *trace_state_name(enum trace_state state);
enum trace_type trace_type_named(const char *name, size_t length);
enum trace_op trace_op_named(const char *name, size_t length);
enum trace_state trace_state_named(const char *name, size_t length);

#endif
