/* A trace in memory, completed and ordered so that it can be run. */
#ifndef RAILYARD_TRACES_JOB_JOB_H
#define RAILYARD_TRACES_JOB_JOB_H

#include "common/error.h"
#include "traces/format/event.h"
#include "traces/job/store.h"

enum {
    JOB_MAX_RANKS = 1 << 14,
    JOB_MAX_CHANNELS = 64,
    JOB_MAX_ENTRIES = 1 << 26, /* of all ranks together */
};

#define JOB_GUESSED_NODES "the log names no hosts, so 8 ranks share each node; see --ranks-per-node"
#define JOB_MAX_BYTES ((int64_t)1 << 40)

enum algorithm {
    ALGORITHM_RING,
    ALGORITHM_TREE,
    ALGORITHM_NVLS,
    ALGORITHM_NVLS_TREE,
    ALGORITHM_PAT,
    ALGORITHM_ANY
};

enum protocol {
    PROTOCOL_LL,
    PROTOCOL_LL128,
    PROTOCOL_SIMPLE,
    PROTOCOL_ANY
};

const char *algorithm_name(enum algorithm algorithm);
const char *protocol_name(enum protocol protocol);
/* The ANY value for NULL and for a name that is not known. */
enum algorithm algorithm_named(const char *name);
enum protocol protocol_named(const char *name);

struct job_comm {
    int64_t id;
    int size;
    int *members;                 /* ranks of the job, by position */
    int channels;                 /* 0 if the trace does not say */
    int nccl_version;             /* likewise */
    int *rings[JOB_MAX_CHANNELS]; /* positions in NCCL's order, where the trace gives them */
};

/* What decides a collective's traffic. Operations that agree in all of it share one shape. */
struct shape {
    uint64_t bytes;
    uint32_t comm;
    enum trace_op op; /* a send and its receive are one TRACE_SEND */
    int root;         /* a position; of a send, the sender */
    int target;       /* of a send */
    int element_bytes;
    int channels; /* 0 if the trace does not say */
    enum algorithm algorithm;
    enum protocol protocol;
};

struct measurement {
    double total_ns;
    uint64_t count;
};

/* One rank's part in an operation. The entries of a batch start together. */
struct entry {
    uint32_t operation;
    uint32_t next;    /* in its batch, the entry that starts when this one ends, or NO_INDEX */
    int64_t issue_ns; /* after the trace's first, or TRACE_NONE */
    /* As measured, or TRACE_NONE. The start counts as issue_ns does. */
    int64_t start_ns, duration_ns;
    bool joins;   /* is in the batch of the entry before it */
    bool follows; /* is some entry's next */
};

enum link_stage {
    LINK_DECLARED,
    LINK_CONNECTED,
    LINK_CLOSED
};

/* A recorded connection. */
struct call_link {
    int ranks[2];   /* sender, receiver; -1 if that end was not recorded */
    int devices[2]; /* -1 if not known */
    int channel;
    int widest_group;
    bool several_tags;
    bool aborted;              /* in a scenario, at either end */
    enum link_stage stages[2]; /* where a scenario leaves each end */
};

enum call_kind {
    CALL_OPERATION,
    CALL_CANCEL,
    CALL_GROUP_START,
    CALL_GROUP_END
};

struct call {
    enum call_kind kind;
    enum trace_op op;
    bool cancelled;  /* in the recording */
    bool has_cancel; /* which may have come too late */
    bool left_out;   /* its other half is not in the trace */
    bool joins;      /* one plugin receive with the call before it */
    int peer;
    uint32_t link;   /* of a plugin call; NO_INDEX for the native API */
    uint32_t target; /* of a cancel: the call; in a scenario: its call_step */
    uint32_t first_after, after_count;
    int64_t id;
    int64_t tag;
    uint64_t bytes;   /* sent, or the size of the receive buffer */
    uint64_t message; /* the length of the matching send */
    uint64_t key;     /* of the payload */
};

/* What a call has in a scenario: a trace that connects and closes by itself. */
struct call_step {
    bool sends; /* its end does */
    bool on_gpu, deregistered;
    bool unmatched;  /* it is posted, but has no other half */
    uint32_t region; /* the position of the register call, or NO_INDEX */
    uint64_t offset;
    int64_t time_ns;
    char *fault;
};

/* A training step, or a stretch in which the GPU computed. Times count as issue_ns does. */
struct job_span {
    int64_t start_ns, end_ns;
    int64_t issue_ns; /* when its first kernel was launched */
};

struct job_rank {
    int node;
    int local; /* its index among the ranks of the node */
    char *host;
    struct entry *entries;
    size_t entry_count;
    struct job_span *steps, *computation;
    size_t step_count, computation_count;
    struct call *calls;
    size_t call_count;
    uint32_t *after; /* positions in calls */
    size_t after_count;
};

enum job_level {
    JOB_ANY_LEVEL, /* calls if the trace has any */
    JOB_COLLECTIVES,
    JOB_CALLS
};

struct job_options {
    enum job_level level;
    int ranks_per_node; /* 0: by the trace's hosts, and one where it names none */
};

struct job {
    enum job_level level;
    int rank_count;
    struct job_rank *ranks;
    int node_count;
    int widest_node;

    struct job_comm *comms;
    size_t comm_count;
    struct shape *shapes;
    struct measurement *measured; /* for each shape */
    size_t shape_count;
    uint32_t *operations; /* their shapes */
    size_t operation_count;
    bool benchmark; /* its operations run in their order, each timed alone */
    /* Of nccl-tests' output, and else 0: each time is the mean of so many runs back to back, on all
     * ranks or on the first alone. */
    int iterations;
    bool timed_on_first_rank;
    char gpu[64]; /* the product's name; may be empty */

    struct call_link *links;
    size_t link_count;
    bool native, scenario;
    struct call_step *call_steps;
    size_t call_step_count;
    int64_t first_step_ns;

    /* What the user should know of the replay's fidelity. */
    bool nodes_guessed;
    uint64_t completed;  /* entries of members that the trace lacks */
    uint64_t overlapped; /* batches started early, since in order they would deadlock */
    uint64_t unfinished; /* lines that the trace shows as not finished */
    uint64_t as_ring;    /* operations of an algorithm that is not modelled */
    uint64_t unsized;    /* operations of unknown kind or size, left out */
    uint64_t unmatched;  /* calls left out */

    struct table positions; /* of a rank in a comm */
};

/* On failure there is nothing to free. */
bool job_load(struct job *job, const char *path, const struct job_options *options,
              struct error *error);
void job_free(struct job *job);

/* The position of the call with that id, or NO_INDEX. */
uint32_t job_find_call(const struct job_rank *rank, int64_t id);
/* -1 for a rank that is no member. */
int job_position(const struct job *job, uint32_t comm, int64_t rank);

static inline const struct shape *job_shape_of(const struct job *job, const struct entry *entry)
{
    return &job->shapes[job->operations[entry->operation]];
}

bool job_is_measured(const struct job *job);
bool job_takes_part(const struct job *job, const struct shape *shape, int rank);
/* Makes it a benchmark, in which operation n is the only one of shape n. */
void job_isolate_shapes(struct job *job);

/* The number of entries in the batch that starts at `first`. */
size_t job_batch_length(const struct job_rank *rank, size_t first);

#endif
