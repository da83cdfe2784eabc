/*
 * A rank's GPU, running the tasks of its collectives. It moves no bytes: it passes sizes and times
 * through lanes, and a proxy at the other end of a lane does the network's part.
 *
 * A step runs as soon as its inputs are known, even if its time is still to come. So a node needs
 * no timers of its own, and a proxy must wait for the time that it finds in a lane.
 */
#ifndef RAILYARD_TRACES_COLLECTIVE_GPU_H
#define RAILYARD_TRACES_COLLECTIVE_GPU_H

#include "traces/collective/kernel.h"
#include "traces/collective/plan.h"

#include <stdatomic.h>

/* One producer and one consumer, which may be in different processes. */
struct slot_fifo {
    _Atomic uint64_t produced, consumed;
    uint64_t ready_ns[SLOTS], whole_ns[SLOTS]; /* when its first bytes are there, and its last */
    uint64_t freed_ns[SLOTS];
    uint32_t bytes[SLOTS];
};

/* A rank's end of a link. */
struct link_end {
    struct gpu *gpu;
    uint32_t link;
    bool sends;
    struct slot_fifo *lane;
    struct link_end *far; /* the other end of a local link, if it is in this address space */
    struct running_task *task;

    /* Of the task that uses it now, for the proxy. */
    uint64_t expected; /* receives so far, this task's included */
    uint64_t opened_ns;
    uint32_t slot_bytes, largest;
    int depth;
    enum protocol protocol;

    uint64_t flushed_ns; /* a connection flushes one message at a time */
    uint64_t due_ns;     /* when the proxy will have its next send ready; 0 before it starts */
    void *proxy;
    struct slot_fifo own_lane;
};

struct gpu_hooks {
    /* A network port has a new message to send, or room for a new receive. */
    void (*port_changed)(struct link_end *port);
    void (*entry_ended)(struct gpu *gpu, size_t entry, uint64_t start_ns, uint64_t end_ns);
    /* A receive is not of the size that the step expects. */
    void (*wrong_size)(struct link_end *port, uint32_t expected, uint32_t got);
};

/* The tasks that can run, of all the GPUs in one address space. */
struct gpu_queue {
    struct running_task *first;
    uint64_t steps; /* taken so far */
};

struct gpu {
    const struct plan *plan;
    const struct gpu_costs *costs;
    const struct gpu_hooks *hooks;
    struct gpu_queue *queue;
    int rank;
    void *owner;

    struct link_end *ports; /* as the plan's links_of */
    size_t port_count;
    size_t unfinished; /* entries of the current batch */
    uint64_t end_ns;   /* of the last of them to end */
};

/* Makes the ports of a GPU whose first six fields are set. */
void gpu_model_open(struct gpu *gpu);
void gpu_model_close(struct gpu *gpu);
struct link_end *gpu_port(const struct gpu *gpu, uint32_t link);
/* Joins the local links of a GPU to those of the others, which are all open. */
void gpu_join(struct gpu *gpu, struct gpu *(*gpu_of)(void *context, int rank), void *context);

void gpu_launch(struct gpu *gpu, size_t first_entry, uint64_t start_ns);
void gpu_queue_run(struct gpu_queue *queue);

/* For proxies. Each of the first three needs a gpu_queue_run after it. */
void port_delivered(struct link_end *port, uint32_t bytes, uint64_t time_ns);
void port_released(struct link_end *port, uint64_t time_ns);
void port_look_again(struct link_end *port);
/* Whether receive number `posted` has a free slot, and from when. */
bool port_has_room(const struct link_end *port, uint64_t posted, uint64_t *time_ns);
/* When the proxy can post that send. Sends take turns at its time, in the order in which they
 * become ready. Zero `due_ns` once it is posted. */
uint64_t port_send_due_ns(struct link_end *port, uint64_t number, uint64_t now_ns,
                          uint64_t *busy_ns);

#endif
