#include "traces/predict/formula.h"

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
struct chunk_train {
    struct hop first;
    struct usage all, rest; /* the rest is without the first message */
    double count;
    double own_rest_ns;
};

struct speeds speeds_of(const struct platform *platform)
{
    return (struct speeds){platform, gpu_costs_of(platform), manners_of(platform)};
}

static struct hop hop_for(const struct question *question, uint64_t payload)
{
    return hop_of(question->traffic, &question->traffic->task, question->speeds, payload);
}

static struct chunk_train stream_of(const struct question *question, const struct task *task,
                                    uint64_t bytes)
{
    struct chunk_train stream = {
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
    for (enum time_limit limit = LIMIT_PROXY; limit < LIMITS; limit++)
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

/* The same, for one connection's messages, which also stop whenever its slots are all taken. */
static double busy_ns(const struct question *question, const struct hop *hop,
                      const struct usage *usage, double messages)
{
    double depth = question->traffic->task.depth, stops = floor((messages - 1) / depth);
    double stopped = stops * depth / messages;
    double slots_ns = stopped * usage->ns[LIMIT_LATENCY] + (1 - stopped) * shared_ns(usage);
    return MAX(slots_ns, shared_ns(usage)) + edge_ns(question, hop);
}

static struct estimate time_ring(const struct question *question)
{
    const struct task *task = &question->traffic->task;
    const struct graph *graph = question->graph;
    uint64_t chunks = MAX(task->rotation, 1), loop = task->chunk * chunks;
    uint64_t full = (task->bytes - 1) / loop, left = task->bytes - full * loop;
    double hops = task->hops - 1,
           network = graph->node_count > 1 ? hops * graph->node_count / graph->size : 0;
    /* With one chunk, the rank that starts it has its result after one lap, and begins the next
     * run. */
    if (task->rotation && task->protocol != PROTOCOL_SIMPLE &&
        task->bytes <= (uint64_t)task->alignment && question->timing.iterations > 1) {
        hops = graph->size;
        network = graph->node_count > 1 ? graph->node_count : 0;
    }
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
    /* The hops that a path does not need to reach its last NIC can be spent waiting at one. */
    double spare = network ? hops - 1 - (network - 1) * graph->size / graph->node_count : 0;
    double local_ns = path_ns(question, &first, 1, 0) - path_ns(question, &first, 0, 0);
    double along_ns = paths_ns + queueing_ns(&first, 1) +
                      MAX(spare, 0) * MAX(shared_ns(&first.round) - local_ns, 0);
    double messages = (full + 1) * hops * task->slices;
    double steps_ns = MAX(usage.ns[LIMIT_KERNEL], usage.ns[LIMIT_NVLINK]);
    double stay_ns = MAX(steps_ns, busy_ns(question, &first, &usage, messages));
    return (struct estimate){late_advert_ns(question, &first) + MAX(along_ns, stay_ns),
                             path_ns(question, &empty, hops - network, network)};
}

static struct estimate time_tree(const struct question *question)
{
    const struct traffic *traffic = question->traffic;
    const struct gpu_costs *gpu = &question->speeds->gpu;
    struct chunk_train stream = stream_of(question, &traffic->task, traffic->task.bytes);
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
    for (enum time_limit limit = LIMIT_PROXY; limit < LIMITS; limit++)
        rest.ns[limit] *= network > 2 ? 0.75 : 0.5;
    along_ns +=
        queueing_ns(first, network > 2 ? 0.75 : 0.5) + MAX(usage_ns(&rest), stream.own_rest_ns);
    double stay_ns = shared_ns(&stream.all) + edge_ns(question, first);
    return (struct estimate){MAX(along_ns, stay_ns), path_ns(question, &empty, local, network)};
}

static double stream_ns(const struct question *question, const struct chunk_train *stream)
{
    return MAX(path_ns(question, &stream->first, 0, 1) + stream->own_rest_ns,
               busy_ns(question, &stream->first, &stream->all, stream->count));
}

static struct estimate time_pat(const struct question *question)
{
    const struct traffic *traffic = question->traffic;
    uint64_t share = schedule_share(&traffic->schedule, schedule_fullest(&traffic->schedule));
    struct hop empty = hop_for(question, 0);
    struct estimate estimate = {0};
    for (int dimension = 0; 1 << dimension < question->graph->size; dimension++) {
        struct chunk_train stream =
            stream_of(question, &traffic->task, share * pat_shares(question->graph, dimension));
        estimate.ns += stream_ns(question, &stream);
        estimate.fixed_ns += path_ns(question, &empty, 0, 1);
    }
    return estimate;
}

static struct estimate time_exchange(const struct question *question)
{
    const struct traffic *traffic = question->traffic;
    struct estimate estimate = {0};
    if (traffic->local_task.chunk) {
        struct chunk_train stream =
            stream_of(question, &traffic->local_task, traffic->local_task.bytes);
        double fixed_ns = 2 * stream.first.sync_ns + question->speeds->gpu.nvlink_ns;
        estimate = (struct estimate){fixed_ns + stream.first.copy_ns + stream.first.sending_ns +
                                         usage_ns(&stream.rest),
                                     fixed_ns};
    }
    if (!traffic->task.chunk || !traffic->load.proxy)
        return estimate;
    struct chunk_train stream = stream_of(question, &traffic->task, traffic->task.bytes);
    const struct hop *first = &stream.first;
    /* A send ends when its last slot is free, which may be after its receive has ended. */
    double tail_ns =
        MAX(first->drain_ns - first->network_ns - first->sync_ns - first->landing_ns, 0);
    double wave_ns = path_ns(question, first, 0, 1) + stream.own_rest_ns + tail_ns;
    double along_ns = traffic->waves * wave_ns + queueing_ns(first, 1.0 / traffic->waves);
    struct usage usage = stream.all;
    usage.ns[LIMIT_LATENCY] *= traffic->waves;
    double stay_ns = busy_ns(question, first, &usage, stream.count) + tail_ns;
    double ns = late_advert_ns(question, first) + MAX(along_ns, stay_ns);
    struct hop empty = hop_for(question, 0);
    /* Back to back, a rank waits only for the one before it, so the hops' mean counts. */
    if (traffic->shape.op == TRACE_SEND_RECV && question->timing.iterations &&
        first->drain_ns < first->network_ns && along_ns > stay_ns - first->shared_ns)
        ns = estimate.ns + (ns - estimate.ns) * question->graph->node_count / question->graph->size;
    if (ns > estimate.ns)
        estimate = (struct estimate){ns, traffic->waves * path_ns(question, &empty, 0, 1)};
    return estimate;
}

struct broadcast_chain {
    const struct question *question;
    struct chunk_train stream;
    double *starts, *ends; /* of each member, in this run */
    double *link_free;     /* for each channel and member: when it can take the next run's bytes */
};

/* One channel of one run: when each member has passed on its first message, and its last. */
static void walk_chain(struct broadcast_chain *chain, int channel)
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
            double asked_ns = chain->starts[next] - gpu->launch_ns + hop->wait_ns;
            double sent_ns = MAX(MAX(first_ns, *free_ns), hop->wait_ns ? asked_ns : 0);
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

static double latest(const double *times, int count)
{
    double most = 0;
    for (int i = 0; i < count; i++)
        most = MAX(most, times[i]);
    return most;
}

/* The time of one run as nccl-tests gives it, from where the members stood after the last run that
 * was followed, and `span` runs before. Full slots hold back whoever runs ahead of the slowest. */
static double mean_run_ns(const struct broadcast_chain *chain, const double *earlier, int runs,
                          int span)
{
    struct timing timing = chain->question->timing;
    int size = chain->question->graph->size, timed = timing.first_rank ? 1 : size;
    double cycle_ns = (latest(chain->ends, size) - latest(earlier, size)) / span;
    double hops = (1 + (double)size / chain->question->graph->node_count) / 2; /* to the next NIC */
    double ahead = hops * chain->question->traffic->task.depth / chain->stream.count, total_ns = 0;
    for (int member = 0; member < timed; member++) {
        double own_ns = (chain->ends[member] - earlier[member]) / span;
        double end_ns = chain->ends[member] + (timing.iterations - runs) * own_ns;
        total_ns += runs > span ? MAX(end_ns, (timing.iterations - ahead) * cycle_ns) : end_ns;
    }
    return total_ns / timed / timing.iterations;
}

/* A broadcast's root runs ahead of the others, unless its channels pass the members in different
 * orders and so tie each run to the one before. So this follows every member for a few runs. */
static struct estimate time_chain(const struct question *question)
{
    const struct traffic *traffic = question->traffic;
    int size = question->graph->size;
    double launch_ns = question->speeds->gpu.launch_ns;
    struct broadcast_chain chain = {question,
                                    stream_of(question, &traffic->task, traffic->task.bytes)};
    double *earlier = store_zeroed((size_t)(3 + traffic->schedule.channels) * size, sizeof(double));
    chain.starts = earlier + size;
    chain.ends = chain.starts + size;
    chain.link_free = chain.ends + size;
    int runs = MIN(MAX(question->timing.iterations, 1), MOST_CHAIN_RUNS), span = MIN(runs, 2);
    /* Unless a trace gives the rings, they repeat once each GPU of a node has led one. */
    int distinct = traffic->schedule.channels;
    if (question->graph->width && !question->graph->comm->rings[0])
        distinct = MIN(distinct, question->graph->width);
    for (int run = 0; run < runs; run++) {
        for (int member = 0; member < size; member++) {
            chain.starts[member] = chain.ends[member] + launch_ns;
            earlier[member] = run == runs - span ? chain.ends[member] : earlier[member];
        }
        for (int channel = 0; channel < distinct; channel++)
            walk_chain(&chain, channel);
    }
    double ns = (question->timing.iterations ? mean_run_ns(&chain, earlier, runs, span)
                                             : latest(chain.ends, size)) -
                launch_ns;
    free(earlier);
    return (struct estimate){ns, MAX(ns - usage_ns(&chain.stream.all), 0)};
}

struct estimate formula_estimate(const struct traffic *traffic, const struct speeds *speeds,
                                 struct timing timing)
{
    struct question question = {traffic, speeds, &traffic->site->graph, timing};
    enum trace_op op = traffic->shape.op;
    struct estimate estimate = {0};
    if (op_is_exchange(op))
        estimate = time_exchange(&question);
    else if (!traffic->schedule.channels)
        estimate.ns = 0;
    else if (op_is_chain(op))
        estimate = time_chain(&question);
    else if (traffic->schedule.algorithm == ALGORITHM_RING)
        estimate = time_ring(&question);
    else if (traffic->schedule.algorithm == ALGORITHM_PAT)
        estimate = time_pat(&question);
    else
        estimate = time_tree(&question);
    estimate.ns += speeds->gpu.launch_ns;
    estimate.fixed_ns = MIN(estimate.fixed_ns + speeds->gpu.launch_ns, estimate.ns);
    if (timing.iterations > 1) {
        double launch_ns = speeds->gpu.host_launch_ns;
        estimate.ns = MAX(estimate.ns, launch_ns + (estimate.ns - launch_ns) / timing.iterations);
        estimate.fixed_ns = MIN(MAX(estimate.fixed_ns, launch_ns), estimate.ns);
    }
    return estimate;
}
