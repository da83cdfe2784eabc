#include "traces/collective/tuning.h"

#include "traces/collective/cost.h"

#include <math.h>
#include <sys/param.h>

enum {
    BARRIER_BYTES = 4, /* PyTorch's barrier is an all-reduce of one float */
};

bool op_is_exchange(enum trace_op op)
{
    return op == TRACE_ALL_TO_ALL || op == TRACE_GATHER || op == TRACE_SCATTER ||
           op == TRACE_SEND_RECV || op == TRACE_SEND;
}

bool op_is_all_reduce(enum trace_op op)
{
    return op == TRACE_ALL_REDUCE || op == TRACE_BARRIER;
}

bool op_is_chain(enum trace_op op)
{
    return op == TRACE_BROADCAST || op == TRACE_REDUCE;
}

bool op_is_split_by_member(enum trace_op op)
{
    return op == TRACE_ALL_GATHER || op == TRACE_REDUCE_SCATTER;
}

double bus_factor(enum trace_op op, int members)
{
    double others = (members - 1.0) / members;
    if (op_is_all_reduce(op))
        return 2 * others;
    bool spread = op == TRACE_ALL_TO_ALL || op == TRACE_GATHER || op == TRACE_SCATTER;
    return spread || op_is_split_by_member(op) ? others : 1;
}

/* A choice that was asked for but cannot serve this operation gives way to the ring. */
static unsigned allowed_algorithms(const struct shape *shape, const struct graph *graph)
{
    unsigned possible = 0, wanted = graph->nccl.algorithms ? graph->nccl.algorithms : ~0u;
    if (shape->algorithm != ALGORITHM_ANY)
        wanted = 1u << shape->algorithm;
    for (enum algorithm algorithm = 0; algorithm < ALGORITHM_ANY; algorithm++)
        if (algorithm_can_run(algorithm, shape->op, graph) &&
            (wanted != ~0u || algorithm_is_offered(algorithm, graph)))
            possible |= 1u << algorithm;
    return wanted & possible ? wanted & possible : 1u << ALGORITHM_RING;
}

static unsigned allowed_protocols(const struct shape *shape, const struct graph *graph)
{
    if (shape->protocol != PROTOCOL_ANY)
        return 1u << shape->protocol;
    if (graph->nccl.protocols)
        return graph->nccl.protocols;
    /* LL128 needs a NIC close to the GPU, which a lone GPU in an unknown host seldom has. */
    bool far = graph->nccl.gpu ? graph->nccl.no_ll128 && graph->node_count > 1
                               : graph->nccl.no_ll128 || graph->node_count == graph->size;
    return far ? ~(1u << PROTOCOL_LL128) : ~0u;
}

static void choose(struct schedule *schedule, const struct shape *shape, const struct graph *graph)
{
    unsigned algorithms = allowed_algorithms(shape, graph);
    unsigned protocols = allowed_protocols(shape, graph);
    double best = INFINITY, second = INFINITY;
    /* NVLS and PAT are Simple, and all that is left if they are asked for with another protocol. */
    schedule->algorithm = __builtin_ctz(algorithms);
    for (enum algorithm algorithm = 0; algorithm < ALGORITHM_ANY; algorithm++)
        for (enum protocol protocol = 0; protocol < PROTOCOL_ANY; protocol++) {
            if (!(algorithms >> algorithm & protocols >> protocol & 1))
                continue;
            double time = nccl_guess_us(shape, graph, algorithm, protocol);
            if (time >= second)
                continue;
            schedule->rival_algorithm = time < best ? schedule->algorithm : algorithm;
            schedule->rival_protocol = time < best ? schedule->protocol : protocol;
            second = MAX(time, best);
            if (time < best) {
                best = time;
                schedule->algorithm = algorithm;
                schedule->protocol = protocol;
            }
        }
    schedule->rival_cost = isinf(second) ? INFINITY : second / best;
}

static const int most_threads[] = {512, 640, 512};

/* The least that is worth a thread. */
static uint64_t thread_bytes(enum algorithm algorithm, enum protocol protocol,
                             const struct graph *graph)
{
    if (protocol == PROTOCOL_SIMPLE)
        return 64;
    return algorithm == ALGORITHM_RING && protocol == PROTOCOL_LL ? 8 * graph->size : 8;
}

