/* Failures that no handle tells of, and calls that give up. */
#include "conformance/native/cuda.h"

enum {
    MANY_PIECES = 3000 * 1000
};

#define WITHIN(ns) RY_OPTIONS(.flags = RY_BLOCKING, .timeout_ns = (int64_t)(ns))

static void destroy_context(struct rig *rig, ry_result wanted)
{
    EXPECT(wanted, context_destroy(rig->context));
    rig->context = NULL;
    rig->comm = NULL;
}

static ry_result drive_until_told(struct rig *rig)
{
    ry_result result;
    rank_waiting(rig->rank, -1, "a failure to be told");
    while ((result = rig->ry.progress(rig->comm)) == RY_OK)
        rank_idle(rig->rank);
    return result;
}

/* Leaves a truncated receive on `comm` that nothing waits for. */
static void truncate_unwatched(struct rig *rig, ry_comm *comm, int64_t tag, ry_request **request)
{
    rig_await_message(rig, 0, tag);
    MUST(recv(comm, rig_zeroed(rig, 4), 4, 0, tag, NULL, request));
}

NATIVE_CASE(unwatched_truncation)
{
    if (rig->me == 0) {
        for (int tag = 0; tag < 6; tag++)
            rig_send(rig, SMALL, 1, tag, tag);
        rig_hear(rig, 1);
        return;
    }
    ry_comm *other;
    ry_request *request;
    truncate_unwatched(rig, rig->comm, 0, NULL);
    EXPECT(RY_TRUNCATED, progress(rig->comm));
    rig_expect_error(rig, "rank 0 sent 64 B with tag 0");
    MUST(progress(rig->comm));

    rig_await_message(rig, 0, 2);
    truncate_unwatched(rig, rig->comm, 1, NULL);
    char *buffer = rig_zeroed(rig, SMALL);
    EXPECT(RY_TRUNCATED, recv(rig->comm, buffer, SMALL, 0, 2, BLOCKING, NULL));
    rig_expect_error(rig, "tag 1");
    rig_holds(rig, buffer, SMALL, 2, "the receive that told of another's failure");

    truncate_unwatched(rig, rig->comm, 3, &request);
    MUST(request_release(request));
    EXPECT(RY_TRUNCATED, probe(rig->comm, 0, 9, NULL));

    MUST(comm_create(rig->context, &other));
    truncate_unwatched(rig, other, 4, NULL);
    MUST(progress(rig->comm));
    EXPECT(RY_TRUNCATED, comm_destroy(other, RY_FOREVER));

    truncate_unwatched(rig, rig->comm, 5, NULL);
    destroy_context(rig, RY_TRUNCATED);
    rig_tell(rig, 0, 0);
}

NATIVE_CASE(unwatched_closed_peer)
{
    struct case_stream stream;
    cuda_stream_open(&stream, rig, true);
    if (rig->me == 0) {
        rig_hear(rig, 1);
        destroy_context(rig, RY_OK);
    } else {
        MUST(recv(rig->comm, rig_device_buffer(rig, SMALL, 0), SMALL, 0, 0,
                  RY_OPTIONS(.flags = RY_ON_STREAM, .stream = stream.stream), NULL));
        rig_tell(rig, 0, 0);
        rig_expect(rig, RY_CLOSED, drive_until_told(rig), "ry_progress");
        rig_expect_error(rig, "rank 0 has closed");
        rig_send(rig, SMALL, 0, 0, 0);
        EXPECT(RY_CLOSED, progress(rig->comm));
    }
    cuda_stream_close(&stream);
}

