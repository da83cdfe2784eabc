#include "traces/collective/task.h"

#include "common/units.h"

#include <math.h>
#include <sys/param.h>

enum {
    PAIR_SLOT = 128 << 10,
    PAIR_SLOTS_A_CHANNEL = 16,
    PEERS_A_CHANNEL = 8,
};

static const uint32_t slot_bytes[] = {64 << 10, 614400, 512 << 10};
static const uint32_t slot_payload[] = {32 << 10, 576000, 512 << 10};

struct expansion {
    struct task_list *list;
    const struct shape *shape;
    const struct graph *graph;
    int member;
};

static void add(const struct expansion *expansion, struct task task, const int *inputs,
                int input_count, const int *outputs, int output_count)
{
    const int *ranks = expansion->graph->comm->members;
    for (; task.input_count < input_count; task.input_count++)
        task.inputs[task.input_count] = ranks[inputs[task.input_count]];
    for (; task.output_count < output_count; task.output_count++)
        task.outputs[task.output_count] = ranks[outputs[task.output_count]];
    *PUSH(expansion->list->tasks, expansion->list->count) = task;
}

/* NCCL 2.20 changed how chunks are cut. */
static bool cuts_the_old_way(const struct graph *graph)
{
    return graph->comm->nccl_version && graph->comm->nccl_version < 22000;
}

/* Old chunks hold whole words for every thread, so a small operation has many empty ones. */
static int ring_alignment(const struct expansion *expansion, enum protocol protocol)
{
    static const int bytes_a_thread[] = {8, 30, 8};
    if (!cuts_the_old_way(expansion->graph))
        return 16;
    return bytes_a_thread[protocol] *
           ring_threads(protocol, expansion->graph, expansion->shape->bytes);
}

static void add_ring(const struct expansion *expansion, struct task task)
{
    const struct graph *graph = expansion->graph;
    enum trace_op op = expansion->shape->op;
    int previous = graph_ring_walk(graph, task.channel, expansion->member, -1);
    int next = graph_ring_walk(graph, task.channel, expansion->member, 1);
    if (op == TRACE_BROADCAST || op == TRACE_REDUCE) {
        int root = expansion->shape->root;
        int head = op == TRACE_REDUCE ? graph_ring_walk(graph, task.channel, root, 1) : root;
        add(expansion, task, &previous, expansion->member != head, &next, next != head);
        return;
    }
    task.hops = graph->size;
    if (op == TRACE_ALL_GATHER) {
        task.element_bytes = 1;
    } else if (op != TRACE_REDUCE_SCATTER) {
        task.hops = 2 * graph->size - 1;
        task.rotation = graph->size;
        task.alignment = ring_alignment(expansion, task.protocol);
        task.ring_index = graph_ring_distance(graph, task.channel, 0, expansion->member);
    }
    if (task.protocol == PROTOCOL_SIMPLE) {
        task.chunk *= 4;
        task.slices = 2;
        task.slot_bytes *= 2;
        task.depth = SLOTS / 2;
    }
    add(expansion, task, &previous, 1, &next, 1);
}

static uint64_t old_simple_tree_chunk(const struct graph *graph, const struct task *task)
{
    uint64_t chunk = task->chunk,
             depth = graph->size / graph->node_count - 1 + ilogb(graph->node_count);
    while (chunk > 32 * KIB && task->bytes / chunk < depth * (chunk > 128 * KIB  ? 8
                                                              : chunk > 64 * KIB ? 4
                                                                                 : 1))
        chunk /= 2;
    return chunk;
}

/* LL128 halves its chunks until there are enough of them to fill the tree. */
static uint64_t tree_chunk(const struct graph *graph, const struct task *task)
{
    uint64_t chunk = task->chunk;
    if (task->protocol == PROTOCOL_SIMPLE && cuts_the_old_way(graph))
        return old_simple_tree_chunk(graph, task);
    if (task->protocol != PROTOCOL_LL128)
        return chunk;
    float width = (float)graph->size / graph->node_count;
    float height = 1 + ilogb(graph->node_count) + 0.1 * width;
    for (;; chunk /= 2) {
        uint64_t chunks = task->bytes / chunk;
        if (chunk <= 32 * KIB || chunks >= height * (chunk > 128 * KIB ? 64 : 16) / width)
            return chunk / 1920 * 1920;
    }
}

static void add_tree(const struct expansion *expansion, struct task task)
{
    struct tree_place place = graph_tree_place(expansion->graph, task.channel, expansion->member);
    task.chunk = tree_chunk(expansion->graph, &task);
    if (place.parent < 0) {
        add(expansion, task, place.children, place.child_count, place.children, place.child_count);
    } else {
        add(expansion, task, place.children, place.child_count, &place.parent, 1);
        add(expansion, task, &place.parent, 1, place.children, place.child_count);
    }
}

