#include "traces/predict/quick.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_CHAIN_RUNS = 6 /* by then a chain of broadcasts has settled */
};

struct question {
    const struct traffic *traffic;
    const struct speeds *speeds;
    const struct graph *graph;
    struct timing timing;
};

/* A task's bytes as equal chunks and what is left. */
struct stream {
    struct hop first;
    struct usage all, rest; /* the rest is without the first message */
    double count;
    double own_rest_ns;
};

struct speeds speeds_of(const struct platform *platform)
{
    return (struct speeds){platform, gpu_costs_of(platform)};
}

static struct hop hop_for(const struct question *question, uint64_t payload)
{
    return hop_of(question->traffic, &question->traffic->task, question->speeds, payload);
}

static struct stream stream_of(const struct question *question, const struct task *task,
                               uint64_t bytes)
{
    struct stream stream = {
        .first = hop_of(question->traffic, task, question->speeds, MIN(bytes, task->chunk)),
        .count = MAX(divide_up(bytes, task->chunk), 1)};
    if (stream.count > 1) {
        struct hop last = hop_of(question->traffic, task, question->speeds,
                                 bytes - (uint64_t)(stream.count - 1) * task->chunk);
        usage_add(&stream.rest, &stream.first.round, stream.count - 2);
        usage_add(&stream.rest, &last.round, 1);
        stream.own_rest_ns = (stream.count - 2) * stream.first.own_ns + last.own_ns;
    }
    stream.all = stream.rest;
    usage_add(&stream.all, &stream.first.round, 1);
    return stream;
}

/* The busiest shared resource: a connection's own steps and slots are not among them. */
static double shared_ns(const struct usage *usage)
{
    double most = 0;
    for (enum limit limit = LIMIT_PROXY; limit < LIMITS; limit++)
        most = MAX(most, usage->ns[limit]);
    return most;
}

/* Channels start together, so the last to pass a shared resource waits for the others. */
static double queueing_ns(const struct hop *hop, double share)
{
    return MAX(share * shared_ns(&hop->round) - hop->shared_ns, 0);
}

static double late_advert_ns(const struct question *question, const struct hop *hop)
{
    return MAX(hop->wait_ns - question->speeds->gpu.launch_ns - hop->sync_ns - hop->sending_ns, 0);
}

/* From the start of a message's first step to the end of its last, over so many hops. */
static double path_ns(const struct question *question, const struct hop *hop, double local,
                      double network)
{
    double ns = (local + network + 1) * hop->sync_ns + local * question->speeds->gpu.nvlink_ns +
                network * hop->network_ns;
    if (kernel_streams(&question->speeds->gpu, &question->traffic->task))
        return ns + hop->copy_ns + network * hop->landing_ns;
    return ns + local * hop->copy_ns + (network + 1) * hop->sending_ns +
           network * (hop->landing_ns - hop->copy_ns);
}

/* What a message adds to the time for which the busiest shared resource works. */
static double edge_ns(const struct question *question, const struct hop *hop)
{
    return hop->network_ns ? path_ns(question, hop, 0, 1) - hop->shared_ns : 0;
}

