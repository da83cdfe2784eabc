#include "common/descriptors.h"
#include "conformance/native/rig.h"

#include <string.h>

#define A_MOMENT RY_MILLISECONDS(2)
#define LOSS_BOUND (10 * SECOND)

NATIVE_CASE(wait_deadlines)
{
    uint64_t *word = rig_zeroed(rig, sizeof *word);
    ry_window *window = rig_window(rig, word, sizeof *word), *lonely;
    if (rig->me == 1) {
        rig_hear(rig, 0);
        rig_send(rig, LARGE, 0, 0, 1);
        MUST(barrier(rig->comm, BLOCKING, NULL));
        return;
    }
    size_t index;
    ry_request *barrier;
    struct receipt receipt = rig_recv(rig, LARGE, 1, 0);
    uint64_t start = rank_now_ns(rig->rank);
    EXPECT(RY_TIMED_OUT, wait(rig->comm, receipt.request, A_MOMENT, NULL));
    uint64_t waited = rank_now_ns(rig->rank) - start;
    REQUIRE(waited >= A_MOMENT, "a wait lasts until its deadline", "it gave up after %s",
            duration_text((double)waited).text);
    rig_expect_error(rig, "rank 1");
    EXPECT(RY_TIMED_OUT, wait(rig->comm, receipt.request, 0, NULL));
    EXPECT(RY_TIMED_OUT, wait_any(rig->comm, &receipt.request, 1, A_MOMENT, &index, NULL));
    EXPECT(RY_TIMED_OUT, signal_wait(rig->comm, window, 0, 1, A_MOMENT, NULL));
    EXPECT(RY_TIMED_OUT, window_create(rig->comm, NULL, 0, A_MOMENT, &lonely));
    rig_expect_error(rig, "rank 1");
    EXPECT(RY_TIMED_OUT,
           barrier(rig->comm, RY_OPTIONS(.flags = RY_BLOCKING, .timeout_ns = A_MOMENT), &barrier));
    rig_expect_error(rig, "rank 1");
    rig_tell(rig, 1, 0);
    rig_received(rig, receipt, 1, 0, LARGE, 1);
    rig_finish(rig, barrier, RY_OK);
}

/* What a context would leave behind: threads on the simulator, and descriptors outside it. */
static uint64_t belongings(struct rig *rig)
{
    uint64_t threads;
    return rank_counter(rig->rank, "threads", &threads) ? threads : (uint64_t)count_descriptors();
}

struct absent_rank {
    struct rig *rig;
    int answered; /* all-gathers that succeed before the other rank goes missing */
};

/* The default deadline is checked, but not waited for. */
static ry_result gather_until_absent(void *argument, const void *mine, void *all, size_t length,
                                     int64_t timeout_ns)
{
    struct absent_rank *absence = argument;
    struct rig *rig = absence->rig;
    ry_context_options usual = native_context_options(rig->rank);
    REQUIRE(timeout_ns >= 0, "set-up has a deadline by default", "the all-gather is given none");
    if (absence->answered) {
        ry_result result = usual.allgather(usual.allgather_argument, mine, all, length, timeout_ns);
        absence->answered -= result == RY_OK;
        return result;
    }
    memcpy((char *)all + rig->me * length, mine, length);
    return timeout_ns > RY_SECONDS(1) ? RY_TIMED_OUT : RY_PENDING;
}

static void start_without_peer(struct rig *rig, int answered, int64_t timeout_ns)
{
    struct absent_rank absence = {rig, answered};
    ry_context_options options = native_context_options(rig->rank);
    options.allgather = gather_until_absent;
    options.allgather_argument = &absence;
    options.timeout_ns = timeout_ns;
    EXPECT(RY_TIMED_OUT, context_create(&options, &rig->context));
    rig_expect_error(rig, rig->me ? "rank 0 never came" : "rank 1 never came");
}

static void absent_rank(struct rank *rank, const struct trial *trial)
{
    struct rig storage, *rig = &storage;
    rig_load(rig, rank, trial);
    start_without_peer(rig, 0, RY_MILLISECONDS(20));
    start_without_peer(rig, 1, 0); /* libfabric keeps some things from its first use */
    uint64_t before = belongings(rig);
    start_without_peer(rig, 1, 0);
    uint64_t after = belongings(rig);
    REQUIRE(after == before && !rig->context, "a failed set-up leaves nothing behind",
            "%llu threads or descriptors became %llu", (unsigned long long)before,
            (unsigned long long)after);
    rig_close(rig);
}

static ry_status finish_in_bounded_time(struct rig *rig, ry_request *request, ry_result wanted)
{
    uint64_t deadline = rank_now_ns(rig->rank) + LOSS_BOUND;
    while (rig->ry.test(rig->comm, request, NULL) == RY_PENDING) {
        REQUIRE(rank_now_ns(rig->rank) < deadline, "a request ends soon after its peer is gone",
                "it is still pending after %s", duration_text(LOSS_BOUND).text);
        rank_sleep(rig->rank, MILLISECOND);
        rank_advanced(rig->rank);
    }
    return rig_finish(rig, request, wanted);
}

