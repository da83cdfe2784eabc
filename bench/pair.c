#include "bench/pair.h"

#include "common/units.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* NCCL posts whole slots, this large at least, however little will come. */
    LEAST_SLOT_BYTES = 64 * 1024,
    POLLS_BEFORE_IDLE = 2000,
    STAMP_BYTES = sizeof(uint64_t),
};

#define UNLIMITED_LEAD (UINT64_MAX / 2)

typedef char handle[BENCH_HANDLE_BYTES];

static int other(const struct bench_pair *pair)
{
    return pair->leads ? 1 : 0;
}

static void after_poll(struct bench_pair *pair, bool advanced)
{
    if (advanced) {
        pair->empty_polls = 0;
        rank_advanced(pair->rank);
    } else if (++pair->empty_polls > pair->patience) {
        if (pair->empty_polls == pair->patience + 1)
            rank_waiting(pair->rank, other(pair), "a connection or a transfer");
        rank_idle(pair->rank);
    }
}

uint64_t bench_pair_agree(struct bench_pair *pair, uint64_t value)
{
    uint64_t both[2];
    rank_all_gather(pair->rank, &value, sizeof value, both);
    return both[0];
}

double bench_pair_swap(struct bench_pair *pair, double value)
{
    double both[2];
    rank_all_gather(pair->rank, &value, sizeof value, both);
    return both[other(pair)];
}

/* Two spinning ranks on one CPU would measure the scheduler. Threads that a plugin has already
 * started stay free. */
