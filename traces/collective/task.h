/* The expansion of a collective: what each group of a GPU's threads receives and sends. */
#ifndef RAILYARD_TRACES_COLLECTIVE_TASK_H
#define RAILYARD_TRACES_COLLECTIVE_TASK_H

#include "traces/collective/tuning.h"

enum {
    SLOTS = 8
};

/* Which connections a task uses. */
enum route {
    ROUTE_CHANNEL,  /* those of the rings and trees */
    ROUTE_EXCHANGE, /* all-to-all and its kin, which take turns at a shared pool */
    ROUTE_PAIR      /* single sends */
};

/* Each step takes one message from every input and then gives one to every output. In a ring, the
 * first hop of each loop only sends and the last only receives. */
struct task {
    enum route route;
    enum protocol protocol;
    int channel;
    int inputs[TREE_MAX_CHILDREN], outputs[TREE_MAX_CHILDREN]; /* ranks of the job */
    int input_count, output_count;
    int turn; /* starts when the task so many places earlier has ended; 0 for at once */

    uint64_t bytes;
    uint64_t chunk;
    int slices; /* messages for each chunk */
    int element_bytes;
    int hops;     /* steps that a chunk takes in each loop */
    int rotation; /* of an all-reduce's ring: its size, for as many chunks in each loop; else 0 */
    int ring_index;
    int alignment; /* of the chunks of its last loop */

    int threads;
    int copies;    /* bytes that a step copies, for each of its message */
    float nvlinks; /* bytes that then cross NVLink, for each of a message to a GPU of the node */

    int depth;           /* messages that a connection holds */
    uint32_t slot_bytes; /* what a receive offers */
};

struct step {
    bool receives, sends;
    uint32_t payload;
    uint32_t message; /* on the wire, with the protocol's flags */
};

struct task_list {
    struct task *tasks;
    size_t count;
};

/* Appends the member's tasks. */
void tasks_expand(struct task_list *list, const struct shape *shape,
                  const struct schedule *schedule, const struct graph *graph, int member);

/* The fullest chunk of a loop that starts with so many bytes left, and a chunk's first message. */
uint64_t task_chunk(const struct task *task, uint64_t left);
uint64_t task_first_slice(const struct task *task, uint64_t chunk);
uint32_t message_bytes(enum protocol protocol, uint64_t payload);

uint64_t task_step_count(const struct task *task);
struct step task_step(const struct task *task, uint64_t index);
/* How many messages pass each of its connections, and at least the size of the largest. */
uint64_t task_message_count(const struct task *task);
uint32_t task_largest_message(const struct task *task);

/* Back to back, where every rank waits for all, the second run is like every later one. Elsewhere a
 * sender runs ahead until the slots of a node are full. */
static inline int runs_until_steady(enum trace_op op)
{
    bool all_wait = op_is_all_reduce(op) || op_is_split_by_member(op) || op == TRACE_ALL_TO_ALL;
    return all_wait ? 3 : 16 * SLOTS;
}

/* How many members' shares PAT sends to the member 2^dimension places away. */
int pat_shares(const struct graph *graph, int dimension);
/* How many of an exchange's sends, and of its receives, run at a time. */
int exchange_width(const struct graph *graph);

#endif
