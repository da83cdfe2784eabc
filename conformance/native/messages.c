#include "conformance/native/rig.h"

#include "common/random.h"

static void oldest_receive_first(struct rig *rig)
{
    static const struct {
        int peer;
        int64_t tag;
    } posted[] = {{RY_ANY_SOURCE, RY_ANY_TAG}, {0, 5}, {RY_ANY_SOURCE, 5}, {0, RY_ANY_TAG}, {0, 5}};
    struct receipt receipts[COUNT_OF(posted)] = {0}, other = {0};

    if (rig->me == 1) {
        other = rig_recv(rig, SMALL, 0, 6);
        for (size_t i = 0; i < COUNT_OF(posted); i++)
            receipts[i] = rig_recv(rig, SMALL, posted[i].peer, posted[i].tag);
    }
    rig_meet(rig);
    for (size_t i = 0; i < COUNT_OF(posted); i++) {
        if (rig->me == 0)
            rig_send(rig, SMALL, 1, 5, i);
        else
            rig_received(rig, receipts[i], 0, 5, SMALL, i);
    }
    if (rig->me == 0)
        rig_send(rig, SMALL, 1, 6, 6);
    else
        rig_received(rig, other, 0, 6, SMALL, 6);
}

static void oldest_message_first(struct rig *rig)
{
    static const int64_t tags[] = {1, 2, 1, 2, 1, 3};
    if (rig->me == 0) {
        for (size_t i = 0; i < COUNT_OF(tags); i++)
            rig_send(rig, SMALL, 1, tags[i], i);
        return;
    }
    rig_await_message(rig, 0, 3);
    rig_received(rig, rig_recv(rig, SMALL, RY_ANY_SOURCE, 2), 0, 2, SMALL, 1);
    rig_received(rig, rig_recv(rig, SMALL, 0, 1), 0, 1, SMALL, 0);
    rig_received(rig, rig_recv(rig, SMALL, 0, RY_ANY_TAG), 0, 1, SMALL, 2);
    rig_received(rig, rig_recv(rig, SMALL, RY_ANY_SOURCE, RY_ANY_TAG), 0, 2, SMALL, 3);
    rig_take(rig, SMALL, 0, 3, 5);
    rig_take(rig, SMALL, 0, 1, 4);
}

NATIVE_CASE(oldest_first)
{
    oldest_receive_first(rig);
    oldest_message_first(rig);
}

NATIVE_CASE(two_contexts)
{
    ry_context_options options = native_context_options(rig->rank);
    ry_context *context;
    ry_comm *comm;
    MUST(context_create(&options, &context));
    MUST(comm_create(context, &comm));
    char *buffer = rig_buffer(rig, SMALL, rig->me == 0 ? 2 : UNTOUCHED);
    if (rig->me == 0) {
        rig_send(rig, SMALL, 1, 0, 1);
        rig_hear(rig, 1);
        MUST(send(comm, buffer, SMALL, 1, 0, BLOCKING, NULL));
    } else {
        rig_await_message(rig, 0, 0);
        EXPECT(RY_PENDING, probe(comm, RY_ANY_SOURCE, RY_ANY_TAG, NULL));
        rig_tell(rig, 0, 0);
        MUST(recv(comm, buffer, SMALL, RY_ANY_SOURCE, RY_ANY_TAG, BLOCKING, NULL));
        rig_holds(rig, buffer, SMALL, 2, "the second context's receive");
        rig_take(rig, SMALL, 0, 0, 1);
    }
    MUST(context_destroy(context));
}

static size_t mixed_size(struct rig *rig, uint64_t index)
{
    size_t eager = rig->info.eager_limit;
    const size_t sizes[] = {0, 1, SMALL, SMALL, 1000, eager - 1, eager, eager + 1, 70001, LARGE};
    return sizes[random_mix(rank_seed(rig->rank), index) % COUNT_OF(sizes)];
}

/* Little room at the receiver, so that sends also wait for credit and fall back to rendezvous. */
static void posting_order(struct rank *rank, const struct trial *trial)
{
    ry_context_options options = native_context_options(rank);
    options.unexpected_bytes = 20000;
    options.unexpected_messages = 8;
    struct rig storage, *rig = &storage;
    rig_open(rig, rank, trial, &options);

    struct receipt *receipts = rig_zeroed(rig, trial->messages * sizeof *receipts);
    for (uint64_t i = 0; i < trial->messages; i++) {
        if (rig->me == 0)
            rig_send(rig, mixed_size(rig, i), 1, 7, i);
        else
            receipts[i] = rig_recv(rig, mixed_size(rig, i), 0, 7);
        if (i % 7 == 6)
            rig_drive(rig);
    }
    for (uint64_t i = 0; rig->me == 1 && i < trial->messages; i++)
        rig_received(rig, receipts[i], 0, 7, mixed_size(rig, i), i);
    rig_close(rig);
}