/* The manual's first program, with large messages and a late receiver. */
NATIVE_CASE(send_and_destroy)
{
    char *memory = rig_zeroed(rig, LARGE);
    ry_window *window = rig_window(rig, memory, LARGE);
    if (rig->me == 0) {
        ry_comm *other;
        MUST(comm_create(rig->context, &other));
        MUST(send(other, rig_buffer(rig, LARGE, 1), LARGE, 1, 1, NULL, NULL));
        MUST(comm_destroy(other, RY_FOREVER));
        MUST(put(rig->comm, rig_buffer(rig, LARGE, 3), LARGE, window, 1, 0, NULL, NULL));
        rig_send(rig, LARGE, 1, 2, 2);
        destroy_context(rig, RY_OK);
        return;
    }
    for (int tag = 1; tag <= 2; tag++) {
        rank_sleep(rig->rank, 30 * MILLISECOND);
        rig_take(rig, LARGE, 0, tag, tag);
    }
    rig_finish(rig, rig_recv(rig, SMALL, 0, 0).request, RY_CLOSED);
    rig_holds(rig, memory, LARGE, 3, "the window");
}

NATIVE_CASE(never_received)
{
    if (rig->me == 1) {
        rig_hear(rig, 0);
        return;
    }
    for (int i = 0; i < 3; i++)
        rig_send(rig, LARGE, 1, 7, 1);
    uint64_t start = rank_now_ns(rig->rank);
    destroy_context(rig, RY_TIMED_OUT);
    rig_expect_error(rig, "3 of them with rank 1");
    uint64_t waited = rank_now_ns(rig->rank) - start;
    REQUIRE(!rank_is_simulated(rig->rank) || waited < 60 * MILLISECOND,
            "closing lingers once, for 40 ms", "it took %s", duration_text((double)waited).text);
    rig_tell(rig, 1, 0);
}

/* The receiver is frozen for longer than closing waits. */
NATIVE_CASE(paused_receiver)
{
    enum {
        MESSAGES = 50
    };
    size_t size = rig->info.eager_limit;
    rig_meet(rig);
    if (rig->me == 1) {
        rank_pause(rig->rank, 700 * MILLISECOND);
        for (uint64_t i = 0, done = rig_hear(rig, 0); i < done; i++)
            rig_take(rig, size, 0, 0, i);
        return;
    }
    ry_request *requests[MESSAGES];
    rank_sleep(rig->rank, 20 * MILLISECOND);
    for (int i = 0; i < MESSAGES; i++)
        MUST(send(rig->comm, rig_buffer(rig, size, i), size, 1, 0, NULL, &requests[i]));
    rig_drive_for(rig, 2 * MILLISECOND);
    uint64_t done = 0;
    while (done < MESSAGES && rig->ry.request_status(requests[done], NULL) == RY_OK)
        done++;
    destroy_context(rig, done < MESSAGES ? RY_TIMED_OUT : RY_OK);
    if (done < MESSAGES)
        rig_expect_error(rig, "with rank 1");
    rig_tell(rig, 1, done);
}

NATIVE_CASE(puts_to_paused_target)
{
    size_t size = rig->info.eager_limit;
    char *memory = rig_zeroed(rig, size);
    ry_window *window = rig_window(rig, memory, size);
    rig_meet(rig);
    if (rig->me == 1) {
        rank_pause(rig->rank, 700 * MILLISECOND);
        bool told = rig_hear(rig, 0);
        rig_drive_for(rig, 50 * MILLISECOND);
        if (!told)
            rig_holds(rig, memory, size, 3, "the window, after a close that succeeded,");
        return;
    }
    rank_sleep(rig->rank, 20 * MILLISECOND);
    for (int key = 1; key <= 3; key++)
        MUST(put(rig->comm, rig_buffer(rig, size, key), size, window, 1, 0, UNORDERED, NULL));
    ry_result result = rig->ry.context_destroy(rig->context);
    rig->context = NULL;
    rig->comm = NULL;
    if (result)
        rig_expect_error(rig, "rank 1");
    rig_tell(rig, 1, result);
}

static void *buffer_in(struct rig *rig, enum rank_memory kind, size_t size, uint64_t key)
{
    return kind == RANK_DEVICE ? rig_device_buffer(rig, size, key) : rig_buffer(rig, size, key);
}

