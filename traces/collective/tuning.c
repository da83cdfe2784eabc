#include "traces/collective/tuning.h"

#include "common/units.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    LEAST_TRAFFIC = 16 << 10, /* that is worth a channel */
    BARRIER_BYTES = 4,        /* PyTorch's barrier is an all-reduce of one float */
    USUAL_CHANNEL_GBPS = 48,
};

static bool parse_list(const char *text, bool protocols, unsigned *set, struct error *error)
{
    *set = 0;
    for (const char *at = text; at && *at; at += strspn(at, ", ")) {
        char name[16];
        int length = strcspn(at, ", ");
        snprintf(name, sizeof name, "%.*s", length, at);
        unsigned value = protocols ? protocol_named(name) : algorithm_named(name);
        if (value != (protocols ? PROTOCOL_ANY : ALGORITHM_ANY))
            *set |= 1u << value;
        else if (strcmp(name, "auto") != 0)
            return error_set(error, "'%.*s' is not %s", length, at,
                             protocols ? "ll, ll128 or simple" : "ring or tree");
        at += length;
    }
    return true;
}

bool nccl_settings_parse(struct nccl_settings *settings, const char *algorithms,
                         const char *protocols, struct error *error)
{
    return parse_list(algorithms, false, &settings->algorithms, error) &&
           parse_list(protocols, true, &settings->protocols, error);
}

bool op_is_exchange(enum trace_op op)
{
    return op == TRACE_ALL_TO_ALL || op == TRACE_GATHER || op == TRACE_SCATTER ||
           op == TRACE_SEND_RECV || op == TRACE_SEND;
}

static bool is_all_reduce(enum trace_op op)
{
    return op == TRACE_ALL_REDUCE || op == TRACE_BARRIER;
}

static bool is_split_by_member(enum trace_op op)
{
    return op == TRACE_ALL_GATHER || op == TRACE_REDUCE_SCATTER;
}

double bus_factor(enum trace_op op, int members)
{
    double others = (members - 1.0) / members;
    if (is_all_reduce(op))
        return 2 * others;
    bool spread = op == TRACE_ALL_TO_ALL || op == TRACE_GATHER || op == TRACE_SCATTER;
    return spread || is_split_by_member(op) ? others : 1;
}

/* NCCL's own guesses, by protocol. They only rank the choices; no replayed time comes from them. */
static const struct guess {
    double launch_us[PROTOCOL_ANY], local_us[PROTOCOL_ANY], network_us[PROTOCOL_ANY];
    double efficiency[PROTOCOL_ANY];
} guesses[ALGORITHM_ANY] = {
    [ALGORITHM_RING] = {{6.6, 14, 8.4}, {1, 1.9, 3.4}, {2.7, 4, 14}, {0.5, 0.92, 1}},
    [ALGORITHM_TREE] = {{6.8, 14, 8.4}, {0.6, 1.25, 4}, {5, 8.5, 14}, {0.24, 0.86, 0.92}},
};

static double guessed_latency_us(const struct shape *shape, const struct graph *graph,
                                 enum algorithm algorithm, enum protocol protocol)
{
    const struct guess *guess = &guesses[algorithm];
    int nodes = graph->node_count, passes = is_all_reduce(shape->op) ? 2 : 1;
    double local = guess->local_us[protocol], launch = guess->launch_us[protocol];
    double network =
        guesses[nodes == graph->size ? ALGORITHM_TREE : algorithm].network_us[protocol];
    if (algorithm == ALGORITHM_TREE)
        return launch + 2 * (((double)graph->size / nodes - 1) * local + ilogb(nodes) * network);
    if (passes == 1 && !is_split_by_member(shape->op))
        return launch + (nodes > 1 ? guess->network_us[protocol] : local);
    double total = launch + passes * ((graph->size - nodes) * local + (nodes - 1) * network);
    bool plateau = protocol == PROTOCOL_SIMPLE && passes == 2 && nodes > 1 &&
                   shape->bytes >= 64u * graph->channels * graph->size;
    return plateau ? 1.4 * total : total;
}

