/* Jobs that connect on first use. Eight ranks stand for a large one. */
#include "conformance/native/cuda.h"

#include "common/random.h"

#include <string.h>

enum {
    RANKS = 8,
    TREE_PEERS_MAX = 3,
    VICTIM = 4, /* has a parent, children and a grandchild */
};

static uint64_t count_peers(struct rig *rig)
{
    MUST(context_info(rig->context, &rig->info));
    return rig->info.peers;
}

NATIVE_CASE(first_use)
{
    uint64_t *words = rig_zeroed(rig, (rig->me + 1) * sizeof *words), sum, one = 1;
    ry_window *window = rig_window(rig, words, (rig->me + 1) * sizeof *words);
    MUST(barrier(rig->comm, BLOCKING, NULL));
    MUST(all_reduce(rig->comm, &one, &sum, 1, RY_UINT64, RY_SUM, BLOCKING, NULL));
    uint64_t peers = count_peers(rig);
    REQUIRE(peers <= TREE_PEERS_MAX, "a window, a barrier and an all-reduce use a few peers",
            "rank %d has %llu", rig->me, (unsigned long long)peers);
    for (int peer = 0; peer < rig->ranks; peer++)
        REQUIRE(rig->ry.window_length(window, peer) == (peer + 1) * sizeof *words,
                "every rank knows the window's length everywhere", "not rank %d's", peer);
    rig_meet(rig);

    /* Often both ends call at once, or nearly. */
    struct random random = random_seeded(rank_seed(rig->rank), rig->me);
    for (int peer = 0; peer < rig->ranks; peer++) {
        rig_drive_for(rig, random_below(&random, 2) * random_below(&random, 300 * MICROSECOND));
        rig_send(rig, SMALL, peer, 0, rig->me);
        rig_send(rig, LARGE / 10, peer, 0, rig->me);
        MUST(signal(rig->comm, window, peer, 0, 1, NULL, NULL));
    }
    for (int peer = 0; peer < rig->ranks; peer++) {
        rig_take(rig, SMALL, peer, 0, peer);
        rig_take(rig, LARGE / 10, peer, 0, peer);
    }
    MUST(barrier(rig->comm, BLOCKING, NULL));
    REQUIRE(words[0] == (uint64_t)rig->ranks, "each rank's signal has come once", "%llu have",
            (unsigned long long)words[0]);
}

/* The callee never drives, and the caller only posts. */
NATIVE_CASE(idle_callee)
{
    uint64_t *word = rig_zeroed(rig, sizeof *word), value = 7;
    ry_window *window = rig_window(rig, word, sizeof *word);
    if (rig->me == 3)
        MUST(put(rig->comm, &value, sizeof value, window, 5, 0, NULL, NULL));
    if (rig->me == 5) {
        rank_waiting(rig->rank, 3, "its put");
        while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != value)
            rank_sleep(rig->rank, MILLISECOND);
    }
    rank_barrier(rig->rank);
}

static void expect_loss(struct rig *rig, ry_request *request)
{
    ry_status status = rig_finish(rig, request, RY_PEER_LOST);
    REQUIRE(status.peer == VICTIM, "the status names the lost rank", "it names %d", status.peer);
}

NATIVE_CASE(far_loss)
{
    ry_request *barrier, *wildcard = rig_recv(rig, SMALL, RY_ANY_SOURCE, 0).request;
    ry_window *window;
    rig_meet(rig);
    if (rig->me == VICTIM)
        rank_die(rig->rank);
    /* Those who could tell the others are busy with something else. */
    if (rig->me == 0 || rig->me == 5 || rig->me == 6) {
        rig->ry.cancel(wildcard);
        rig_hear_idle(rig, rig->me ? 7 : 3);
        return;
    }
    MUST(barrier(rig->comm, NULL, &barrier));
    expect_loss(rig, barrier);
    expect_loss(rig, wildcard);
    EXPECT(RY_PEER_LOST, window_create(rig->comm, NULL, 0, RY_FOREVER, &window));
    rig_expect_error(rig, "rank 4 is lost");
    if (rig->me == 3)
        rig_tell(rig, 0, 0);
    for (int peer = 5; rig->me == 7 && peer <= 6; peer++)
        rig_tell(rig, peer, 0);
}

