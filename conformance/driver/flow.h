/* Traffic on one connection, pumped as NCCL's proxy does and checked against the model. */
#ifndef RAILYARD_CONFORMANCE_FLOW_H
#define RAILYARD_CONFORMANCE_FLOW_H

#include "conformance/driver/model.h"
#include "conformance/driver/transfer.h"

/* Requests that finish in order: one tag's sends, or all the receives. */
struct queue {
    struct end *end;
    struct case_region *region;
    struct case_transfer *slots;
    int lane;
    size_t next; /* in the model: the send or buffer to post next */
    uint64_t posted, finished;
    bool loaded; /* the slot after the last posted one holds the next transfer */
    uint64_t resume_ns;
};

struct flow {
    struct driven_link *link;
    struct model model;

    /* Settings, to change before the first step. */
    int tags[MODEL_LANES];
    enum rank_memory send_memory, receive_memory;
    int send_window, receive_window;    /* NCCL_STEPS */
    bool unaligned;                     /* buffers start anywhere, not on multiples of 128 */
    bool hinted;                        /* single receives carry the optional-completion marker */
    bool unchecked;                     /* it will be aborted, so what arrives is not judged */
    uint64_t send_delay, receive_delay; /* before that end's first call */
    double pause_chance; /* that an end, having advanced, makes no call for a while */

    /* These may change at any time. */
    bool sender_held, receiver_held; /* that end makes no call */
    bool untested;                   /* requests are posted and not tested */
    size_t send_limit;               /* sends from this one on are not posted */

    bool started;
    uint64_t first_number;
    size_t stride, width; /* of a buffer's slot; the most buffers in one receive */
    struct queue senders[MODEL_LANES], receiver;
    int sender_count;
    struct random random;
    unsigned idle_rounds; /* since it last moved */
};

/* For at most `capacity` messages. It lasts as long as the connection. */
struct flow *flow_new(struct driven_link *link, size_t capacity);
/* A receive's first buffer, a further one, and a send. */
void flow_offer(struct flow *flow, int lane, size_t room);
void flow_join(struct flow *flow, int lane, size_t room);
void flow_send(struct flow *flow, int lane, size_t size);
/* One receive and its send. */
void flow_add(struct flow *flow, size_t size, size_t room);
/* Makes the receive offered last a late one, so that its sends come first. */
void flow_make_late(struct flow *flow);

/* Registers its memory, which the first step otherwise does. */
void flow_start(struct flow *flow);
/* One round of calls. Says whether anything was posted or finished. */
bool flow_step(struct flow *flow);
/* Whether this rank's part is done, or has failed. */
bool flow_is_over(const struct flow *flow);
/* Of this rank's requests. */
uint64_t flow_posted_count(const struct flow *flow);
uint64_t flow_finished_count(const struct flow *flow);
/* Tells the hang report what the flow waits for. */
void flow_await(const struct flow *flow);
/* The earliest time at which a resting end resumes, or UINT64_MAX. */
uint64_t flow_wakes_at(const struct flow *flow);
/* Checks that finished buffers were left alone, and releases the memory. */
void flow_release(struct flow *flow);

#endif