static void holds_in(struct rig *rig, enum rank_memory kind, const void *buffer, uint64_t key,
                     const char *what)
{
    (kind == RANK_DEVICE ? rig_device_holds : rig_holds)(rig, buffer, MANY_PIECES, key, what);
}

static enum rank_memory memory_of(struct rig *rig)
{
    if (!rig->trial->check->variant)
        return RANK_HOST;
    if (!(rig->info.capabilities & RY_CAN_DEVICE_MEMORY) || !rank_has_device(rig->rank))
        rank_skip(rig->rank, "there is no GPU");
    return RANK_DEVICE;
}

/* A timeout that a message of many pieces outlasts, but that lets some of them through. */
static uint64_t brief(struct rig *rig, int round)
{
    return round ? 1 + (rank_seed(rig->rank) * 7 + 30) % 60 * MICROSECOND : 1;
}

NATIVE_CASE(receive_gives_up)
{
    enum rank_memory kind = memory_of(rig);
    char *junk = rig_buffer(rig, MANY_PIECES, UNTOUCHED);
    char *first = buffer_in(rig, kind, MANY_PIECES, UNTOUCHED),
         *retry = buffer_in(rig, kind, MANY_PIECES, 0);
    if (rig->me == 0) {
        for (int round = 0; round < 2; round++) {
            rig_hear(rig, 1);
            rig_send(rig, SMALL, 1, 1, 1);
            rig_send(rig, MANY_PIECES, 1, 2, round);
            rig_send(rig, SMALL, 1, 3, 3);
        }
        return;
    }
    EXPECT(RY_TIMED_OUT,
           recv(rig->comm, first, MANY_PIECES, 0, RY_ANY_TAG, WITHIN(MILLISECOND), NULL));
    for (int round = 0; round < 2; round++) {
        rig_tell(rig, 0, 0);
        rig_await_message(rig, 0, 3);
        ry_result result =
            rig->ry.recv(rig->comm, first, MANY_PIECES, 0, 2, WITHIN(brief(rig, round)), NULL);
        rig_expect(rig, RY_TIMED_OUT, result, "a brief ry_recv");
        rank_write(rig->rank, kind, first, junk, MANY_PIECES);
        rig_received(rig, rig_recv(rig, SMALL, 0, RY_ANY_TAG), 0, 1, SMALL, 1);
        rank_waiting(rig->rank, 0, "the message that it gave up once");
        do
            result = rig->ry.recv(rig->comm, retry, MANY_PIECES, 0, RY_ANY_TAG,
                                  WITHIN(brief(rig, 1)), NULL);
        while (result == RY_TIMED_OUT);
        rig_expect(rig, RY_OK, result, "the retry");
        holds_in(rig, kind, retry, round, "the retry");
        rig_take(rig, SMALL, 0, 3, 3);
        holds_in(rig, kind, first, UNTOUCHED, "the buffer of a receive that timed out");
    }
}