static int channels_worth_using(const struct schedule *schedule, const struct graph *graph,
                                uint64_t bytes)
{
    if (schedule->algorithm == ALGORITHM_NVLS || schedule->algorithm == ALGORITHM_NVLS_TREE)
        return graph->nvls_channels;
    if (schedule->algorithm == ALGORITHM_PAT)
        return graph->channels;
    uint64_t least = most_threads[schedule->protocol] *
                     thread_bytes(schedule->algorithm, schedule->protocol, graph);
    return MAX(MIN(bytes / least, (uint64_t)graph->channels), 1);
}

int schedule_threads(const struct schedule *schedule, const struct graph *graph, uint64_t bytes)
{
    int threads = most_threads[schedule->protocol];
    bool old = graph->nccl.version < 21300;
    if (schedule->algorithm != ALGORITHM_RING && !old)
        return threads;
    while (threads % 128 == 0 &&
           bytes < threads * thread_bytes(schedule->algorithm, schedule->protocol, graph))
        threads /= 2;
    return old ? threads : MAX(threads, 96);
}

/* The bytes are cut into cells of equal traffic, and the channels take them in turn. */
static void split(struct schedule *schedule, uint64_t bytes, uint64_t traffic_a_byte, int wanted,
                  int version)
{
    uint64_t least = version < 22900 ? 16 << 10 : 32 << 10; /* that is worth a channel */
    uint64_t cell = round_up(divide_up(least, traffic_a_byte), 16);
    uint64_t cells = divide_up(bytes, cell);
    uint64_t traffic = MAX(bytes * traffic_a_byte / wanted, least);
    uint64_t each = MIN(cells, divide_up(traffic, cell * traffic_a_byte));
    schedule->channels = divide_up(cells, each);
    schedule->first_share = schedule->share = each * cell;
    if (schedule->channels > wanted) {
        schedule->channels = wanted;
        schedule->share = wanted > 1 ? (cells - each) / (wanted - 1) * cell : 0;
    }
    uint64_t before_last = schedule->channels == 1
                               ? 0
                               : schedule->first_share + (schedule->channels - 2) * schedule->share;
    schedule->last_share = bytes - before_last;
}

struct schedule schedule_for(const struct shape *shape, const struct graph *graph)
{
    struct schedule schedule = {
        .algorithm = ALGORITHM_ANY, .protocol = PROTOCOL_SIMPLE, .rival_cost = INFINITY};
    if (op_is_exchange(shape->op))
        return schedule;
    choose(&schedule, shape, graph);
    uint64_t total = shape->op == TRACE_BARRIER ? BARRIER_BYTES : shape->bytes;
    bool by_member = op_is_split_by_member(shape->op);
    uint64_t bytes = by_member ? divide_up(total, graph->size) : total;
    if (!bytes || graph->size == 1)
        return schedule;
    uint64_t traffic_a_byte = by_member ? graph->size : op_is_all_reduce(shape->op) ? 2 : 1;
    if (schedule.protocol == PROTOCOL_LL)
        traffic_a_byte *= 4;
    split(&schedule, bytes, traffic_a_byte, channels_worth_using(&schedule, graph, total),
          graph->nccl.version);
    if (shape->channels && shape->channels != schedule.channels)
        split(&schedule, bytes, traffic_a_byte,
              MIN(shape->channels,
                  MAX(graph->channels, channels_worth_using(&schedule, graph, total))),
              graph->nccl.version);
    return schedule;
}

uint64_t schedule_share(const struct schedule *schedule, int channel)
{
    if (channel == schedule->channels - 1)
        return schedule->last_share;
    return channel ? schedule->share : schedule->first_share;
}

int schedule_fullest(const struct schedule *schedule)
{
    int fullest = 0;
    for (int channel = 1; channel < schedule->channels; channel++)
        if (schedule_share(schedule, channel) > schedule_share(schedule, fullest))
            fullest = channel;
    return fullest;
}

const char *schedule_algorithm_name(const struct schedule *schedule)
{
    return schedule->algorithm == ALGORITHM_ANY ? "p2p" : algorithm_name(schedule->algorithm);
}
