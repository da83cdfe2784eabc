/* The rings and trees of a comm's channels. Everything here counts in positions of the comm. */
#ifndef RAILYARD_TRACES_COLLECTIVE_GRAPH_H
#define RAILYARD_TRACES_COLLECTIVE_GRAPH_H

#include "traces/collective/settings.h"

enum {
    TREE_MAX_CHILDREN = 3
};

/* What NCCL's search of a host finds: paths through it, each of which becomes two channels. */
struct paths {
    int count;
    /* In GB/s, as NCCL counts: of a path, and of a tree's inside the host. */
    double rate, tree_rate;
    int nvls_heads;
    double nvls_rate;
    bool plain_tree; /* both of a node's children hang from one GPU */
};

struct graph {
    const struct job_comm *comm;
    struct nccl_settings nccl; /* with the comm's version, and defaults filled in */
    struct paths paths;
    int size;
    int channels, nvls_channels;
    int node_count;
    int width;       /* members in each node; 0 if they differ */
    int *by_node;    /* the members, node after node */
    int *node_start; /* in by_node, for each node and one more */
    int *node_of;    /* for each member, as are the next */
    int *place_of;   /* in by_node */
    int *round_of;   /* of an exchange, for each distance between nodes */
    int *distances;  /* the inverse */
    int *ring_index; /* for each channel, and in it for each member */
    int *ring_order; /* the inverse */
};

struct tree_place {
    int parent; /* -1 at the root */
    int children[TREE_MAX_CHILDREN];
    int child_count;
};

/* With 0 channels in the settings it takes as many as NCCL would. */
void graph_build(struct graph *graph, const struct job *job, const struct job_comm *comm,
                 const struct nccl_settings *settings);
void graph_free(struct graph *graph);

/* How many hops the ring takes from one member to another. */
int graph_ring_distance(const struct graph *graph, int channel, int from, int to);
/* The member so many hops on, which may be negative. */
int graph_ring_walk(const struct graph *graph, int channel, int from, int hops);
struct tree_place graph_tree_place(const struct graph *graph, int channel, int member);
/* In the tree that joins the GPUs at the member's place in each node. */
struct tree_place graph_nvls_place(const struct graph *graph, int channel, int member);
/* The member so many places on in its own node, which may be negative. */
int graph_neighbour(const struct graph *graph, int member, int places);
/* To whom the member sends in that round of an exchange, or from whom it receives. */
int graph_round_peer(const struct graph *graph, int member, int round, bool sends);

#endif
