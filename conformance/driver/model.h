/*
 * The contract's matching rule and nothing else: the n-th send with a tag fills the n-th buffer
 * with that tag. It knows no plugin and no world. Both ends build the same model, and the receiver
 * holds the plugin to it.
 */
#ifndef RAILYARD_CONFORMANCE_MODEL_H
#define RAILYARD_CONFORMANCE_MODEL_H

#include <stdbool.h>
#include <stddef.h>

enum {
    MODEL_LANES = 8 /* a lane stands for one tag */
};

struct model_buffer {
    size_t room;
    size_t send; /* the one that fills it */
    int lane;
    bool opens_receive; /* else it joins the receive of the buffer before it */
    bool late;          /* its receive is posted well after all earlier ones are done */
};

struct model_send {
    int lane;
    size_t size;
};

/* Starts zeroed, with `buffers` and `sends` pointing at room for `capacity` of each. */
struct model {
    struct model_buffer *buffers; /* in posting order */
    struct model_send *sends;     /* in the order in which the sender would like to post them */
    size_t capacity, buffer_count, send_count;
    size_t unfilled[MODEL_LANES]; /* no buffer of the lane before this one is free */
};

/* False for what NCCL never does: a tag twice in one receive. */
bool model_offer(struct model *model, struct model_buffer buffer);
/* The buffer that the lane's next send would fill, or NULL if there is none. */
struct model_buffer *model_target(struct model *model, int lane);
/* False for what NCCL never does: a send with no buffer, or larger than its buffer. */
bool model_send(struct model *model, int lane, size_t size);

#endif
