#include "conformance/native/rig.h"

NATIVE_CASE(released_handles)
{
    const size_t sizes[] = {0, SMALL, rig->info.eager_limit + 1, LARGE};
    struct rig_tally tallies[COUNT_OF(sizes)] = {0};
    char *buffers[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        ry_request *request;
        buffers[i] = rig_buffer(rig, sizes[i], rig->me == 0 ? i : UNTOUCHED);
        if (rig->me == 0)
            MUST(send(rig->comm, buffers[i], sizes[i], 1, 0, TALLIED(&tallies[i]), &request));
        else
            MUST(recv(rig->comm, buffers[i], sizes[i], 0, 0, TALLIED(&tallies[i]), &request));
        MUST(request_release(request));
        EXPECT(RY_INVALID, request_status(request, NULL));
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        rig_drive_until(rig, &tallies[i].calls, 1);
        rig_expect(rig, RY_OK, tallies[i].last.result, "the callback");
        rig_holds(rig, buffers[i], sizes[i], i, "the buffer");
        payload_fill(buffers[i], sizes[i], UNTOUCHED, 0);
    }
    rig_meet(rig);
    rig_drive_for(rig, 200 * MICROSECOND);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        REQUIRE(tallies[i].calls == 1, "one completion", "%u callbacks", tallies[i].calls);
        rig_holds(rig, buffers[i], sizes[i], UNTOUCHED, "the buffer of a finished operation");
    }
}

NATIVE_CASE(refused_posts)
{
    if (rig->me == 1) {
        rig_received(rig, rig_recv(rig, SMALL, 0, RY_ANY_TAG), 0, 2, SMALL, 2);
        return;
    }
    const int peers[] = {1, rig->ranks};
    struct rig_tally refused = {0};
    char *buffer = rig_buffer(rig, SMALL, 1);
    ry_request *request = (ry_request *)buffer;
    EXPECT(RY_INVALID,
           send_multi(rig->comm, buffer, SMALL, peers, 2, 1, NULL, TALLIED(&refused), &request));
    rig_expect_error(rig, "rank 2");
    REQUIRE(!request, "a refused post gives no handle", "it left one");
    EXPECT(RY_INVALID, send(rig->comm, NULL, SMALL, 1, 1, TALLIED(&refused), NULL));
    EXPECT(RY_INVALID, send(rig->comm, buffer, SMALL, 1, 1, UNORDERED, NULL));
    EXPECT(RY_INVALID, send(NULL, buffer, SMALL, 1, 1, NULL, NULL));
    MUST(send(rig->comm, rig_buffer(rig, SMALL, 2), SMALL, 1, 2, BLOCKING, NULL));
    REQUIRE(!refused.calls, "a refused post never completes", "%u callbacks", refused.calls);
}

static void use_the_library(void *argument)
{
    struct rig *rig = argument;
    MUST(context_info(rig->context, &rig->info));
}

/* Hangs if the callback holds a lock that another thread needs. */
static void call_from_another_thread(const ry_status *status, void *argument)
{
    (void)status;
    struct rig *rig = argument;
    rank_thread_join(rig->rank, rank_thread_start(rig->rank, use_the_library, rig));
}

NATIVE_CASE(only_while_driving)
{
    struct rig_tally done = {0};
    ry_comm *other;
    ry_request *request;
    char *buffer = rig_zeroed(rig, SMALL);
    int peer = !rig->me;
    MUST(comm_create(rig->context, &other));
    rig_send(rig, SMALL, peer, 0, 0);
    rig_await_message(rig, peer, 0);

    MUST(recv(rig->comm, buffer, SMALL, peer, 0, TALLIED(&done), NULL));
    MUST(send(rig->comm, NULL, 0, peer, 1, TALLIED(&done), NULL));
    MUST(recv(rig->comm, NULL, 0, peer, 2, TALLIED(&done), &request));
    MUST(cancel(request));
    REQUIRE(!done.calls, "no callback runs inside a post or cancel", "%u did", done.calls);
    MUST(recv(other, NULL, 0, peer, 1, BLOCKING, NULL));
    EXPECT(RY_PENDING, request_status(request, NULL));
    REQUIRE(!done.calls, "no callback runs while another communicator is driven", "%u did",
            done.calls);
    rig_drive_until(rig, &done.calls, 3);
    rig_finish(rig, request, RY_CANCELLED);

    MUST(send(
        rig->comm, NULL, 0, rig->me, 3,
        RY_OPTIONS(.flags = RY_BLOCKING, .callback = call_from_another_thread, .argument = rig),
        NULL));
}

struct chain {
    struct rig *rig;
    unsigned links, length;
    bool inside;
    const char *first_frame;
};

static void misbehave_in_callback(struct rig *rig)
{
    ry_request *request;
    MUST(group_start(rig->comm));
    MUST(recv(rig->comm, NULL, 0, RY_ANY_SOURCE, 9, NULL, &request));
    MUST(group_end(rig->comm));
    EXPECT(RY_PENDING, test(rig->comm, request, NULL));
    EXPECT(RY_MISUSE, wait(rig->comm, request, RY_MILLISECONDS(1), NULL));
    rig_expect_error(rig, "callback");
    EXPECT(RY_MISUSE, send(rig->comm, NULL, 0, rig->me, 9, BLOCKING, NULL));
    MUST(cancel(request));
    MUST(request_release(request));
}