static int pair_channels(const struct graph *graph)
{
    int channels = 1;
    while (channels < graph->channels)
        channels *= 2;
    return channels;
}

int exchange_width(const struct graph *graph)
{
    return PEERS_A_CHANNEL * pair_channels(graph);
}

/* A transfer takes two channels while the comm is small for its channels, else one. */
static int part_count(const struct graph *graph, uint64_t bytes)
{
    int channels = pair_channels(graph);
    if (channels == 1 || graph->size > 2 * channels)
        return 1;
    bool plenty = 2 * graph->size <= channels;
    return bytes > (plenty ? PAIR_SLOT / 2 : PAIR_SLOT) ? 2 : 1;
}

/* Both ends must pick the same channel, so it follows from the distance between them. */
static int first_channel(const struct graph *graph, int from, int to)
{
    int distance = graph->node_of[to] - graph->node_of[from] + graph->node_count;
    int round = graph->round_of[distance % graph->node_count], channel = 0;
    for (int bit = 1; bit < pair_channels(graph); bit *= 2, round /= 2)
        channel = 2 * channel + round % 2;
    return channel;
}

static void add_transfer(const struct expansion *expansion, int from, int to, uint64_t bytes,
                         int peers)
{
    const struct graph *graph = expansion->graph;
    int parts = part_count(graph, bytes), channels = pair_channels(graph);
    uint64_t each = round_up(divide_up(bytes, parts), 4 * KIB);
    int crowd = MIN(divide_up(peers * parts, channels), PEERS_A_CHANNEL);
    struct task task = {
        .route = expansion->shape->op == TRACE_SEND ? ROUTE_PAIR : ROUTE_EXCHANGE,
        .protocol = PROTOCOL_SIMPLE,
        .chunk = PAIR_SLOT / (bytes < PAIR_SLOT                 ? 4
                              : bytes < 8 * (uint64_t)PAIR_SLOT ? 2
                                                                : 1),
        .slices = 1,
        .element_bytes = 1,
        .hops = 1,
        .depth = MIN(PAIR_SLOTS_A_CHANNEL / crowd, SLOTS),
    };
    bool sends = from == expansion->member;
    for (int part = 0; part < parts; part++) {
        task.channel = (first_channel(graph, from, to) + part) % channels;
        task.bytes = MIN(each, bytes - part * each);
        task.slot_bytes = MIN(task.chunk, task.bytes);
        add(expansion, task, &from, !sends, &to, sends);
    }
}

static void take_turns(const struct expansion *expansion, size_t first)
{
    int width = exchange_width(expansion->graph);
    for (size_t i = first + width; i < expansion->list->count; i++)
        expansion->list->tasks[i].turn = width;
}

/* In round r each member sends r places on and receives from r places back. */
static void add_exchange(const struct expansion *expansion, bool sends)
{
    const struct shape *shape = expansion->shape;
    const struct graph *graph = expansion->graph;
    int size = graph->size, me = expansion->member;
    size_t first = expansion->list->count;
    for (int round = 1; round < size; round++) {
        int peer = graph->by_node[(graph->place_of[me] + (sends ? round : size - round)) % size];
        int from = sends ? me : peer, to = sends ? peer : me;
        if (shape->op == TRACE_ALL_TO_ALL || (shape->op == TRACE_GATHER && to == shape->root) ||
            (shape->op == TRACE_SCATTER && from == shape->root))
            add_transfer(expansion, from, to, divide_up(shape->bytes, size), size - 1);
        else if (shape->op == TRACE_SEND_RECV && to == (from + 1) % size)
            add_transfer(expansion, from, to, shape->bytes, 1);
    }
    take_turns(expansion, first);
}

void tasks_expand(struct task_list *list, const struct shape *shape,
                  const struct schedule *schedule, const struct graph *graph, int member)
{
    struct expansion expansion = {list, shape, graph, member};
    if (shape->op == TRACE_SEND) {
        add_transfer(&expansion, shape->root, shape->target, shape->bytes, 1);
    } else if (op_is_exchange(shape->op)) {
        add_exchange(&expansion, false);
        add_exchange(&expansion, true);
    }
    for (int channel = 0; channel < schedule->channels; channel++) {
        struct task task = {
            .protocol = schedule->protocol,
            .channel = channel,
            .bytes = schedule_share(schedule, channel),
            .chunk = slot_payload[schedule->protocol],
            .slices = 1,
            .element_bytes = shape->element_bytes,
            .hops = 1,
            .depth = SLOTS,
            .slot_bytes = slot_bytes[schedule->protocol],
        };
        if (schedule->algorithm == ALGORITHM_TREE)
            add_tree(&expansion, task);
        else
            add_ring(&expansion, task);
    }
}