static struct estimate time_ring(const struct question *question)
{
    const struct task *task = &question->traffic->task;
    const struct graph *graph = question->graph;
    uint64_t chunks = MAX(task->rotation, 1), loop = task->chunk * chunks;
    uint64_t full = (task->bytes - 1) / loop, left = task->bytes - full * loop;
    double hops = task->hops - 1,
           network = graph->node_count > 1 ? hops * graph->node_count / graph->size : 0;
    if (question->traffic->schedule.channels > 1 || !question->timing.iterations)
        network = ceil(network);
    struct usage usage = {0};
    struct hop first = {0}, empty = hop_for(question, 0);
    double paths_ns = 0;
    for (int last = full ? 0 : 1; last < 2; last++) {
        uint64_t chunk = task_chunk(task, last ? left : loop),
                 slice = task_first_slice(task, chunk);
        double loops = last ? 1 : full, filled = last ? (double)divide_up(left, chunk) / chunks : 1;
        struct hop hop = hop_for(question, slice), second = {0};
        if (task->slices > 1)
            second = hop_for(question, chunk - slice);
        usage_add(&usage, &hop.round, loops * hops * filled);
        usage_add(&usage, &second.round, loops * hops * filled);
        usage_add(&usage, &empty.round, loops * hops * (1 - filled) * task->slices);
        /* A loop has one step more than it has messages. */
        usage.ns[LIMIT_KERNEL] += loops * task->slices * (hop.sync_ns + hop.sending_ns * filled);
        paths_ns += loops * (path_ns(question, &hop, hops - network, network) + second.own_ns);
        first = first.sync_ns || first.copy_ns ? first : hop;
    }
    double along_ns = paths_ns + queueing_ns(&first, 1);
    double busy_ns = MAX(usage_ns(&usage), shared_ns(&usage) + edge_ns(question, &first));
    return (struct estimate){late_advert_ns(question, &first) + MAX(along_ns, busy_ns),
                             path_ns(question, &empty, hops - network, network),
                             usage_limit(&usage)};
}

static struct estimate time_tree(const struct question *question)
{
    const struct traffic *traffic = question->traffic;
    const struct gpu_costs *gpu = &question->speeds->gpu;
    struct stream stream = stream_of(question, &traffic->task, traffic->task.bytes);
    struct hop empty = hop_for(question, 0), *first = &stream.first;
    bool nvls = traffic->schedule.algorithm != ALGORITHM_TREE;
    double local = 2 * (nvls ? 1 : traffic->load.local_hops),
           network = 2 * traffic->load.network_hops;
    double along_ns = path_ns(question, first, local, network);
    if (nvls) {
        /* Its first and last steps copy every head's share, and only the step that hands the sum
         * back stands for NVLink. */
        double copy_ns = question->graph->width * first->sending_ns;
        double steps_ns = first->sync_ns * stream.count +
                          question->graph->width * traffic->task.bytes * gpu->copy_ns_a_byte;
        along_ns += 2 * copy_ns - first->sending_ns - first->copy_ns +
                    network / 2 * (first->copy_ns - first->sending_ns);
        stream.all.ns[LIMIT_KERNEL] = MAX(stream.all.ns[LIMIT_KERNEL], steps_ns);
        stream.rest.ns[LIMIT_KERNEL] =
            MAX(stream.rest.ns[LIMIT_KERNEL], steps_ns - first->sync_ns - copy_ns);
    }
    /* Half of what shares a resource goes up, and is out of the way before the rest comes down. */
    struct usage rest = stream.rest;
    for (enum limit limit = LIMIT_PROXY; limit < LIMITS; limit++)
        rest.ns[limit] *= network > 2 ? 0.75 : 0.5;
    along_ns +=
        queueing_ns(first, network > 2 ? 0.75 : 0.5) + MAX(usage_ns(&rest), stream.own_rest_ns);
    double busy_ns = shared_ns(&stream.all) + edge_ns(question, first);
    return (struct estimate){MAX(along_ns, busy_ns), path_ns(question, &empty, local, network),
                             usage_limit(&stream.all)};
}

static double stream_ns(const struct question *question, const struct stream *stream)
{
    double busy_ns =
        MAX(usage_ns(&stream->rest) + stream->first.shared_ns, shared_ns(&stream->all));
    return edge_ns(question, &stream->first) + busy_ns;
}

static struct estimate time_pat(const struct question *question)
{
    const struct traffic *traffic = question->traffic;
    uint64_t share = schedule_share(&traffic->schedule, schedule_fullest(&traffic->schedule));
    struct hop empty = hop_for(question, 0);
    struct estimate estimate = {0};
    struct usage usage = {0};
    for (int dimension = 0; 1 << dimension < question->graph->size; dimension++) {
        struct stream stream =
            stream_of(question, &traffic->task, share * pat_shares(question->graph, dimension));
        estimate.ns += stream_ns(question, &stream);
        estimate.fixed_ns += path_ns(question, &empty, 0, 1);
        usage_add(&usage, &stream.all, 1);
    }
    estimate.limit = usage_limit(&usage);
    return estimate;
}

