#include "traces/collective/graph.h"

#include "traces/collective/paths.h"

#include <stdlib.h>
#include <sys/param.h>

static int node_width(const struct graph *graph, int node)
{
    return graph->node_start[node + 1] - graph->node_start[node];
}

/* A channel passes through a node in a chain, which enters and leaves at two neighbouring GPUs.
 * Successive channels enter at GPUs 0, 2, 4, ... and then 1, 3, 5, ..., to use every NIC. */
static int chain_member(const struct graph *graph, int channel, int node, int step)
{
    int width = node_width(graph, node), evens = (width + 1) / 2, turn = channel % width;
    int local = turn < evens ? 2 * turn + width - step : 2 * (turn - evens) + 1 + step;
    return graph->by_node[graph->node_start[node] + local % width];
}

static void group_by_node(struct graph *graph, const struct job *job)
{
    struct table nodes = {0};
    for (int i = 0; i < graph->size; i++) {
        uint32_t *node = index_at(&nodes, KEY(job->ranks[graph->comm->members[i]].node));
        if (*node == NO_INDEX)
            *node = graph->node_count++;
        graph->node_of[i] = *node;
        graph->place_of[i] = graph->node_start[*node + 1]++;
    }
    table_free(&nodes);
    for (int node = 0; node < graph->node_count; node++)
        graph->node_start[node + 1] += graph->node_start[node];
    for (int i = 0; i < graph->size; i++) {
        graph->place_of[i] += graph->node_start[graph->node_of[i]];
        graph->by_node[graph->place_of[i]] = i;
    }
}

static void lay_ring(struct graph *graph, int channel)
{
    const int *given = graph->comm->rings[channel];
    int *order = &graph->ring_order[channel * graph->size];
    for (int node = 0, at = 0; node < graph->node_count; node++)
        for (int step = 0; step < node_width(graph, node); step++, at++)
            order[at] = given ? given[at] : chain_member(graph, channel, node, step);
    /* NCCL counts a ring's indices from the comm's first member. */
    int origin = 0;
    while (order[origin] != 0)
        origin++;
    int *indices = &graph->ring_index[channel * graph->size];
    for (int at = 0; at < graph->size; at++)
        indices[order[at]] = (at - origin + graph->size) % graph->size;
    for (int member = 0; member < graph->size; member++)
        order[indices[member]] = member;
}

/* The distances come in the order of the triangular numbers, modulo a power of two. */
static void order_rounds(struct graph *graph)
{
    int modulus = 1;
    while (modulus < graph->node_count)
        modulus *= 2;
    NEW_ARRAY(graph->round_of, graph->node_count);
    NEW_ARRAY(graph->distances, graph->node_count);
    for (int step = 0, distance = 0, round = 0; step < modulus;
         distance = (distance + ++step) % modulus)
        if (distance < graph->node_count) {
            graph->distances[round] = distance;
            graph->round_of[distance] = round++;
        }
}

static struct nccl_settings with_defaults(struct nccl_settings nccl, const struct job_comm *comm)
{
    nccl.version = comm->nccl_version ?: nccl.version ?: NCCL_USUAL_VERSION;
    nccl.buffer_bytes = nccl.buffer_bytes ?: 4 << 20;
    nccl.nvls_chunk = MIN(nccl.nvls_chunk, nccl.buffer_bytes / 8);
    return nccl;
}

void graph_build(struct graph *graph, const struct job *job, const struct job_comm *comm,
                 const struct nccl_settings *settings)
{
    *graph = (struct graph){.comm = comm, .size = comm->size};
    graph->nccl = with_defaults(*settings, comm);
    NEW_ARRAY(graph->by_node, comm->size);
    NEW_ARRAY(graph->node_start, comm->size + 1);
    NEW_ARRAY(graph->node_of, comm->size);
    NEW_ARRAY(graph->place_of, comm->size);
    group_by_node(graph, job);
    order_rounds(graph);
    graph->width = node_width(graph, 0);
    for (int node = 1; node < graph->node_count; node++)
        graph->width = node_width(graph, node) == graph->width ? graph->width : 0;
    paths_search(graph, job);
    NEW_ARRAY(graph->ring_index, graph->channels * comm->size);
    NEW_ARRAY(graph->ring_order, graph->channels * comm->size);
    for (int channel = 0; channel < graph->channels; channel++)
        lay_ring(graph, channel);
}

