/* The rings and trees of a comm's channels. Everything here counts in positions of the comm. */
#ifndef RAILYARD_TRACES_COLLECTIVE_GRAPH_H
#define RAILYARD_TRACES_COLLECTIVE_GRAPH_H

#include "traces/job/job.h"

enum {
    TREE_MAX_CHILDREN = 3
};

struct graph {
    const struct comm *comm;
    int size;
    int channels;
    int node_count;
    int *by_node;    /* the members, node after node */
    int *node_start; /* in by_node, for each node and one more */
    int *node_of;    /* for each member, as are the next */
    int *place_of;   /* in by_node */
    int *round_of;   /* of an exchange, for each distance between nodes */
    int *ring_index; /* for each channel, and in it for each member */
    int *ring_order; /* the inverse */
};

struct tree_place {
    int parent; /* -1 at the root */
    int children[TREE_MAX_CHILDREN];
    int child_count;
};

/* With 0 channels it takes NCCL's usual number. */
void graph_build(struct graph *graph, const struct job *job, const struct comm *comm, int channels);
void graph_free(struct graph *graph);

/* How many hops the ring takes from one member to another. */
int graph_ring_distance(const struct graph *graph, int channel, int from, int to);
/* The member so many hops on, which may be negative. */
int graph_ring_walk(const struct graph *graph, int channel, int from, int hops);
struct tree_place graph_tree_place(const struct graph *graph, int channel, int member);

#endif