static struct estimate time_exchange(const struct question *question)
{
    const struct traffic *traffic = question->traffic;
    struct estimate estimate = {0};
    if (traffic->local_task.chunk) {
        struct stream stream = stream_of(question, &traffic->local_task, traffic->local_task.bytes);
        double fixed_ns = 2 * stream.first.sync_ns + question->speeds->gpu.nvlink_ns;
        estimate = (struct estimate){fixed_ns + stream.first.copy_ns + stream.first.sending_ns +
                                         usage_ns(&stream.rest),
                                     fixed_ns, usage_limit(&stream.all)};
    }
    if (!traffic->task.chunk || !traffic->load.proxy)
        return estimate;
    struct stream stream = stream_of(question, &traffic->task, traffic->task.bytes);
    const struct hop *first = &stream.first;
    /* A send ends when its last slot is free, which may be after its receive has ended. */
    double tail_ns =
        MAX(first->drain_ns - first->network_ns - first->sync_ns - first->landing_ns, 0);
    double own_ns = MAX(stream.rest.ns[LIMIT_LATENCY], stream.own_rest_ns);
    double wave_ns = path_ns(question, first, 0, 1) + own_ns + tail_ns;
    double along_ns = traffic->waves * wave_ns + queueing_ns(first, 1.0 / traffic->waves);
    double busy_ns = shared_ns(&stream.all) + edge_ns(question, first) + tail_ns;
    double ns = late_advert_ns(question, first) + MAX(along_ns, busy_ns);
    struct hop empty = hop_for(question, 0);
    if (ns > estimate.ns)
        estimate = (struct estimate){ns, traffic->waves * path_ns(question, &empty, 0, 1),
                                     usage_limit(&stream.all)};
    return estimate;
}

struct chain {
    const struct question *question;
    struct stream stream;
    double *starts, *ends; /* of each member, in this run */
    double *link_free;     /* for each channel and member: when it can take the next run's bytes */
};

/* One channel of one run: when each member has passed on its first message, and its last. */
static void walk_chain(struct chain *chain, int channel)
{
    const struct traffic *traffic = chain->question->traffic;
    const struct graph *graph = chain->question->graph;
    const struct gpu_costs *gpu = &chain->question->speeds->gpu;
    const struct hop *hop = &chain->stream.first;
    const int *order = &graph->ring_order[channel * graph->size];
    int at = graph->ring_index[channel * graph->size + traffic->shape.root] +
             (traffic->shape.op == TRACE_REDUCE);
    double pace_ns = usage_ns(&chain->stream.all), rest_ns = usage_ns(&chain->stream.rest);
    double steps_ns =
        (chain->stream.count - 1) * (hop->sync_ns + hop->copy_ns) *
        (rest_ns ? chain->stream.own_rest_ns / ((chain->stream.count - 1) * hop->own_ns) : 0);
    double queue_ns = queueing_ns(hop, 1), first_ns = 0, last_ns = 0;
    bool streams = kernel_streams(gpu, &traffic->task), landed = false;
    for (int i = 0, member = order[at % graph->size]; i < graph->size; i++) {
        int next = order[(at + i + 1) % graph->size];
        bool leaves = graph->node_of[next] != graph->node_of[member];
        double copy_ns = landed ? hop->landing_ns : leaves ? hop->sending_ns : hop->copy_ns;
        double begin_ns = MAX(first_ns, chain->starts[member]);
        last_ns = MAX(begin_ns + hop->sync_ns + copy_ns + steps_ns,
                      last_ns + hop->sync_ns + (streams && !landed ? 0 : copy_ns));
        first_ns = MAX(begin_ns + hop->sync_ns + (streams && !leaves ? 0 : copy_ns),
                       last_ns - MAX(rest_ns, steps_ns) - (streams && !leaves ? copy_ns : 0));
        chain->ends[member] = MAX(chain->ends[member], last_ns);
        if (leaves) {
            double *free_ns = &chain->link_free[channel * graph->size + member];
            double sent_ns = MAX(first_ns, *free_ns);
            *free_ns = sent_ns + pace_ns;
            last_ns = MAX(last_ns, sent_ns + rest_ns + queue_ns) + hop->network_ns;
            first_ns = sent_ns + queue_ns + hop->network_ns;
            queue_ns = 0;
        } else {
            first_ns += gpu->nvlink_ns;
            last_ns += gpu->nvlink_ns;
        }
        landed = leaves;
        member = next;
    }
}