NATIVE_CASE(wildcards)
{
    static const size_t sizes[] = {SMALL, LARGE};
    char *byte = rig_zeroed(rig, 1);
    EXPECT(RY_INVALID, send(rig->comm, byte, 1, 0, RY_TAG_MAX + 1, NULL, NULL));
    rig_expect_error(rig, "tag");
    EXPECT(RY_INVALID, send(rig->comm, byte, 1, 0, RY_ANY_TAG, NULL, NULL));
    EXPECT(RY_INVALID, recv(rig->comm, byte, 1, 0, -2, NULL, NULL));
    EXPECT(RY_INVALID, recv(rig->comm, byte, 1, 0, RY_TAG_MAX + 1, NULL, NULL));

    for (int round = 0; round < 12; round++) {
        int sender = round % rig->ranks, peer = round % 4 == 0 ? sender : RY_ANY_SOURCE;
        int64_t tag = RY_TAG_MAX - round, wanted = round % 4 == 1 ? tag : RY_ANY_TAG;
        size_t size = sizes[round / 6] + round;
        bool posted_first = round % 5 < 3;
        struct receipt receipt = {0};
        if (rig->me == 0 && posted_first)
            receipt = rig_recv(rig, size + 9, peer, wanted);
        rig_meet(rig);
        if (rig->me == sender)
            rig_send(rig, size, 0, tag, round);
        if (rig->me == 0 && !posted_first) {
            rig_await_message(rig, peer, wanted);
            receipt = rig_recv(rig, size + 9, peer, wanted);
        }
        if (rig->me == 0)
            rig_received(rig, receipt, sender, tag, size, round);
    }
}

static void receive_within(struct rig *rig, size_t size, size_t capacity, int64_t tag)
{
    if (size <= capacity) {
        rig_received(rig, rig_recv(rig, capacity, 0, tag), 0, tag, size, tag);
        return;
    }
    char *buffer = rig_zeroed(rig, capacity + SMALL);
    payload_fill(buffer + capacity, SMALL, UNTOUCHED, 0);
    ry_request *request;
    MUST(recv(rig->comm, buffer, capacity, 0, tag, NULL, &request));
    ry_status status = rig_finish(rig, request, RY_TRUNCATED);
    REQUIRE(status.length == size, "a truncated receive gives the message's length",
            "it gives %zu, not %zu", status.length, size);
    rig_holds(rig, buffer, capacity, tag, "the truncated receive");
    rig_holds(rig, buffer + capacity, SMALL, UNTOUCHED, "the memory after the receive");
}

NATIVE_CASE(lengths)
{
    const size_t sizes[] = {0, 1, rig->info.eager_limit, rig->info.eager_limit + 1, LARGE};
    int64_t tag = 0;
    for (size_t sent = 0; sent < COUNT_OF(sizes); sent++) {
        for (size_t room = 0; room < COUNT_OF(sizes); room++, tag++) {
            size_t size = sizes[sent];
            if (rig->me == 0)
                MUST(send(rig->comm, size ? rig_buffer(rig, size, tag) : NULL, size, 1, tag,
                          BLOCKING, NULL));
            else
                receive_within(rig, size, sizes[room], tag);
        }
    }
}

NATIVE_CASE(self_send)
{
    static const size_t sizes[] = {0, SMALL, LARGE};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        rig_send(rig, sizes[i], rig->me, 1, i);
        rig_take(rig, sizes[i], rig->me, 1, i);

        struct receipt receipt = rig_recv(rig, sizes[i], rig->me, 2);
        MUST(send(rig->comm, rig_buffer(rig, sizes[i], i), sizes[i], rig->me, 2, BLOCKING, NULL));
        rig_received(rig, receipt, rig->me, 2, sizes[i], i);
    }
}

enum {
    FLOOD = 600,
    FLOOD_SIZE = 1000,
    ROOM_BYTES = 32 * 1000,
    ROOM_MESSAGES = 100,
};

