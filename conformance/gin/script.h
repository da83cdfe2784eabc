/*
 * A list of puts, gets and signals that every rank knows. Each plays its own part, and watches its
 * memory as a running kernel would. In the end every byte and every signal is checked.
 */
#ifndef RAILYARD_CONFORMANCE_GIN_SCRIPT_H
#define RAILYARD_CONFORMANCE_GIN_SCRIPT_H

#include "conformance/gin/rig.h"

enum {
    GIN_MOST_STEPS = 4095,
    GIN_FLAG_BYTES = 16, /* the puts that GIN_SEE_PUT_ORDER watches */
};

enum gin_signalling {
    GIN_SILENT,
    GIN_OWN_WORD,    /* which no other step of the script touches */
    GIN_COMMON_WORD, /* which all such steps add to */
};

struct gin_step {
    int origin, peer; /* ranks of the team */
    size_t size;
    enum gin_signalling signal;
    uint64_t add; /* 0 increments */
    int context;  /* modulo the team's count */
    bool gets, weak, aggregates;
    size_t offset; /* of its bytes in the inbox; gin_add chooses it */
};

/* Three areas, and the script that is being written for them. */
struct gin_stage {
    struct gin_team *team;
    struct gin_area *outbox, *inbox, *signals, *flush;
    struct gin_step steps[GIN_MOST_STEPS];
    int count, played;
    size_t used;
    uint64_t key;
    uint64_t words[GIN_MOST_STEPS + 1]; /* what this rank's signals should hold */
};

struct gin_memory {
    enum rank_memory outbox, inbox, signals;
    uint64_t inbox_flags;
};

/* Collective. NULL puts all on the GPU, if there is one. The areas go with the team. */
struct gin_stage *gin_stage_new(struct gin_team *team, size_t bytes,
                                const struct gin_memory *memory);
/* False, and nothing is added, once the stage is full. */
bool gin_add(struct gin_stage *stage, struct gin_step step);
/* Adds that step for every rank, each towards the next. */
void gin_add_ring(struct gin_stage *stage, struct gin_step step);
/* For all ranks of the world at once. The next gin_add starts a new script. */
void gin_play(struct gin_stage *stage);
/* Checks again that memory holds what the last script left. */
void gin_verify(const struct gin_stage *stage);
/* How many requests NCCL may have open for one peer and context. */
int gin_queue_depth(const struct gin_rig *rig);
bool gin_can_get(const struct gin_rig *rig);

/* One team of all ranks on device 0, with a stage. */
struct gin_stage *gin_begin(struct gin_rig *rig, size_t bytes, const struct gin_memory *memory);
/* Plays what has been added, closes the team and frees the stage. */
void gin_leave(struct gin_stage *stage);
/* The same, and finishes the rig. */
void gin_end(struct gin_stage *stage);

#endif