static double timed_end_ns(const struct chain *chain)
{
    struct timing timing = chain->question->timing;
    int size = timing.first_rank ? 1 : chain->question->graph->size;
    double total = 0, most = 0;
    for (int member = 0; member < size; member++) {
        total += chain->ends[member];
        most = MAX(most, chain->ends[member]);
    }
    return timing.iterations ? total / size : most;
}

/* A broadcast's root runs ahead of the others, unless its channels pass the members in different
 * orders and so tie each run to the one before. So this follows every member for a few runs. */
static struct estimate time_chain(const struct question *question)
{
    const struct traffic *traffic = question->traffic;
    const struct graph *graph = question->graph;
    double launch_ns = question->speeds->gpu.launch_ns;
    struct chain chain = {question, stream_of(question, &traffic->task, traffic->task.bytes)};
    chain.starts = store_zeroed((2 + traffic->schedule.channels) * graph->size, sizeof(double));
    chain.ends = chain.starts + graph->size;
    chain.link_free = chain.ends + graph->size;
    int iterations = MAX(question->timing.iterations, 1), runs = MIN(iterations, MOST_CHAIN_RUNS);
    double ends_ns[MOST_CHAIN_RUNS + 1] = {0}, slowest_ns[MOST_CHAIN_RUNS + 1] = {0};
    for (int run = 1; run <= runs; run++) {
        for (int member = 0; member < graph->size; member++)
            chain.starts[member] = chain.ends[member] + launch_ns;
        for (int channel = 0; channel < traffic->schedule.channels; channel++)
            walk_chain(&chain, channel);
        ends_ns[run] = timed_end_ns(&chain);
        for (int member = 0; member < graph->size; member++)
            slowest_ns[run] = MAX(slowest_ns[run], chain.ends[member]);
    }
    free(chain.starts);
    int span = MIN(runs, 2);
    double own_ns = (ends_ns[runs] - ends_ns[runs - span]) / span;
    double total_ns = ends_ns[runs] + (iterations - runs) * own_ns;
    /* Full slots hold back whoever runs ahead. */
    double cycle_ns = (slowest_ns[runs] - slowest_ns[runs - span]) / span;
    double ahead = traffic->task.depth / chain.stream.count;
    if (question->timing.iterations && runs > span)
        total_ns = MAX(total_ns, (iterations - ahead) * cycle_ns);
    double ns = total_ns / iterations - launch_ns;
    return (struct estimate){ns, MAX(ns - usage_ns(&chain.stream.all), 0),
                             usage_limit(&chain.stream.all)};
}

struct estimate quick_estimate(const struct traffic *traffic, const struct speeds *speeds,
                               struct timing timing)
{
    struct question question = {traffic, speeds, &traffic->site->graph, timing};
    enum trace_op op = traffic->shape.op;
    struct estimate estimate = {0};
    if (op_is_exchange(op))
        estimate = time_exchange(&question);
    else if (!traffic->schedule.channels)
        estimate.limit = LIMIT_LATENCY;
    else if (op == TRACE_BROADCAST || op == TRACE_REDUCE)
        estimate = time_chain(&question);
    else if (traffic->schedule.algorithm == ALGORITHM_RING)
        estimate = time_ring(&question);
    else if (traffic->schedule.algorithm == ALGORITHM_PAT)
        estimate = time_pat(&question);
    else
        estimate = time_tree(&question);
    estimate.ns += speeds->gpu.launch_ns;
    estimate.fixed_ns = MIN(estimate.fixed_ns + speeds->gpu.launch_ns, estimate.ns);
    if (2 * estimate.fixed_ns > estimate.ns)
        estimate.limit = LIMIT_LATENCY;
    return estimate;
}