static void endure_flood(struct rig *rig)
{
    rig_hear(rig, 1);
    rig_await_message(rig, 1, ROOM_MESSAGES - 1);
    for (int round = 0; round < 20; round++) {
        rig_send(rig, SMALL, 2, round, round);
        rig_take(rig, round % 10 ? SMALL : LARGE, 2, round, round);
    }
    MUST(context_info(rig->context, &rig->info));
    REQUIRE(rig->info.unexpected_bytes <= ROOM_BYTES &&
                rig->info.unexpected_messages <= 2 * (uint64_t)ROOM_MESSAGES,
            "unmatched messages stay within the context's limits", "it keeps %llu, with %llu B",
            (unsigned long long)rig->info.unexpected_messages,
            (unsigned long long)rig->info.unexpected_bytes);
    rig_tell(rig, 1, 0);
    rig_hear(rig, 1);
    char *buffer = rig_zeroed(rig, FLOOD_SIZE);
    for (int i = 0; i < FLOOD; i++) {
        MUST(recv(rig->comm, buffer, FLOOD_SIZE, 1, i, BLOCKING, NULL));
        rig_holds(rig, buffer, FLOOD_SIZE, 1, "the receive");
    }
}

static void send_flood(struct rig *rig)
{
    struct rig_tally sent = {0};
    char *buffer = rig_buffer(rig, FLOOD_SIZE, 1);
    for (int i = 0; i < FLOOD; i++)
        MUST(send(rig->comm, buffer, FLOOD_SIZE, 0, i, TALLIED(&sent), NULL));
    rig_tell(rig, 0, 0);
    rig_hear(rig, 0);
    /* Whatever the receiver reports, it must be keeping each message whose send has finished. */
    REQUIRE(sent.calls <= ROOM_BYTES / FLOOD_SIZE, "sends wait once the receiver's room is full",
            "%u sends of %d B finished with room for %d B", sent.calls, FLOOD_SIZE, ROOM_BYTES);
    rig_tell(rig, 0, 0);
    rig_drive_until(rig, &sent.calls, FLOOD);
}

static void flood(struct rank *rank, const struct trial *trial)
{
    ry_context_options options = native_context_options(rank);
    options.unexpected_bytes = ROOM_BYTES;
    options.unexpected_messages = ROOM_MESSAGES;
    struct rig storage, *rig = &storage;
    rig_open(rig, rank, trial, &options);
    if (rig->me == 0)
        endure_flood(rig);
    if (rig->me == 1)
        send_flood(rig);
    for (int round = 0; rig->me == 2 && round < 20; round++) {
        rig_take(rig, SMALL, 0, round, round);
        rig_send(rig, round % 10 ? SMALL : LARGE, 0, round, round);
    }
    rig_close(rig);
}

NATIVE_CASE(multi_send)
{
    static const int peers[] = {1, 2, 1};
    static const int64_t tags[] = {10, 20, 30};
    if (rig->me == 0) {
        struct rig_tally sent = {0};
        ry_request *request;
        char *buffer = rig_buffer(rig, LARGE, 1);
        MUST(send_multi(rig->comm, buffer, LARGE, peers, 3, 0, tags, TALLIED(&sent), &request));
        rig_hear(rig, 1);
        rig_drive_for(rig, 100 * MICROSECOND);
        rig_tell(rig, 2, 0);
        rig_finish(rig, request, RY_OK);
        payload_fill(buffer, LARGE, 2, 0);
        MUST(send_multi(rig->comm, buffer, SMALL, peers, 2, 40, NULL, BLOCKING, NULL));
        MUST(send_multi(rig->comm, buffer, SMALL, NULL, 0, 0, NULL, BLOCKING, NULL));
        rig_meet(rig);
        REQUIRE(sent.calls == 1, "a multi-send completes once", "%u callbacks", sent.calls);
        return;
    }
    if (rig->me == 1) {
        rig_take(rig, LARGE, 0, 30, 1);
        rig_take(rig, LARGE, 0, 10, 1);
        rig_tell(rig, 0, 0);
    } else {
        rig_hear(rig, 0);
        rig_take(rig, LARGE, 0, 20, 1);
    }
    rig_take(rig, SMALL, 0, 40, 2);
    rig_meet(rig);
}

struct helper {
    struct rig *rig;
    ry_request *request;
};

static void wait_on_own_comm(void *argument)
{
    struct helper *helper = argument;
    struct rig *rig = helper->rig;
    ry_comm *comm;
    MUST(comm_create(rig->context, &comm));
    MUST(wait(comm, helper->request, RY_FOREVER, NULL));
    MUST(comm_destroy(comm, RY_FOREVER));
}

NATIVE_CASE(shared_receive)
{
    if (rig->me == 0) {
        rig_send(rig, LARGE, 1, 0, 1);
        return;
    }
    struct rig_tally received = {0};
    struct helper helper = {.rig = rig};
    char *buffer = rig_zeroed(rig, LARGE);
    MUST(recv(rig->comm, buffer, LARGE, RY_ANY_SOURCE, 0,
              RY_OPTIONS(.flags = RY_SHARED, .callback = tally_callback, .argument = &received),
              &helper.request));
    struct rank_thread *first = rank_thread_start(rig->rank, wait_on_own_comm, &helper);
    struct rank_thread *second = rank_thread_start(rig->rank, wait_on_own_comm, &helper);
    rank_thread_join(rig->rank, first);
    rank_thread_join(rig->rank, second);
    rig_finish(rig, helper.request, RY_OK);
    REQUIRE(received.calls == 1, "a shared receive completes once", "%u callbacks", received.calls);
    rig_holds(rig, buffer, LARGE, 1, "the shared receive");
}