static void outlive_peer(struct rig *rig, ry_window *window)
{
    ry_request *requests[5];
    char *buffer = rig_zeroed(rig, LARGE);
    struct receipt bystander = rig_recv(rig, SMALL, 2, 7);
    MUST(recv(rig->comm, buffer, LARGE, 1, 1, NULL, &requests[0]));
    MUST(recv(rig->comm, buffer, LARGE, RY_ANY_SOURCE, 2, NULL, &requests[1]));
    MUST(send(rig->comm, buffer, LARGE, 1, 3, NULL, &requests[2]));
    MUST(barrier(rig->comm, NULL, &requests[3]));
    rig_await_message(rig, 1, 4);
    rig_tell(rig, 1, 0);
    rig_hear(rig, 1);
    MUST(get(rig->comm, buffer, SMALL, window, 1, 0, NULL, &requests[4]));
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        ry_status status = finish_in_bounded_time(rig, requests[i], RY_PEER_LOST);
        REQUIRE(status.peer == 1, "the status names the lost rank", "it names %d", status.peer);
        rig_expect_error(rig, "rank 1");
    }
    EXPECT(RY_PEER_LOST, send(rig->comm, buffer, SMALL, 1, 0, BLOCKING, NULL));
    EXPECT(RY_PEER_LOST, signal_wait(rig->comm, window, 0, 1, RY_FOREVER, NULL));
    rig_take(rig, SMALL, 1, 4, 4); /* it had arrived */
    rig_tell(rig, 2, 0);
    rig_received(rig, bystander, 2, 7, SMALL, 7);
}

NATIVE_CASE(killed_peer)
{
    ry_window *window = rig_window(rig, rig_zeroed(rig, SMALL), SMALL);
    if (rig->me == 0) {
        outlive_peer(rig, window);
    } else if (rig->me == 1) {
        rig_send(rig, SMALL, 0, 4, 4);
        rig_hear(rig, 0);
        rank_die(rig->rank);
    } else {
        rig_hear_idle(rig, 0);
        rig_send(rig, SMALL, 0, 7, 7);
    }
    rig_meet(rig);
    MUST(context_close(rig->context, RY_MILLISECONDS(50)));
}

NATIVE_CASE(closed_comm)
{
    if (rig->me == 1) {
        rig_hear(rig, 0);
        struct receipt withdrawn = rig_recv(rig, LARGE, 0, 1);
        rig_finish(rig, withdrawn.request, RY_CLOSED);
        rig_holds(rig, withdrawn.buffer, LARGE, UNTOUCHED, "the receive of a withdrawn send");
        rig_send(rig, SMALL, 0, 2, 2);
        return;
    }
    struct rig_tally ended = {0};
    ry_comm *comm;
    ry_request *request;
    char *buffer = rig_buffer(rig, LARGE, UNTOUCHED);
    MUST(comm_create(rig->context, &comm));
    MUST(send(comm, buffer, LARGE, 1, 1, TALLIED(&ended), NULL));
    MUST(recv(comm, buffer, SMALL, 1, 2, TALLIED(&ended), &request));
    MUST(group_start(comm));
    MUST(barrier(comm, TALLIED(&ended), NULL));
    MUST(comm_destroy(comm, RY_FOREVER));
    REQUIRE(ended.calls == 3, "closing runs every callback", "it ran %u of 3", ended.calls);
    EXPECT(RY_CLOSED, request_status(request, NULL));
    rig_tell(rig, 1, 0);
    rig_take(rig, SMALL, 1, 2, 2);
    rig_holds(rig, buffer, LARGE, UNTOUCHED, "the buffer of a closed receive");
}

static bool close_under_traffic(struct rig *rig, uint64_t delay_ns)
{
    rig_join(rig, NULL);
    char *buffer = rig_buffer(rig, LARGE, rig->me == 1 ? 1 : UNTOUCHED);
    struct rig_tally done = {0};
    ry_request *request;
    if (rig->me == 1) {
        struct receipt last_words = rig_recv(rig, SMALL, 0, 1), never = rig_recv(rig, SMALL, 0, 2);
        rig_hear(rig, 0);
        MUST(send(rig->comm, buffer, LARGE, 0, 0, TALLIED(&done), NULL));
        finish_in_bounded_time(rig, never.request, RY_CLOSED);
        rig_received(rig, last_words, 0, 1, SMALL, 1);
        rig_drive_until(rig, &done.calls, 1);
        rig_expect(rig, done.last.result ? RY_CLOSED : RY_OK, done.last.result, "the send");
    } else {
        MUST(recv(rig->comm, buffer, LARGE, 1, 0, TALLIED(&done), &request));
        rig_tell(rig, 1, 0);
        rig_drive_for(rig, delay_ns);
        rig_send(rig, SMALL, 1, 1, 1);
        MUST(context_close(rig->context, RY_SECONDS(5)));
        REQUIRE(done.calls == 1, "closing completes the receive once", "%u callbacks", done.calls);
        EXPECT(done.last.result ? RY_CLOSED : RY_OK, request_status(request, NULL));
        EXPECT(RY_CLOSED, send(rig->comm, NULL, 0, 1, 0, NULL, NULL));
        if (!done.last.result)
            rig_holds(rig, buffer, LARGE, 1, "the receive");
        payload_fill(buffer, LARGE, UNTOUCHED, 0);
    }
    rig_meet(rig);
    if (rig->me == 0)
        rig_holds(rig, buffer, LARGE, UNTOUCHED, "the buffer, after the close,");
    MUST(context_destroy(rig->context));
    rig->context = NULL;
    rig->comm = NULL;
    return !done.last.result;
}