static void repost(const ry_status *status, void *argument)
{
    struct chain *chain = argument;
    struct rig *rig = chain->rig;
    const char *frame = __builtin_frame_address(0);
    rig_expect(rig, RY_OK, status->result, "the callback");
    REQUIRE(!chain->inside, "callbacks never nest", "repost %u ran inside another", chain->links);
    chain->inside = true;
    if (chain->links++ == 0) {
        chain->first_frame = frame;
        misbehave_in_callback(rig);
    }
    REQUIRE(chain->first_frame - frame < 4096, "reposts use constant stack",
            "repost %u is %td B deeper", chain->links, chain->first_frame - frame);
    if (chain->links < chain->length) {
        MUST(send(rig->comm, NULL, 0, rig->me, 0, NULL, NULL));
        MUST(recv(rig->comm, NULL, 0, rig->me, 0, RY_OPTIONS(.callback = repost, .argument = chain),
                  NULL));
        if (chain->links % 1000 == 1)
            MUST(progress(rig->comm));
    }
    chain->inside = false;
}

NATIVE_CASE(reposts)
{
    struct chain chain = {.rig = rig, .length = rig->trial->messages};
    if (rig->me == 0) {
        rig_send(rig, LARGE, 1, 0, 0);
        return;
    }
    MUST(recv(rig->comm, rig_zeroed(rig, LARGE), LARGE, 0, 0,
              RY_OPTIONS(.callback = repost, .argument = &chain), NULL));
    rig_drive_until(rig, &chain.links, chain.length);
}

NATIVE_CASE(cancel_alone)
{
    for (int i = 0; rig->me == 0 && i < 8; i++) {
        if (i == 4)
            rig_drive(rig);
        struct receipt receipt =
            rig_recv(rig, LARGE, i & 1 ? RY_ANY_SOURCE : 1, i & 2 ? RY_ANY_TAG : 3);
        MUST(cancel(receipt.request));
        EXPECT(RY_CANCELLED, test(rig->comm, receipt.request, NULL));
        MUST(request_release(receipt.request));
    }
    rank_barrier(rig->rank); /* rank 1 has not driven */
}

static bool cancel_after(struct rig *rig, uint64_t delay_ns, size_t size)
{
    if (rig->me == 1) {
        rig_hear(rig, 0);
        MUST(send(rig->comm, rig_buffer(rig, size, 1), size, 0, 0, BLOCKING, NULL));
        return false;
    }
    struct rig_tally done = {0};
    struct receipt receipt = {NULL, rig_buffer(rig, size, UNTOUCHED), size};
    MUST(recv(rig->comm, receipt.buffer, size, 1, 0, TALLIED(&done), &receipt.request));
    rig_tell(rig, 1, 0);
    rig_drive_for(rig, delay_ns);
    ry_result answer = rig->ry.cancel(receipt.request);
    EXPECT(answer, cancel(receipt.request));
    if (answer == RY_TOO_LATE) {
        rig_received(rig, receipt, 1, 0, size, 1);
    } else {
        rig_expect(rig, RY_OK, answer, "ry_cancel");
        rig_finish(rig, receipt.request, RY_CANCELLED);
        rig_take(rig, size, 1, 0, 1);
        rig_holds(rig, receipt.buffer, size, UNTOUCHED, "the cancelled receive");
    }
    EXPECT(RY_PENDING, probe(rig->comm, 1, 0, NULL));
    REQUIRE(done.calls == 1, "one completion", "%u callbacks", done.calls);
    return answer == RY_TOO_LATE;
}

static bool cancel_small(struct rig *rig, uint64_t delay_ns)
{
    return cancel_after(rig, delay_ns, SMALL);
}

static bool cancel_large(struct rig *rig, uint64_t delay_ns)
{
    return cancel_after(rig, delay_ns, LARGE);
}

NATIVE_CASE(cancel_race)
{
    rig_race(rig, cancel_small, "small receive cancelled", "too late");
    rig_race(rig, cancel_large, "large receive cancelled", "too late");
}

enum {
    CANCELLED_SENDS = 40
};

/* Cancels every third send, and returns a bit for each that was in time. */
static uint64_t cancel_some_sends(struct rig *rig, bool grouped)
{
    ry_request *requests[CANCELLED_SENDS];
    uint64_t cancelled = 0;
    if (grouped)
        MUST(group_start(rig->comm));
    for (int i = 0; i < CANCELLED_SENDS; i++)
        MUST(send(rig->comm, rig_buffer(rig, SMALL, i), SMALL, 1, i, NULL, &requests[i]));
    for (int i = 0; i < CANCELLED_SENDS; i += 3) {
        ry_result answer = rig->ry.cancel(requests[i]);
        rig_expect(rig, answer == RY_OK || grouped ? RY_OK : RY_TOO_LATE, answer, "ry_cancel");
        EXPECT(answer, cancel(requests[i]));
        cancelled |= (uint64_t)(answer == RY_OK) << i;
    }
    if (grouped)
        MUST(group_end(rig->comm));
    rig_tell(rig, 1, cancelled);
    for (int i = 0; i < CANCELLED_SENDS; i++)
        rig_finish(rig, requests[i], cancelled >> i & 1 ? RY_CANCELLED : RY_OK);
    return cancelled;
}

