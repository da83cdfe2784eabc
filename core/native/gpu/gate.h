/* Orders operations on a CUDA stream. A gate is an event, which tells us that earlier work is done,
 * and then a stall on a pinned word, which we write once the gate's members have finished. A group
 * has one gate for each of its streams. */
#ifndef RAILYARD_CORE_NATIVE_GPU_GATE_H
#define RAILYARD_CORE_NATIVE_GPU_GATE_H

#include "core/native/base/chore.h"

/* The handle of a default stream means another stream in each CUDA context. */
struct gate_stream {
    ry_stream stream;
    struct CUctx_st *context;
};

struct gate {
    struct list node; /* in its group, then among the armed; or in the pool */
    struct list of_context;
    struct list members;
    struct gate_stream on;
    struct CUevent_st *event; /* of that CUDA context, or NULL */
    uint32_t *word;
    uint32_t opens_at;
    bool in_group; /* not yet on its stream */
};

struct gates {
    struct list all, free;
    struct list armed; /* whose event has not been seen yet */
    size_t count, busy;
    struct chore watcher;
};

void gates_init(struct gates *gates);
void gates_free(ry_context *context);

/* Finds or adds the stream's gate in `group`. */
ry_result gate_for_stream(ry_context *context, struct list *group, ry_stream stream,
                          struct gate **gate);
/* Puts a group's gates on their streams, and empties it. Releases the lock meanwhile. On failure
 * the members are aborted. */
ry_result gates_arm(ry_context *context, struct list *group);
/* For a group that will never end. */
void gates_drop(ry_context *context, struct list *group);

void gate_join(struct gate *gate, ry_request *request);
void gate_leave(ry_context *context, ry_request *request);

#endif