NATIVE_CASE(others_give_up)
{
    enum rank_memory kind = memory_of(rig);
    char *junk = rig_buffer(rig, MANY_PIECES, UNTOUCHED), *memory = rig_zeroed(rig, MANY_PIECES);
    ry_window *window = rig_window(rig, memory, MANY_PIECES);
    for (int round = 0; round < 2; round++) {
        if (rig->me == 1) {
            rig_take(rig, MANY_PIECES, 0, 0, 1 + round);
            rig_hear(rig, 0);
            rig_holds(rig, memory, MANY_PIECES, 3 + round, "the window");
            rig_tell(rig, 0, 0);
            continue;
        }
        char *sent = buffer_in(rig, kind, MANY_PIECES, 1 + round),
             *put = buffer_in(rig, kind, MANY_PIECES, 3 + round);
        const ry_options *briefly = WITHIN(brief(rig, round));
        EXPECT(RY_TIMED_OUT, send(rig->comm, sent, MANY_PIECES, 1, 0, briefly, NULL));
        rank_write(rig->rank, kind, sent, junk, MANY_PIECES);
        EXPECT(RY_TIMED_OUT, put(rig->comm, put, MANY_PIECES, window, 1, 0, briefly, NULL));
        rank_write(rig->rank, kind, put, junk, MANY_PIECES);
        MUST(flush(rig->comm, 1, BLOCKING, NULL));
        EXPECT(RY_TIMED_OUT, get(rig->comm, put, MANY_PIECES, window, 1, 0, briefly, NULL));
        rank_write(rig->rank, kind, put, junk, MANY_PIECES);
        MUST(flush(rig->comm, 1, BLOCKING, NULL));
        holds_in(rig, kind, put, UNTOUCHED, "the buffer of a get that timed out");
        rig_tell(rig, 1, 0);
        rig_hear(rig, 1);
    }
}

static const struct rule rules[] = {
    {"FAIL-1", RULE_MUST, "no failure goes unheard",
     "When an operation fails and no request, callback or counter tells of it, the next call that "
     "drives or closes its communicator returns that failure, once."},
    {"FAIL-2", RULE_MUST, "done means delivered, or closing says otherwise",
     "A send that was reported done arrives. Closing finishes the sends and accesses that nothing "
     "waits for. If it has to give up, it "
     "says "
     "how many were left, and with which rank."},
    {"FAIL-3", RULE_MUST, "a blocking call that times out lets go of its buffer",
     "That is, if it gave no request. A receive's message stays for the next receive, in its place "
     "in the order. A send or put goes on, with the bytes that it was given."},
    {0},
};

static const char *const impatient[] = {"RAILYARD_LINGER_MS=40", NULL};

/* A live message may be in before the shortest timeout has been noticed. */
#define TIMED .flags = CASE_SEEDED | CASE_SIMULATED, .faults = "reorder,delay,eagain"

static const struct check_case cases[] = {
    {"FAIL-1", "unwatched-truncation",
     "Truncates receives without a handle, before each kind of call.", unwatched_truncation,
     STORMY},
    {"FAIL-1", "unwatched-closed-peer", "Receives on a stream from a rank that closes.",
     unwatched_closed_peer, STORMY},
    {"FAIL-2", "send-and-destroy",
     "Sends and puts with no handle, and closes before they are received.", send_and_destroy,
     STORMY},
    {"FAIL-2", "never-received", "Closes with large sends that no receive will match.",
     never_received, .flags = CASE_NO_FAULTS, .environment = impatient},
    {"FAIL-2", "paused-receiver",
     "Closes while the receiver is frozen, which then takes all that was done.", paused_receiver,
     .flags = CASE_NO_FAULTS, .environment = impatient},
    {"FAIL-2", "paused-receiver-tcp", "The same in real processes.", paused_receiver,
     .flags = CASE_LIVE | CASE_NO_FAULTS, .environment = impatient},
    {"FAIL-2", "puts-to-paused-target", "Puts and closes while the target is frozen.",
     puts_to_paused_target, .flags = CASE_LIVE | CASE_NO_FAULTS, .environment = impatient},
    {"FAIL-3", "receive-gives-up",
     "Times out before a message and in the middle of one, and retries.", receive_gives_up, TIMED},
    {"FAIL-3", "receive-gives-up-on-gpu", "The same in GPU memory.", receive_gives_up, TIMED,
     .variant = 1},
    {"FAIL-3", "others-give-up",
     "Overwrites the buffers of a send, a put and a get that timed out.", others_give_up, TIMED},
    {"FAIL-3", "others-give-up-on-gpu", "The same in GPU memory.", others_give_up, TIMED,
     .variant = 1},
    {0},
};

CHECK_TOPIC(.order = 110, .title = "Native API: failures and timeouts", .native = true,
            .rules = rules, .cases = cases);
