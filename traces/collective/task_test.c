#include "common/random.h"
#include "common/unit/unit.h"
#include "common/units.h"
#include "traces/collective/cost.h"
#include "traces/collective/task.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_RANKS = 1024,
    MOST_COMPARED = 12
};

struct test_cluster {
    struct job_rank ranks[MOST_RANKS];
    int members[MOST_RANKS];
    struct job job;
    struct job_comm comm;
    struct nccl_settings settings;
    struct graph graph;
    struct task_list list;
};

static struct test_cluster cluster;

static void build(int size, int ranks_per_node, int channels)
{
    for (int i = 0; i < size; i++) {
        cluster.members[i] = i;
        cluster.ranks[i].node = i / ranks_per_node;
        cluster.ranks[i].local = i % ranks_per_node;
    }
    cluster.job =
        (struct job){.rank_count = size, .ranks = cluster.ranks, .widest_node = ranks_per_node};
    cluster.comm = (struct job_comm){.size = size, .members = cluster.members};
    struct nccl_settings settings = cluster.settings;
    settings.channels = channels;
    graph_free(&cluster.graph);
    graph_build(&cluster.graph, &cluster.job, &cluster.comm, &settings);
}

static struct shape shape_of(enum trace_op op, uint64_t bytes, enum algorithm algorithm,
                             enum protocol protocol)
{
    return (struct shape){
        .op = op, .bytes = bytes, .element_bytes = 4, .algorithm = algorithm, .protocol = protocol};
}

static const struct task *expand(struct shape shape, int member)
{
    struct schedule schedule = schedule_for(&shape, &cluster.graph);
    cluster.list.count = 0;
    tasks_expand(&cluster.list, &shape, &schedule, &cluster.graph, member);
    return cluster.list.tasks;
}

static void a_thousand_hosts_send_one_small_message_a_step(void)
{
    build(1024, 1, 1);
    const struct task *task =
        expand(shape_of(TRACE_ALL_REDUCE, MIB, ALGORITHM_RING, PROTOCOL_ANY), 5);
    CU_ASSERT_EQUAL(task->protocol, PROTOCOL_LL);
    CU_ASSERT_EQUAL(task_message_count(task), 2046);
    CU_ASSERT_EQUAL(task_step(task, 100).message, 2048);
}

static void simple_sends_each_chunk_in_two_messages(void)
{
    static const uint32_t sizes[][3] = {{4096, 4096, 0},
                                        {40 << 10, 32 << 10, 8 << 10},
                                        {256 << 10, 128 << 10, 128 << 10},
                                        {16 << 20, 1 << 20, 1 << 20}};
    build(4, 1, 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const struct task *task = expand(
            shape_of(TRACE_ALL_REDUCE, 4 * (uint64_t)sizes[i][0], ALGORITHM_RING, PROTOCOL_SIMPLE),
            0);
        CU_ASSERT_EQUAL(task_step(task, 0).message, sizes[i][1]);
        CU_ASSERT_EQUAL(task_step(task, 1).message, sizes[i][2]);
        CU_ASSERT(task->depth == 4 && task->slot_bytes == MIB);
    }
}

static void ll128_pads_to_whole_warps_and_halves_its_chunks_in_a_tree(void)
{
    build(2, 1, 1);
    const struct task *task =
        expand(shape_of(TRACE_BROADCAST, 1921, ALGORITHM_RING, PROTOCOL_LL128), 0);
    CU_ASSERT_EQUAL(task_step(task, 0).message, 4096);
    CU_ASSERT_EQUAL(
        expand(shape_of(TRACE_ALL_REDUCE, 100000, ALGORITHM_TREE, PROTOCOL_LL128), 0)->chunk,
        17280);
    CU_ASSERT_EQUAL(
        expand(shape_of(TRACE_ALL_REDUCE, GIB, ALGORITHM_TREE, PROTOCOL_LL128), 0)->chunk, 576000);
}