static void take_a_cpu(struct bench_pair *pair)
{
    cpu_set_t allowed;
    if (rank_is_simulated(pair->rank) || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    int cpu = MAX(sched_getcpu(), 0);
    bool same_host = (int)bench_pair_swap(pair, rank_node(pair->rank)) == rank_node(pair->rank);
    if ((int)bench_pair_swap(pair, cpu) == cpu && same_host) {
        if (CPU_COUNT(&allowed) < 2)
            return;
        while (!pair->leads && !CPU_ISSET(cpu = (cpu + 1) % CPU_SETSIZE, &allowed))
            continue;
    }
    CPU_ZERO(&allowed);
    CPU_SET(cpu, &allowed);
    sched_setaffinity(0, sizeof allowed, &allowed);
    pair->patience = POLLS_BEFORE_IDLE;
}

static char *slot_memory(const struct bench_pair *pair, const struct bench_ring *lane,
                         uint64_t number)
{
    return lane->memory + number % BENCH_DEPTH * pair->slot_bytes;
}

/* A message carries its number at both ends, so that no figure comes from moving nothing. */
static size_t last_stamp(size_t size)
{
    return size < 2 * STAMP_BYTES ? 0 : size - STAMP_BYTES;
}

static bool post_send(struct bench_pair *pair, struct bench_ring *lane, size_t size)
{
    char *data = slot_memory(pair, lane, lane->posted);
    uint64_t stamp = lane->posted + 1;
    memcpy(data, &stamp, STAMP_BYTES);
    memcpy(data + last_stamp(size), &stamp, STAMP_BYTES);
    bool posted = pair->driver->post(lane->channel, (int)(lane->posted % BENCH_DEPTH), data, size);
    lane->posted += posted;
    return posted;
}

static bool post_receive(struct bench_pair *pair, struct bench_ring *lane, size_t size)
{
    bool posted =
        pair->driver->post(lane->channel, (int)(lane->posted % BENCH_DEPTH),
                           slot_memory(pair, lane, lane->posted), MAX(size, LEAST_SLOT_BYTES));
    lane->posted += posted;
    return posted;
}

static bool test_oldest(struct bench_pair *pair, struct bench_ring *lane)
{
    bool done = lane->finished < lane->posted &&
                pair->driver->test(lane->channel, (int)(lane->finished % BENCH_DEPTH));
    lane->finished += done;
    return done;
}

static void check_newest(struct bench_pair *pair, const struct bench_ring *lane, size_t size)
{
    const char *data = slot_memory(pair, lane, lane->finished - 1);
    uint64_t first, last;
    memcpy(&first, data, STAMP_BYTES);
    memcpy(&last, data + last_stamp(size), STAMP_BYTES);
    if (first != lane->finished || last != lane->finished)
        rank_fail(pair->rank, "messages arrive whole and in order",
                  "message %" PRIu64 " of %zu bytes starts as %" PRIu64 " and ends as %" PRIu64,
                  lane->finished, size, first, last);
}

static bool has_room(const struct bench_ring *lane, uint64_t end)
{
    return lane->posted < end && lane->posted - lane->finished < BENCH_DEPTH;
}

/* Sends may be `lead` messages ahead of the finished receives. */
static void exchange(struct bench_pair *pair, struct bench_ring *out, uint64_t sends,
                     struct bench_ring *in, uint64_t receives, uint64_t lead, size_t size)
{
    uint64_t sends_end = out->finished + sends, receives_end = in->finished + receives;
    uint64_t allowed = out->finished + lead;
    while (out->finished < sends_end || in->finished < receives_end) {
        if (has_room(out, MIN(sends_end, allowed)) && post_send(pair, out, size))
            continue;
        bool advanced = test_oldest(pair, out);
        while (has_room(in, receives_end) && post_receive(pair, in, size))
            continue;
        if (test_oldest(pair, in)) {
            check_newest(pair, in, size);
            advanced = true;
            allowed++;
        }
        after_poll(pair, advanced);
    }
}

static void move_one_way(struct bench_pair *pair, struct bench_ring *lane, bool sending,
                         uint64_t count, size_t size)
{
    struct bench_ring none = {0};
    if (sending)
        exchange(pair, lane, count, &none, 0, UNLIMITED_LEAD, size);
    else
        exchange(pair, &none, 0, lane, count, 0, size);
}

uint64_t pair_ping_pong(struct bench_pair *pair, uint64_t count, size_t size)
{
    /* The first trip brings the ranks into step. */
    exchange(pair, &pair->out, 1, &pair->in, 1, pair->leads, size);
    uint64_t start = rank_now_ns(pair->rank);
    exchange(pair, &pair->out, count, &pair->in, count, pair->leads, size);
    return rank_now_ns(pair->rank) - start;
}

uint64_t pair_stream(struct bench_pair *pair, uint64_t count, size_t size)
{
    struct bench_ring *forth = pair->leads ? &pair->out : &pair->in;
    struct bench_ring *back = pair->leads ? &pair->in : &pair->out;
    move_one_way(pair, back, !pair->leads, 1, STAMP_BYTES);
    uint64_t start = rank_now_ns(pair->rank);
    move_one_way(pair, forth, pair->leads, count, size);
    move_one_way(pair, back, !pair->leads, 1, STAMP_BYTES);
    return rank_now_ns(pair->rank) - start;
}

/* Returns the time in the driver, without that of passing the handles on. */
static uint64_t open_lanes(struct bench_pair *pair, struct bench_ring *lanes, size_t count,
                           bool sending, char *memory)
{
    _Alignas(max_align_t) handle handles[PAIR_MAX_CONNECTIONS] = {0};
    if (sending)
        rank_receive(pair->rank, other(pair), handles, sizeof handles);
    uint64_t start = rank_now_ns(pair->rank);
    for (size_t i = 0; i < count; i++)
        lanes[i] = (struct bench_ring){
            pair->driver->channel_open(pair->session, sending, handles[i]), memory, 0, 0};
    uint64_t spent = rank_now_ns(pair->rank) - start;
    if (!sending)
        rank_send(pair->rank, other(pair), handles, count * sizeof *handles);
    return spent;
}

static void establish(struct bench_pair *pair, struct bench_ring *lanes, size_t count,
                      size_t memory_bytes)
{
    bool ready[PAIR_MAX_CONNECTIONS] = {0};
    for (size_t left = count; left > 0;) {
        size_t before = left;
        for (size_t i = 0; i < count; i++)
            if (!ready[i] && (ready[i] = pair->driver->channel_ready(lanes[i].channel)))
                left--;
        after_poll(pair, left < before);
    }
    for (size_t i = 0; i < count; i++)
        pair->driver->channel_attach(lanes[i].channel, lanes[i].memory, memory_bytes);
}

static char *forward_memory(const struct bench_pair *pair)
{
    return pair->leads ? pair->out.memory : pair->in.memory;
}

static void use_once(struct bench_pair *pair, struct bench_ring *lane, size_t size)
{
    if (!pair->leads)
        memset(lane->memory, 0, STAMP_BYTES);
    move_one_way(pair, lane, pair->leads, 1, size);
}

static uint64_t cycle_connection(struct bench_pair *pair, size_t size)
{
    struct bench_ring lane;
    uint64_t opening = open_lanes(pair, &lane, 1, pair->leads, forward_memory(pair));
    rank_barrier(pair->rank);
    uint64_t start = rank_now_ns(pair->rank);
    establish(pair, &lane, 1, pair->slot_bytes);
    use_once(pair, &lane, size);
    pair->driver->channel_close(lane.channel);
    double spent = (double)(opening + rank_now_ns(pair->rank) - start);
    double theirs = bench_pair_swap(pair, spent);
    return (uint64_t)MAX(spent, theirs);
}

uint64_t pair_cycle_connections(struct bench_pair *pair, uint64_t count, size_t size)
{
    /* A rank that spun would keep the barrier's message from the other. */
    unsigned patience = pair->patience;
    uint64_t spent = 0;
    pair->patience = 0;
    for (uint64_t i = 0; i < count; i++)
        spent += cycle_connection(pair, size);
    pair->patience = patience;
    return spent;
}

uint64_t pair_add_connections(struct bench_pair *pair, uint64_t count, size_t size)
{
    struct bench_ring lanes[PAIR_MAX_CONNECTIONS];
    uint64_t start = rank_now_ns(pair->rank);
    open_lanes(pair, lanes, count, pair->leads, forward_memory(pair));
    establish(pair, lanes, count, pair->slot_bytes);
    for (struct bench_ring *lane = lanes; lane < lanes + count; lane++)
        use_once(pair, lane, size);
    return rank_now_ns(pair->rank) - start;
}

void bench_pair_open(struct bench_pair *pair, struct rank *rank, const struct bench_job *job,
                     size_t largest)
{
    *pair = (struct bench_pair){
        .rank = rank,
        .options = job->options,
        .driver = job->subject->driver,
        .session = job->subject->driver->open(rank, job->subject, job->options),
        .leads = rank_index(rank) == 0,
        .slot_bytes = roundup(MAX(largest, LEAST_SLOT_BYTES), 4 * KIB),
    };
    size_t bytes = BENCH_DEPTH * pair->slot_bytes;
    pair->out.memory = memset(rank_alloc(rank, RANK_HOST, bytes), 0, bytes);
    pair->in.memory = memset(rank_alloc(rank, RANK_HOST, bytes), 0, bytes);
}

void bench_pair_connect(struct bench_pair *pair)
{
    for (int sender = 0; sender < 2; sender++) {
        bool sending = rank_index(pair->rank) == sender;
        struct bench_ring *lane = sending ? &pair->out : &pair->in;
        open_lanes(pair, lane, 1, sending, lane->memory);
        establish(pair, lane, 1, BENCH_DEPTH * pair->slot_bytes);
    }
    memset(pair->in.memory, 0, STAMP_BYTES);
    pair_ping_pong(pair, 1, STAMP_BYTES);
    take_a_cpu(pair);
}