static void close_race(struct rank *rank, const struct trial *trial)
{
    struct rig rig;
    rig_load(&rig, rank, trial);
    rig_race(&rig, close_under_traffic, "closed before the message was in", "after");
    rig_close(&rig);
}

enum {
    THREADS = 3
};

struct conversation {
    struct rig rig; /* a copy, with a communicator and buffers of its own */
    int64_t tag;
};

static void converse(void *argument)
{
    struct conversation *conversation = argument;
    struct rig *rig = &conversation->rig;
    MUST(comm_create(rig->context, &rig->comm));
    for (int round = 0; round < 10; round++) {
        size_t size = round % 5 ? SMALL : LARGE;
        MUST(group_start(rig->comm));
        rig_send(rig, size, !rig->me, conversation->tag, conversation->tag + round);
        MUST(group_end(rig->comm));
        rig_take(rig, size, !rig->me, conversation->tag, conversation->tag + round);
    }
    /* Each thread of rank 0 waits for a reply that needs the next thread to have got as far. */
    int64_t next = (conversation->tag + 100) % (100 * THREADS);
    MUST(send(rig->comm, rig_buffer(rig, LARGE, 1), LARGE, !rig->me, next + 1, NULL, NULL));
    rig_take(rig, LARGE, !rig->me, conversation->tag + 1, 1);
}

NATIVE_CASE(concurrent_comms)
{
    struct conversation conversations[THREADS];
    struct rank_thread *threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        conversations[i] = (struct conversation){*rig, 100 * i};
        conversations[i].rig.buffers = NULL;
        threads[i] = rank_thread_start(rig->rank, converse, &conversations[i]);
    }
    for (int i = 0; i < THREADS; i++)
        rank_thread_join(rig->rank, threads[i]);
    rig_meet(rig);
    for (int i = 0; i < THREADS; i++) {
        MUST(comm_destroy(conversations[i].rig.comm, RY_FOREVER));
        rig_free_buffers(&conversations[i].rig);
    }
}

NATIVE_CASE(locality)
{
    for (int peer = 0; peer < rig->ranks; peer++)
        rig_tell(rig, peer, rank_node(rig->rank));
    for (int peer = 0; peer < rig->ranks; peer++) {
        int same = rig_hear(rig, peer) == (uint64_t)rank_node(rig->rank);
        int local = rig->ry.is_local(rig->context, peer);
        REQUIRE(local == same, "a rank is local if and only if it is on the same host",
                "for rank %d, rank %d says %d", peer, rig->me, local);
    }
    REQUIRE(rig->ry.is_local(rig->context, rig->ranks) == -1, "a rank that does not exist is -1",
            "it is not");
}

static const struct rule rules[] = {
    {"LIFE-1", RULE_MUST, "everything that waits has a deadline",
     "Set-up and every wait take one, and set-up has one by default. A request outlives a wait "
     "that timed out. Set-up that timed out names who was missing, and leaves nothing behind."},
    {"LIFE-2", RULE_MUST, "closing or losing a peer ends its requests",
     "When a communicator or context closes, or a peer is lost, the requests concerned complete "
     "with an error, in bounded time. The process goes on."},
    {"LIFE-3", RULE_MUST, "communicators run concurrently",
     "Threads may use different communicators at once. A rank is local to itself, and two ranks "
     "agree on whether they are local to each other."},
    {0},
};

static const struct check_case cases[] = {
    {"LIFE-1", "wait-deadlines", "Lets each kind of wait time out, then finishes the requests.",
     wait_deadlines, STORMY},
    {"LIFE-1", "absent-rank", "Loses the other rank at each step of the start-up.", absent_rank,
     STORMY},
    {"LIFE-2", "native-killed-peer", "Kills a rank that requests of every kind wait for.",
     killed_peer, STORMY, .ranks = 3},
    {"LIFE-2", "closed-communicator", "Destroys a communicator with requests and an open group.",
     closed_comm, STORMY},
    {"LIFE-2", "close-against-traffic",
     "Moves a context's close across a large message, and sees both orders.", close_race, STORMY},
    {"LIFE-3", "concurrent-communicators", "Three threads a rank talk, and wait for each other.",
     concurrent_comms, STORMY},
    {"LIFE-3", "locality", "Compares `ry_is_local` with where the ranks run.", locality, STORMY,
     .ranks = 3},
    {0},
};

CHECK_TOPIC(.order = 106, .title = "Native API: lifetime", .native = true, .rules = rules,
            .cases = cases);