static void transfers_shrink_their_chunks_with_their_size(void)
{
    static const uint64_t sizes[][2] = {
        {100 * KIB, 32 * KIB}, {512 * KIB, 64 * KIB}, {MIB, 128 * KIB}};
    build(2, 1, 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        CU_ASSERT_EQUAL(
            expand(shape_of(TRACE_SEND_RECV, sizes[i][0], ALGORITHM_ANY, PROTOCOL_ANY), 0)->chunk,
            sizes[i][1]);
}

static void nodes_form_the_double_binary_tree(void)
{
    static const int parents[14] = {-1, 2, 4, 2, 8, 6, 4, 6, 0, 10, 12, 10, 8, 12};
    build(14, 1, 2);
    for (int node = 0; node < 14; node++) {
        int mirrored = parents[13 - node] < 0 ? -1 : 13 - parents[13 - node];
        CU_ASSERT_EQUAL(graph_tree_place(&cluster.graph, 0, node).parent, parents[node]);
        CU_ASSERT_EQUAL(graph_tree_place(&cluster.graph, 1, node).parent, mirrored);
    }
}

static void rings_leave_a_node_by_every_gpu_in_turn(void)
{
    build(16, 8, 8);
    unsigned exits = 0;
    for (int channel = 0; channel < 8; channel++)
        for (int gpu = 0; gpu < 8; gpu++)
            if (graph_ring_walk(&cluster.graph, channel, gpu, 1) >= 8)
                exits ^= 1u << gpu;
    CU_ASSERT_EQUAL(exits, 0xff);
}

static void build_on(const char *name, int version, int nodes, int ranks_per_node)
{
    struct platform platform;
    char error[256];
    CU_ASSERT_FATAL(platform_load(&platform, name, error, sizeof error));
    cluster.settings = nccl_settings_of(&platform);
    cluster.settings.version = version;
    cluster.settings.amd = false;
    build(nodes * ranks_per_node, ranks_per_node, 0);
    cluster.settings = (struct nccl_settings){0};
}

static struct schedule chosen(enum trace_op op, uint64_t bytes)
{
    struct shape shape = shape_of(op, bytes, ALGORITHM_ANY, PROTOCOL_ANY);
    return schedule_for(&shape, &cluster.graph);
}

/* What the released NCCL 2.30.7 chose and estimated, on two hosts of eight H100-like GPUs. */
static void choices_and_guesses_are_those_of_a_real_nccl(void)
{
    static const struct {
        uint64_t bytes;
        enum algorithm algorithm;
        enum protocol protocol;
        int channels;
        double us;
    } answers[] = {
        {KIB, ALGORITHM_TREE, PROTOCOL_LL, 1, 25.3},
        {16 * KIB, ALGORITHM_TREE, PROTOCOL_LL, 4, 26.6},
        {256 * KIB, ALGORITHM_TREE, PROTOCOL_LL128, 16, 52.0},
        {4 * MIB, ALGORITHM_NVLS_TREE, PROTOCOL_SIMPLE, 16, 83.8},
        {64 * MIB, ALGORITHM_NVLS_TREE, PROTOCOL_SIMPLE, 16, 339},
        {GIB, ALGORITHM_NVLS_TREE, PROTOCOL_SIMPLE, 16, 4428},
    };
    build_on("p5", 23007, 2, 8);
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        struct shape shape = shape_of(TRACE_ALL_REDUCE, answers[i].bytes, 0, 0);
        struct schedule schedule = chosen(shape.op, shape.bytes);
        double us = nccl_guess_us(&shape, &cluster.graph, schedule.algorithm, schedule.protocol);
        CU_ASSERT(schedule.algorithm == answers[i].algorithm);
        CU_ASSERT(schedule.protocol == answers[i].protocol);
        CU_ASSERT_EQUAL(schedule.channels, answers[i].channels);
        CU_ASSERT(fabs(us / answers[i].us - 1) < 0.002);
    }
}

static void a_release_has_only_its_own_algorithms(void)
{
    build_on("p5", 21701, 2, 8);
    CU_ASSERT(chosen(TRACE_ALL_REDUCE, GIB).algorithm != ALGORITHM_NVLS_TREE);
    build_on("p5", 21701, 1, 8);
    CU_ASSERT(chosen(TRACE_ALL_REDUCE, GIB).algorithm == ALGORITHM_NVLS);
    build_on("p4d", 22809, 2, 8);
    CU_ASSERT(chosen(TRACE_ALL_REDUCE, GIB).algorithm != ALGORITHM_NVLS_TREE);
    CU_ASSERT_EQUAL(cluster.graph.channels, 8);
    build_on("p5", 22304, 64, 1);
    CU_ASSERT(chosen(TRACE_ALL_GATHER, MIB).algorithm == ALGORITHM_PAT);
    build_on("p5", 22605, 64, 1);
    CU_ASSERT_EQUAL(chosen(TRACE_ALL_GATHER, 64 << 10).channels, 4);
    build_on("p5", 22203, 64, 1);
    CU_ASSERT(chosen(TRACE_ALL_GATHER, MIB).algorithm == ALGORITHM_RING);
}

/* A hash of the message sizes on each connection, as its sender and as its receiver see them. */
struct byte_totals {
    uint64_t hashes[2][MOST_COMPARED][MOST_COMPARED][JOB_MAX_CHANNELS];
    uint64_t payload;
};

static void note(uint64_t *hash, struct step step)
{
    *hash = random_mix(*hash, step.message);
}