void graph_free(struct graph *graph)
{
    free(graph->by_node);
    free(graph->node_start);
    free(graph->node_of);
    free(graph->place_of);
    free(graph->round_of);
    free(graph->distances);
    free(graph->ring_index);
    free(graph->ring_order);
}

int graph_ring_distance(const struct graph *graph, int channel, int from, int to)
{
    const int *indices = &graph->ring_index[channel * graph->size];
    return (indices[to] - indices[from] + graph->size) % graph->size;
}

int graph_ring_walk(const struct graph *graph, int channel, int from, int hops)
{
    int index = graph->ring_index[channel * graph->size + from] + hops + graph->size;
    return graph->ring_order[channel * graph->size + index % graph->size];
}

/* In the binary tree over the nodes, a label's height is its number of trailing zeros; label 0
 * stands above the top. */
static int label_parent(int label, int count)
{
    int height = label & -label, above = (label - height) | 2 * height;
    return label == 0 ? -1 : above < count ? above : label - height;
}

static int label_child(int label, int count, bool upper)
{
    int reach = label ? (label & -label) / 2 : JOB_MAX_RANKS;
    if (!upper)
        return label && reach ? label - reach : -1;
    while (reach && label + reach >= count)
        reach /= 2;
    return reach ? label + reach : -1;
}

/* The second tree relabels the nodes, so that the first tree's leaves do the
 * work: mirrored for an even count, else turned by one. */
static int relabel(const struct graph *graph, bool second, int number, int turn)
{
    int count = graph->node_count;
    if (!second)
        return number;
    return count % 2 ? (number + turn + count) % count : count - 1 - number;
}

/* A node's lower child hangs from the second GPU of its chain, its upper child from the first. */
static int anchor(const struct graph *graph, int channel, int node, bool upper)
{
    bool second = !upper && !graph->paths.plain_tree && node_width(graph, node) > 1;
    return chain_member(graph, channel, node, second);
}

struct tree_place graph_tree_place(const struct graph *graph, int channel, int member)
{
    int node = graph->node_of[member], count = graph->node_count, step = 0;
    bool second = channel >= (graph->channels + 1) / 2;
    while (chain_member(graph, channel, node, step) != member)
        step++;
    struct tree_place place = {.parent = -1};
    int label = relabel(graph, second, node, -1), above = label_parent(label, count);
    if (step > 0)
        place.parent = chain_member(graph, channel, node, step - 1);
    else if (above >= 0)
        place.parent = anchor(graph, channel, relabel(graph, second, above, 1), label > above);
    if (step + 1 < node_width(graph, node))
        place.children[place.child_count++] = chain_member(graph, channel, node, step + 1);
    for (int upper = 0; upper < 2; upper++) {
        int below = label_child(label, count, upper);
        if (below >= 0 && anchor(graph, channel, node, upper) == member)
            place.children[place.child_count++] =
                chain_member(graph, channel, relabel(graph, second, below, 1), 0);
    }
    return place;
}

struct tree_place graph_nvls_place(const struct graph *graph, int channel, int member)
{
    int count = graph->node_count, head = graph->place_of[member] % graph->width;
    bool second = channel % 2;
    int label = relabel(graph, second, graph->node_of[member], -1);
    int above = label_parent(label, count);
    struct tree_place place = {.parent = -1};
    if (above >= 0)
        place.parent = graph->by_node[relabel(graph, second, above, 1) * graph->width + head];
    for (int upper = 0; upper < 2; upper++) {
        int below = label_child(label, count, upper);
        if (below >= 0)
            place.children[place.child_count++] =
                graph->by_node[relabel(graph, second, below, 1) * graph->width + head];
    }
    return place;
}

/* Node by node, and there GPU by GPU, so that no two senders of a round have one receiver. */
int graph_round_peer(const struct graph *graph, int member, int round, bool sends)
{
    int width = graph->width, sign = sends ? 1 : -1, place = graph->place_of[member];
    if (!width)
        return graph->by_node[(place + sign * round + graph->size) % graph->size];
    int node = place / width + sign * graph->distances[round / width] + graph->node_count;
    return graph->by_node[node % graph->node_count * width +
                          (place + sign * (round % width) + width) % width];
}

int graph_neighbour(const struct graph *graph, int member, int places)
{
    int node = graph->node_of[member], first = graph->node_start[node];
    int width = node_width(graph, node);
    return graph->by_node[first + (graph->place_of[member] - first + width + places) % width];
}