static void cancel_sends(struct rank *rank, const struct trial *trial)
{
    ry_context_options options = native_context_options(rank);
    options.unexpected_messages = 8;
    struct rig storage, *rig = &storage;
    rig_open(rig, rank, trial, &options);
    for (int grouped = 0; grouped < 2; grouped++) {
        if (rig->me == 0) {
            uint64_t cancelled = cancel_some_sends(rig, grouped);
            REQUIRE(cancelled >> (CANCELLED_SENDS - 1), "a send that waits for room is cancelled",
                    "it was too late");
            continue;
        }
        uint64_t cancelled = rig_hear(rig, 0);
        for (int i = 0; i < CANCELLED_SENDS; i++)
            if (!(cancelled >> i & 1))
                rig_received(rig, rig_recv(rig, SMALL, 0, RY_ANY_TAG), 0, i, SMALL, i);
    }
    rig_close(rig);
}

NATIVE_CASE(cancel_after_close)
{
    if (rig->me == 0) {
        MUST(context_destroy(rig->context));
        rig->context = NULL;
        rig->comm = NULL;
        return;
    }
    struct rig_tally tally = {0};
    ry_request *request;
    rig_finish(rig, rig_recv(rig, SMALL, 0, 0).request, RY_CLOSED);
    MUST(recv(rig->comm, rig_zeroed(rig, SMALL), SMALL, 0, 0, TALLIED(&tally), &request));
    MUST(cancel(request));
    rig_finish(rig, request, RY_CANCELLED);
    REQUIRE(tally.calls == 1 && tally.last.result == RY_CANCELLED, "its callback is told so, once",
            "it ran %u times, with %s", tally.calls, rig->ry.result_name(tally.last.result));
}

static const struct rule rules[] = {
    {"DONE-1", RULE_MUST, "an operation completes exactly once",
     "Every accepted operation has one completion with a status, handle or no handle, and leaves "
     "its buffer alone from then on. A refused post does nothing at all."},
    {"DONE-2", RULE_MUST, "callbacks run only while driving",
     "A callback runs while its own communicator is driven (any, for a shared receive), with no "
     "lock held. It never runs inside a post or a cancel."},
    {"DONE-3", RULE_MUST, "callbacks may post, and never nest",
     "A callback may post, group and cancel. No callback runs inside another, so reposting for "
     "ever needs no more stack. A wait inside a callback is refused."},
    {"CAN-1", RULE_MUST, "cancel answers at once",
     "Cancelling needs nothing from the peer, and answers cancelled or too late. For an unmatched "
     "receive it always succeeds."},
    {"CAN-2", RULE_MUST, "a cancel has exactly one outcome",
     "A cancelled receive completes once as cancelled, with its buffer unchanged and no message "
     "taken. Otherwise it completes as usual. A race with the message ends in one of the two."},
    {"CAN-3", RULE_MUST, "only held sends are cancelled",
     "A send can be cancelled until it leaves the caller, and later sends keep their order. A "
     "second cancel does no harm."},
    {0},
};

static const struct check_case cases[] = {
    {"DONE-1", "released-handles", "Releases every handle at once, and counts callbacks.",
     released_handles, STORMY},
    {"DONE-1", "refused-posts", "Makes bad posts, one of them a multi-send with one bad rank.",
     refused_posts, STORMY},
    {"DONE-2", "callbacks-while-driving",
     "Posts operations that can finish at once, then drives another communicator.",
     only_while_driving, STORMY},
    {"DONE-3", "reposts", "Reposts from a callback, and tries to wait in one.", reposts, STORMY,
     .messages = 20000},
    {"DONE-3", "a-million-reposts", "Reposts from a callback a million times.", reposts,
     .flags = CASE_LONG, .messages = 1000000},
    {"CAN-1", "cancel-alone", "Cancels each kind of receive while the peer does not drive.",
     cancel_alone, STORMY},
    {"CAN-1", "cancel-after-close", "Cancels a receive from a rank that has closed.",
     cancel_after_close, STORMY},
    {"CAN-2", "cancel-against-arrival",
     "Moves a cancel across the arrival of a small and a large message, and sees both orders.",
     cancel_race, STORMY},
    {"CAN-3", "cancel-sends", "Cancels sends that have left, wait for room, or are in a group.",
     cancel_sends, STORMY},
    {0},
};

CHECK_TOPIC(.order = 101, .title = "Native API: completion and cancellation", .native = true,
            .rules = rules, .cases = cases);
