/* A job's collectives with NCCL's choices made, and the connections that they need. */
#ifndef RAILYARD_TRACES_COLLECTIVE_PLAN_H
#define RAILYARD_TRACES_COLLECTIVE_PLAN_H

#include "traces/collective/task.h"

enum {
    PLAN_MAX_LINKS = 1 << 22
};

/* A one-way connection. Inside a node it is modelled; between nodes it is the plugin's. */
struct planned_link {
    int from, to;
    int channel;
    uint32_t comm;
    enum route route;
    bool local;
    int depth;           /* the most messages that it holds at a time */
    uint32_t largest;    /* no message is larger */
    uint32_t slot_bytes; /* nor is any receive */
};

struct link_list {
    uint32_t *links;
    size_t count;
};

struct plan {
    const struct job *job;
    struct graph *graphs;       /* for each comm */
    struct schedule *schedules; /* for each shape, as are the next two */
    uint64_t *repeats;          /* operations of that shape */
    uint64_t *steps;            /* of one such operation, on all its ranks together */
    struct planned_link *links;
    size_t link_count;
    struct link_list *links_of; /* for each rank, in rising order */
    struct table index;
};

/* On failure there is nothing to free. */
bool plan_build(struct plan *plan, const struct job *job, const struct nccl_settings *settings,
                struct error *error);
void plan_free(struct plan *plan);

/* About how many bytes one operation of the shape sends between nodes. */
double plan_network_bytes(const struct plan *plan, uint32_t shape);

/* Replaces the list's tasks with those of a rank that takes part in the shape. */
void plan_expand(const struct plan *plan, uint32_t shape, int rank, struct task_list *list);
uint32_t plan_link_of(const struct plan *plan, uint32_t comm, const struct task *task, int from,
                      int to);

#endif
