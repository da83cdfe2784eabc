#include "traces/collective/task.h"

#include "common/units.h"
#include "traces/collective/cost.h"

#include <math.h>
#include <sys/param.h>

enum {
    PAIR_SLOTS_A_CHANNEL = 16,
    PEERS_A_CHANNEL = 8,
};

static const uint32_t flagged_slot_bytes[] = {64 << 10, 614400};
static const uint32_t flagged_slot_payload[] = {32 << 10, 576000};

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
    return graph->nccl.version < 22000;
}

/* Old chunks hold whole words for every thread, so a small operation has many empty ones. */
static int ring_alignment(const struct graph *graph, const struct task *task)
{
    static const int bytes_a_thread[] = {8, 30, 8};
    return cuts_the_old_way(graph) ? bytes_a_thread[task->protocol] * task->threads : 16;
}

static void add_ring(const struct expansion *expansion, struct task task)
{
    const struct graph *graph = expansion->graph;
    enum trace_op op = expansion->shape->op;
    int previous = graph_ring_walk(graph, task.channel, expansion->member, -1);
    int next = graph_ring_walk(graph, task.channel, expansion->member, 1);
    if (op_is_chain(op)) {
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
        task.alignment = ring_alignment(graph, &task);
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

/* `bytes` is the whole operation's, and `lanes` the channels times the heads that share it. */
static uint64_t nvls_chunk(const struct graph *graph, uint64_t bytes, uint64_t lanes)
{
    static const struct {
        uint64_t chunks, size;
    } cuts[2][4] = {
        {{64, 64 * KIB}, {8, 32 * KIB}, {2, 16 * KIB}},
        {{32, 256 * KIB}, {16, 128 * KIB}, {4, 64 * KIB}, {1, 32 * KIB}},
    };
    uint64_t usual = graph->node_count >= 4 ? 64 * KIB : 128 * KIB;
    uint64_t chunk = graph->nccl.nvls_chunk ?: MIN(usual, graph->nccl.buffer_bytes / SLOTS);
    for (size_t i = 0; i < COUNT_OF(*cuts); i++)
        if (bytes < cuts[graph->node_count > 1][i].chunks * lanes * chunk)
            chunk = MIN(chunk, cuts[graph->node_count > 1][i].size);
    return chunk;
}

/* Every GPU is the head of one share: the NVSwitch sums it, a tree of such heads reduces it between
 * nodes, and the switch hands it back. A head really waits for all the GPUs of its node, which keep
 * step; here one neighbour stands for them, so that a node needs few connections. */
static void add_nvls(const struct expansion *expansion, struct task task, int channels)
{
    const struct graph *graph = expansion->graph;
    struct tree_place place = graph_nvls_place(graph, task.channel, expansion->member);
    int next = graph_neighbour(graph, expansion->member, 1);
    int below[TREE_MAX_CHILDREN] = {graph_neighbour(graph, expansion->member, -1),
                                    place.children[0], place.children[1]};
    task.bytes = divide_up(task.bytes, graph->width);
    task.chunk = nvls_chunk(graph, expansion->shape->bytes, (uint64_t)channels * graph->width);
    struct task copy = task;
    copy.copies = graph->width;
    copy.nvlinks = 0;
    add(expansion, copy, NULL, 0, &next, 1);
    add(expansion, copy, &next, 1, NULL, 0);
    task.nvlinks = (float)((graph->width + 1) / nvls_efficiency(graph));
    if (place.parent < 0) {
        add(expansion, task, below, 1 + place.child_count, below, 1 + place.child_count);
    } else {
        add(expansion, task, below, 1 + place.child_count, &place.parent, 1);
        add(expansion, task, &place.parent, 1, below, 1 + place.child_count);
    }
}

int pat_shares(const struct graph *graph, int dimension)
{
    return ((graph->size - 1) >> dimension) - ((graph->size - 1) >> (dimension + 1));
}

/* An all-gather starts with its farthest peer, which gets the fewest shares, and a reduce-scatter
 * ends there. Each send waits for what the dimension before it brings. */
static void add_pat(const struct expansion *expansion, struct task task)
{
    const struct graph *graph = expansion->graph;
    bool gathers = expansion->shape->op == TRACE_ALL_GATHER;
    int size = graph->size, dimensions = ilogb(size - 1) + 1;
    uint64_t share = task.bytes;
    while (share > 64 * KIB && task.chunk > 64 * KIB &&
           task.chunk * (gathers ? 32 : 16) > share * size)
        task.chunk /= 2;
    for (int i = 0; i < dimensions; i++) {
        int dimension = gathers ? dimensions - 1 - i : i;
        int to = (expansion->member + (1 << dimension)) % size;
        int from = (expansion->member + size - (1 << dimension)) % size;
        task.bytes = share * pat_shares(graph, dimension);
        task.turn = 0;
        add(expansion, task, &from, 1, NULL, 0);
        task.turn = i ? 3 : 0;
        add(expansion, task, NULL, 0, &to, 1);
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

static bool within_nvlink(const struct graph *graph)
{
    return graph->node_count == 1 && graph->nccl.gpu;
}

static uint64_t pair_slot(const struct graph *graph)
{
    uint64_t slot = within_nvlink(graph) ? 512 * KIB : graph->nccl.p2p_chunk ?: 128 * KIB;
    return MIN(slot, graph->nccl.buffer_bytes / SLOTS);
}

/* Two, or since NCCL 2.29 one for each 14 GB/s; since 2.20 fewer if the comm is large. */
static int channels_for_a_remote_peer(const struct graph *graph)
{
    int channels = pair_channels(graph), most = MIN(channels, 2);
    if (graph->nccl.version < 22900 || !graph->nccl.gpu)
        return graph->size > 2 * channels && !cuts_the_old_way(graph) ? 1 : most;
    for (most = 1; 14 * 8 * most < graph->nccl.device_gbps;)
        most *= 2;
    while (most > 1 && most * (int)divide_up(graph->size, PEERS_A_CHANNEL) > channels)
        most /= 2;
    return most;
}

/* A transfer starts from its fair share of the channels, and takes more if it is long. */
static int part_count(const struct graph *graph, uint64_t bytes)
{
    int channels = pair_channels(graph), most = channels_for_a_remote_peer(graph);
    uint64_t slot = pair_slot(graph), least_part = slot / 2, longest_part = slot;
    if (within_nvlink(graph)) {
        most = channels;
        least_part = slot / 8;
        longest_part = 32 * slot;
    }
    int parts = most;
    while (parts > 1 && parts * graph->size > channels)
        parts /= 2;
    parts = MAX(MIN((uint64_t)parts, divide_up(bytes, least_part)), 1);
    while (divide_up(bytes, parts) > longest_part && 2 * parts <= most)
        parts *= 2;
    return parts;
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
    uint64_t each = round_up(divide_up(bytes, parts), 4 * KIB), slot = pair_slot(graph);
    int crowd = MIN(divide_up(peers * parts, channels), PEERS_A_CHANNEL);
    struct task task = {
        .route = expansion->shape->op == TRACE_SEND ? ROUTE_PAIR : ROUTE_EXCHANGE,
        .protocol = PROTOCOL_SIMPLE,
        .chunk = within_nvlink(graph) || bytes >= 8 * slot ? slot : slot / (bytes < slot ? 4 : 2),
        .copies = 1,
        .nvlinks = 1,
        .slices = 1,
        .element_bytes = 1,
        .hops = 1,
        .depth = MIN(PAIR_SLOTS_A_CHANNEL / crowd, SLOTS),
    };
    bool sends = from == expansion->member;
    for (int part = 0; part < parts; part++) {
        task.channel = (first_channel(graph, from, to) + part) % channels;
        task.bytes = MIN(each, bytes - MIN(part * each, bytes));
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

static void add_exchange(const struct expansion *expansion, bool sends)
{
    const struct shape *shape = expansion->shape;
    const struct graph *graph = expansion->graph;
    int size = graph->size, me = expansion->member;
    size_t first = expansion->list->count;
    for (int round = 1; round < size; round++) {
        int peer = graph_round_peer(graph, me, round, sends);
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
    bool simple = schedule->protocol == PROTOCOL_SIMPLE;
    uint32_t simple_slot = graph->nccl.buffer_bytes / SLOTS;
    for (int channel = 0; channel < schedule->channels; channel++) {
        struct task task = {
            .protocol = schedule->protocol,
            .channel = channel,
            .bytes = schedule_share(schedule, channel),
            .chunk = simple ? simple_slot : flagged_slot_payload[schedule->protocol],
            .slices = 1,
            .element_bytes = shape->element_bytes,
            .hops = 1,
            .depth = SLOTS,
            .slot_bytes = simple ? simple_slot : flagged_slot_bytes[schedule->protocol],
            .threads = schedule_threads(schedule, graph, shape->bytes),
            .copies = 1,
            .nvlinks = 1,
        };
        if (schedule->algorithm == ALGORITHM_TREE)
            add_tree(&expansion, task);
        else if (schedule->algorithm == ALGORITHM_RING)
            add_ring(&expansion, task);
        else if (schedule->algorithm == ALGORITHM_PAT)
            add_pat(&expansion, task);
        else
            add_nvls(&expansion, task, schedule->channels);
    }
}