NATIVE_CASE(early_completion)
{
    if (rig->me == 1) {
        rig_hear(rig, 0);
        rig_take(rig, SMALL, 0, 0, 0);
        rig_take(rig, LARGE, 0, 1, 1);
        return;
    }
    struct rig_tally small = {0}, large = {0};
    MUST(send(rig->comm, rig_buffer(rig, SMALL, 0), SMALL, 1, 0, TALLIED(&small), NULL));
    MUST(send(rig->comm, rig_buffer(rig, LARGE, 1), LARGE, 1, 1, TALLIED(&large), NULL));
    rig_drive_for(rig, MILLISECOND);
    rank_note(rig->rank, "before its receive is posted, a send of %d B %s, and one of %d B %s",
              SMALL, small.calls ? "finishes" : "waits", LARGE, large.calls ? "finishes" : "waits");
    rig_tell(rig, 1, 0);
    rig_drive_until(rig, &small.calls, 1);
    rig_drive_until(rig, &large.calls, 1);
}

static const struct rule rules[] = {
    {"MSG-1", RULE_MUST, "matching takes the oldest first",
     "Among the posted receives that accept its source and tag, a message goes to the oldest. A "
     "new receive gets the oldest message that it accepts. No message crosses between contexts."},
    {"MSG-2", RULE_MUST, "messages match in posting order",
     "What one communicator sends to one peer is matched in the order of posting, whatever the "
     "sizes and rails. Requests may complete in any order."},
    {"MSG-3", RULE_MUST, "wildcards work, and the status is real",
     "A receive may leave its source, its tag or both open. The status has the message's own "
     "source, tag and length. A tag outside the range is refused."},
    {"MSG-4", RULE_MUST, "short messages fit, long ones are truncated",
     "A message may be empty, or shorter than its receive. A longer one ends the receive with "
     "`RY_TRUNCATED` and writes nothing past the buffer."},
    {"MSG-5", RULE_MUST, "a rank can send to itself",
     "A send to the caller's own rank works outside a group, before or after its receive."},
    {"MSG-6", RULE_MUST, "unmatched messages are bounded",
     "Messages that nobody receives take a limited amount of memory, and delay no other peer."},
    {"MSG-7", RULE_MUST, "multi-sends and shared receives complete once",
     "A multi-send has one completion, when all its destinations are served. A shared receive has "
     "one, on whichever thread is driving."},
    {"MSG-8", RULE_UNSPECIFIED, "whether a send finishes before its receive",
     "A send may or may not finish while no receive is posted. Messages of different senders have "
     "no order."},
    {0},
};

static const struct check_case cases[] = {
    {"MSG-1", "oldest-first",
     "Mixes exact and wildcard receives, posted before and after their messages.", oldest_first,
     STORMY},
    {"MSG-1", "two-contexts", "Sends the same tag in two contexts.", two_contexts, STORMY},
    {"MSG-2", "mixed-sizes-in-order",
     "Sends one tag at sizes around the eager limit to a receiver with little room.", posting_order,
     STORMY, .messages = 60},
    {"MSG-3", "wildcards", "Receives from three ranks with each wildcard, and posts bad tags.",
     wildcards, STORMY, .ranks = 3},
    {"MSG-4", "every-length-and-room", "Pairs five message lengths with five buffer lengths.",
     lengths, STORMY},
    {"MSG-5", "send-to-self", "Sends three sizes to itself, in both orders.", self_send, STORMY},
    {"MSG-6", "unmatched-flood", "Floods a rank with unmatched messages while it talks to a third.",
     flood, STORMY, .ranks = 3},
    {"MSG-7", "multi-send", "Reuses a multi-send's buffer at once, with one destination late.",
     multi_send, STORMY, .ranks = 3},
    {"MSG-7", "shared-receive", "Lets two other threads wait for one shared receive.",
     shared_receive, STORMY},
    {"MSG-8", "early-completion", "Sends a small and a large message with no receive posted.",
     early_completion, .flags = CASE_NO_FAULTS},
    {0},
};

CHECK_TOPIC(.order = 100, .title = "Native API: messages", .native = true, .rules = rules,
            .cases = cases);