/* On tcp each round of calls to closed ranks takes the whole connect time-out. */
static void expect_close(struct rig *rig, int peer)
{
    ry_request *request = rig_recv(rig, SMALL, peer, 0).request;
    for (int i = 0; i < 250 && rig->ry.test(rig->comm, request, NULL) == RY_PENDING; i++) {
        rank_sleep(rig->rank, 100 * MILLISECOND);
        rank_advanced(rig->rank);
    }
    rig_finish(rig, request, RY_CLOSED);
}

NATIVE_CASE(others_close)
{
    MUST(barrier(rig->comm, BLOCKING, NULL));
    if (rig->me == 3) {
        expect_close(rig, 5);
        expect_close(rig, RY_ANY_SOURCE);
        EXPECT(RY_CLOSED, barrier(rig->comm, BLOCKING, NULL));
        return;
    }
    MUST(context_destroy(rig->context));
    rig->context = NULL;
    rig->comm = NULL;
}

NATIVE_CASE(nics_of_the_gpu)
{
    struct case_stream own, *stream = &own;
    int count;
    cuda_stream_open(stream, rig, false);
    CUDA(cudaGetDeviceCount, (int *), &count);
    if (count < 2 || !(rig->info.capabilities & RY_CAN_DEVICE_DIRECT))
        rank_skip(rig->rank, "no GPU has NICs of its own");
    ry_context_options options = native_context_options(rig->rank);
    ry_context *context;
    ry_info info = {.size = sizeof info};
    CUDA(cudaSetDevice, (int), count - 1);
    MUST(context_create(&options, &context));
    MUST(context_info(context, &info));
    REQUIRE(strcmp(info.nic, rig->info.nic) != 0, "a host's last GPU has other NICs than its first",
            "both have %s", info.nic);
    MUST(context_destroy(context));
    CUDA(cudaSetDevice, (int), 0);
    cuda_stream_close(stream);
}

static const struct rule rules[] = {
    {"SCALE-1", RULE_MUST, "a large job connects on first use",
     "Start-up, windows, barriers and collectives connect a rank to a few others. The rest are "
     "connected when one end needs the other, or both do at once."},
    {"SCALE-2", RULE_MUST, "a rank that was never used is missed too",
     "Its loss ends barriers, the creation of windows and receives from any source, on every rank "
     "and by name. Such a receive also ends when all other ranks have closed."},
    {"SCALE-3", RULE_MUST, "a rank takes the NICs of its GPU",
     "That is the GPU which is current when the context is created."},
    {0},
};

static const char *const sparse[] = {"RAILYARD_MESH_RANKS=1", NULL};

#define SPARSE .ranks = RANKS, .environment = sparse

static const struct check_case cases[] = {
    {"SCALE-1", "first-use", "Counts peers after collective calls, then has all call all at once.",
     first_use, STORMY, SPARSE},
    {"SCALE-1", "idle-callee", "Puts to a new peer while neither drives.", idle_callee,
     .flags = CASE_SEEDED, SPARSE},
    {"SCALE-2", "far-loss", "Kills a rank whose neighbours wait for nothing.", far_loss,
     .flags = CASE_SEEDED | CASE_SIMULATED, SPARSE},
    {"SCALE-2", "others-close",
     "Receives from a new peer and from any, while all the others close.", others_close,
     .flags = CASE_SEEDED | CASE_SIMULATED, SPARSE},
    {"SCALE-3", "nics-of-the-gpu", "Creates contexts from the first and the last GPU.",
     nics_of_the_gpu, .flags = CASE_SIMULATED | CASE_NO_FAULTS},
    {0},
};

CHECK_TOPIC(.order = 114, .title = "Native API: large jobs", .native = true, .rules = rules,
            .cases = cases);