static void enter(struct byte_totals *ledger, const struct task *task, int member)
{
    uint64_t sent = 0, received = 0;
    bool fits = true;
    for (uint64_t index = 0; index < task_step_count(task); index++) {
        struct step step = task_step(task, index);
        fits &= step.message <= task_largest_message(task) && step.message <= task->slot_bytes;
        sent += step.sends;
        received += step.receives;
        for (int i = 0; step.sends && i < task->output_count; i++) {
            note(&ledger->hashes[0][member][task->outputs[i]][task->channel], step);
            ledger->payload += step.payload;
        }
        for (int i = 0; step.receives && i < task->input_count; i++)
            note(&ledger->hashes[1][task->inputs[i]][member][task->channel], step);
    }
    CU_ASSERT(fits);
    CU_ASSERT_EQUAL(sent, task->output_count ? task_message_count(task) : 0);
    CU_ASSERT_EQUAL(received, task->input_count ? task_message_count(task) : 0);
}

static uint64_t payload_needed(const struct shape *shape, uint64_t size)
{
    /* Each head's share goes to the switch and back, and up and down the tree of nodes. */
    enum algorithm algorithm = schedule_for(shape, &cluster.graph).algorithm;
    if (algorithm == ALGORITHM_NVLS || algorithm == ALGORITHM_NVLS_TREE)
        return (4 * cluster.graph.node_count - 2) * shape->bytes;
    switch (shape->op) {
    case TRACE_ALL_REDUCE:
        return 2 * (size - 1) * shape->bytes;
    case TRACE_GATHER:
    case TRACE_SCATTER:
        return (size - 1) * (shape->bytes / size);
    case TRACE_SEND_RECV:
        return size * shape->bytes;
    default:
        return (size - 1) * shape->bytes;
    }
}

static void both_ends_agree_and_no_byte_is_lost(void)
{
    struct random random = random_seeded(1, 0);
    struct byte_totals *ledger = store_zeroed(1, sizeof *ledger);
    for (int round = 0; round < 1500; round++) {
        int size = random_between(&random, 2, MOST_COMPARED);
        int width = random_between(&random, 1, size);
        cluster.settings.version = round % 2 ? 20909 : 0;
        cluster.settings.gpu = round % 3 ? GPU_UNKNOWN : GPU_HOPPER;
        build(size, width, random_between(&random, 1, 9));
        uint64_t bytes =
            4 * size * (1 + random_below(&random, (uint64_t)1 << random_below(&random, 20)));
        struct shape shape =
            shape_of(random_between(&random, TRACE_ALL_REDUCE, TRACE_SEND_RECV), bytes,
                     random_below(&random, ALGORITHM_ANY + 1), random_below(&random, 4));
        shape.root = random_below(&random, size);
        *ledger = (struct byte_totals){0};
        for (int member = 0; member < size; member++) {
            expand(shape, member);
            for (size_t i = 0; i < cluster.list.count; i++)
                enter(ledger, &cluster.list.tasks[i], member);
        }
        CU_ASSERT(memcmp(ledger->hashes[0], ledger->hashes[1], sizeof ledger->hashes[0]) == 0);
        /* NVLS rounds each head's share of each channel up. */
        uint64_t needed = payload_needed(&shape, size), rounding = 4 * size * 16;
        bool nvls = needed == (4 * cluster.graph.node_count - 2) * bytes;
        CU_ASSERT(ledger->payload >= needed && ledger->payload <= needed + nvls * rounding);
    }
    free(ledger);
}

static void an_exchange_goes_node_by_node_and_no_senders_meet(void)
{
    build(16, 4, 2);
    static const int nodes_on[] = {0, 1, 3, 2};
    for (int round = 0; round < 16; round++)
        for (int member = 0; member < 16; member++) {
            int peer = graph_round_peer(&cluster.graph, member, round, true);
            CU_ASSERT(peer == (member / 4 + nodes_on[round / 4]) % 4 * 4 + (member + round) % 4);
            CU_ASSERT(graph_round_peer(&cluster.graph, peer, round, false) == member);
        }
}

UNIT_TESTS(UNIT(an_exchange_goes_node_by_node_and_no_senders_meet),
           UNIT(a_thousand_hosts_send_one_small_message_a_step),
           UNIT(simple_sends_each_chunk_in_two_messages),
           UNIT(ll128_pads_to_whole_warps_and_halves_its_chunks_in_a_tree),
           UNIT(transfers_shrink_their_chunks_with_their_size),
           UNIT(nodes_form_the_double_binary_tree), UNIT(rings_leave_a_node_by_every_gpu_in_turn),
           UNIT(choices_and_guesses_are_those_of_a_real_nccl),
           UNIT(a_release_has_only_its_own_algorithms), UNIT(both_ends_agree_and_no_byte_is_lost));