static double guessed_us(const struct shape *shape, const struct graph *graph, double bus_gbps,
                         enum algorithm algorithm, enum protocol protocol)
{
    double traffic = shape->bytes * bus_factor(shape->op, graph->size);
    if (algorithm == ALGORITHM_TREE) {
        /* Trees fall short of their bandwidth at middling sizes. */
        bool middling = shape->bytes >= 4 * KIB && shape->bytes < 32 * MIB;
        traffic = 2 * shape->bytes / (middling ? 0.6 : 0.9);
    }
    double bytes_per_us = 125 * bus_gbps * guesses[algorithm].efficiency[protocol];
    return guessed_latency_us(shape, graph, algorithm, protocol) + traffic / bytes_per_us;
}

static void choose(struct schedule *schedule, const struct shape *shape, const struct graph *graph,
                   const struct nccl_settings *settings)
{
    unsigned algorithms = settings->algorithms ? settings->algorithms : ~0u;
    /* LL128 needs NVLink and a NIC close to the GPU, which a lone GPU in a host seldom has. */
    unsigned usual = graph->node_count < graph->size ? ~0u : ~(1u << PROTOCOL_LL128);
    unsigned protocols = settings->protocols ? settings->protocols : usual;
    if (shape->algorithm != ALGORITHM_ANY)
        algorithms = 1u << shape->algorithm;
    if (!is_all_reduce(shape->op))
        algorithms = 1u << ALGORITHM_RING;
    if (shape->protocol != PROTOCOL_ANY)
        protocols = 1u << shape->protocol;
    double bus_gbps =
        settings->bus_gbps ? settings->bus_gbps : USUAL_CHANNEL_GBPS * graph->channels;
    double best = INFINITY;
    for (enum algorithm algorithm = 0; algorithm < ALGORITHM_ANY; algorithm++)
        for (enum protocol protocol = 0; protocol < PROTOCOL_ANY; protocol++) {
            double time = guessed_us(shape, graph, bus_gbps, algorithm, protocol);
            if ((algorithms >> algorithm & protocols >> protocol & 1) && time < best) {
                best = time;
                schedule->algorithm = algorithm;
                schedule->protocol = protocol;
            }
        }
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
    uint64_t least = most_threads[schedule->protocol] *
                     thread_bytes(schedule->algorithm, schedule->protocol, graph);
    return MAX(MIN(bytes / least, (uint64_t)graph->channels), 1);
}

int ring_threads(enum protocol protocol, const struct graph *graph, uint64_t bytes)
{
    int threads = most_threads[protocol];
    while (threads % 128 == 0 && bytes < threads * thread_bytes(ALGORITHM_RING, protocol, graph))
        threads /= 2;
    return threads;
}

/* The bytes are cut into cells of equal traffic, and the channels take them in turn. */
static void split(struct schedule *schedule, uint64_t bytes, uint64_t traffic_a_byte, int wanted)
{
    uint64_t cell = round_up(divide_up(LEAST_TRAFFIC, traffic_a_byte), 16);
    uint64_t cells = divide_up(bytes, cell);
    uint64_t traffic = MAX(bytes * traffic_a_byte / wanted, LEAST_TRAFFIC);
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

struct schedule schedule_for(const struct shape *shape, const struct graph *graph,
                             const struct nccl_settings *settings)
{
    struct schedule schedule = {.algorithm = ALGORITHM_ANY, .protocol = PROTOCOL_SIMPLE};
    if (op_is_exchange(shape->op))
        return schedule;
    choose(&schedule, shape, graph, settings);
    uint64_t total = shape->op == TRACE_BARRIER ? BARRIER_BYTES : shape->bytes;
    bool by_member = is_split_by_member(shape->op);
    uint64_t bytes = by_member ? divide_up(total, graph->size) : total;
    if (!bytes || graph->size == 1)
        return schedule;
    uint64_t traffic_a_byte = by_member ? graph->size : is_all_reduce(shape->op) ? 2 : 1;
    if (schedule.protocol == PROTOCOL_LL)
        traffic_a_byte *= 4;
    split(&schedule, bytes, traffic_a_byte, channels_worth_using(&schedule, graph, total));
    if (shape->channels && shape->channels != schedule.channels)
        split(&schedule, bytes, traffic_a_byte, MIN(shape->channels, graph->channels));
    return schedule;
}

uint64_t schedule_share(const struct schedule *schedule, int channel)
{
    if (channel == schedule->channels - 1)
        return schedule->last_share;
    return channel ? schedule->share : schedule->first_share;
}
