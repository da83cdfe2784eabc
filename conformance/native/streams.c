#include "conformance/native/cuda.h"

#include "common/random.h"

enum {
    PIPELINED = 2500 * 1000, /* more pieces than are staged at once */
};

#define A_WHILE (500 * MICROSECOND)

static void no_streams(struct rank *rank, const struct trial *trial)
{
    ry_context_options options = native_context_options(rank);
    options.flags = RY_CONTEXT_HOST_ONLY;
    struct rig storage, *rig = &storage;
    rig_open(rig, rank, trial, &options);
    REQUIRE(!(rig->info.capabilities & RY_CAN_STREAMS), "a host-only context claims no streams",
            "it has RY_CAN_STREAMS");
    EXPECT(RY_UNSUPPORTED,
           send(rig->comm, NULL, 0, !rig->me, 1, RY_OPTIONS(.flags = RY_ON_STREAM), NULL));
    rig_expect_error(rig, "stream");
    EXPECT(RY_INVALID,
           send(rig->comm, NULL, 0, !rig->me, 1, RY_OPTIONS(.stream = (ry_stream)1), NULL));
    rig_send(rig, SMALL, !rig->me, 2, 2);
    rig_received(rig, rig_recv(rig, SMALL, !rig->me, RY_ANY_TAG), !rig->me, 2, SMALL, 2);
    rig_close(rig);
}

NATIVE_CASE(default_stream)
{
    struct case_stream stream;
    cuda_stream_open(&stream, rig, false);
    if (rig->me == 1) {
        rig_take(rig, SMALL, 0, 2, 2);
        rig_take(rig, SMALL, 0, 1, 1);
        cuda_stream_close(&stream);
        return;
    }
    ry_request *bound;
    stream_stall(&stream);
    MUST(send(rig->comm, rig_buffer(rig, SMALL, 1), SMALL, 1, 1, ON(&stream), &bound));
    MUST(send(rig->comm, rig_buffer(rig, SMALL, 2), SMALL, 1, 2, BLOCKING, NULL));
    EXPECT(RY_TIMED_OUT, wait(rig->comm, bound, A_WHILE, NULL));
    stream_unstall(&stream);
    rig_finish(rig, bound, RY_OK);
    cuda_stream_close(&stream);
}

/* Before the exchange, the stream fills both buffers; after it, it saves one and wipes the other.
 */
static void exchange_on_stream(struct rig *rig, struct case_stream *stream, size_t size, int peer)
{
    char *fresh = rig_device_buffer(rig, size, size + rig->me);
    char *junk = rig_device_buffer(rig, size, UNTOUCHED), *saved = rig_device_buffer(rig, size, 0);
    char *out = rig_device_buffer(rig, size, 0), *in = rig_device_buffer(rig, size, 0);
    bool grouped = peer != rig->me;
    stream_stall(stream);
    stream_copy(stream, out, fresh, size);
    stream_copy(stream, in, junk, size);
    if (grouped)
        MUST(group_start(rig->comm));
    MUST(send(rig->comm, out, size, peer, 0, ON(stream), NULL));
    MUST(recv(rig->comm, in, size, peer, 0, ON(stream), NULL));
    if (grouped)
        MUST(group_end(rig->comm));
    stream_copy(stream, saved, in, size);
    stream_copy(stream, out, junk, size);

    rig_meet(rig);
    rig_drive_for(rig, (rig->me + 1) * A_WHILE);
    stream_unstall(stream);
    stream_synchronize(stream);
    rig_device_holds(rig, saved, size, size + peer, "what the stream read after the receive");
}

static void access_on_stream(struct rig *rig, struct case_stream *stream, size_t size)
{
    char *exposed = rig_device_buffer(rig, size, 0),
         *fresh = rig_device_buffer(rig, size, rig->me + 1);
    char *out = rig_device_buffer(rig, size, 0), *back = rig_device_buffer(rig, size, 0);
    char *saved = rig_device_buffer(rig, size, 0);
    ry_window *window = rig_window(rig, exposed, size);
    stream_stall(stream);
    stream_copy(stream, out, fresh, size);
    MUST(put(rig->comm, out, size, window, !rig->me, 0, ON(stream), NULL));
    MUST(get(rig->comm, back, size, window, !rig->me, 0, ON(stream), NULL));
    stream_copy(stream, fresh, back, size);
    MUST(barrier(rig->comm, ON(stream), NULL));
    stream_copy(stream, saved, exposed, size);

    rig_drive_for(rig, (rig->me + 1) * A_WHILE);
    stream_unstall(stream);
    stream_synchronize(stream);
    rig_device_holds(rig, fresh, size, rig->me + 1, "what the stream read after the get");
    rig_device_holds(rig, saved, size, !rig->me + 1, "what the stream read after the barrier");
}

NATIVE_CASE(stream_order)
{
    static const size_t sizes[] = {SMALL, PIPELINED};
    struct case_stream stream;
    ry_memory *heap;
    cuda_stream_open(&stream, rig, true);
    MUST(memory_register(rig->context, rig_device_buffer(rig, SMALL, 0), SMALL, &heap));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        exchange_on_stream(rig, &stream, sizes[i], !rig->me);
    exchange_on_stream(rig, &stream, LARGE, rig->me);
    access_on_stream(rig, &stream, SMALL);
    access_on_stream(rig, &stream, LARGE);
    MUST(memory_deregister(heap));
    cuda_stream_close(&stream);
}

/* Device memory on one side only, and no stream. */
NATIVE_CASE(mixed_memory)
{
    static const size_t sizes[] = {SMALL, PIPELINED};
    if (!(rig->info.capabilities & RY_CAN_DEVICE_MEMORY) || !rank_has_device(rig->rank))
        rank_skip(rig->rank, "there is no GPU");
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t size = sizes[i];
        if (rig->me == 1) {
            rig_take(rig, size, 0, 0, 1);
            rig_send(rig, size, 0, 0, 2);
            continue;
        }
        char *buffer = rig_device_buffer(rig, size, 1);
        MUST(send(rig->comm, buffer, size, 1, 0, BLOCKING, NULL));
        MUST(recv(rig->comm, buffer, size, 1, 0, BLOCKING, NULL));
        rig_device_holds(rig, buffer, size, 2, "a finished receive, as a kernel sees it,");
    }
}

enum {
    WORDS = 24,
    ACCESSES = 400,
};

/* Puts, gets and signals that overlap, in one burst, beside a copy that takes them one by one. */
NATIVE_CASE(device_window)
{
    if (!(rig->info.capabilities & RY_CAN_DEVICE_MEMORY) || !rank_has_device(rig->rank))
        rank_skip(rig->rank, "there is no GPU");
    const size_t word = sizeof(uint64_t);
    ry_window *window = rig_window(rig, rig_device_buffer(rig, WORDS * word, 1), WORDS * word);
    uint64_t *model = rig_buffer(rig, WORDS * word, 1),
             *values = rig_buffer(rig, ACCESSES * word, 2);
    uint64_t *slots = rig_device_buffer(rig, ACCESSES * word, 2),
             *got = rig_zeroed(rig, ACCESSES * word);
    struct random random = random_seeded(rank_seed(rig->rank), rig->me);
    MUST(group_start(rig->comm));
    for (int i = 0; i < ACCESSES; i++) {
        size_t at = random_below(&random, i < ACCESSES / 2 ? WORDS : 3);
        uint64_t kind = random_below(&random, 4);
        if (kind == 0) {
            MUST(put(rig->comm, &slots[i], word, window, !rig->me, at * word, NULL, NULL));
            model[at] = values[i];
        } else if (kind == 1) {
            MUST(get(rig->comm, &slots[i], word, window, !rig->me, at * word, NULL, NULL));
            values[i] = model[at];
        } else {
            MUST(signal(rig->comm, window, !rig->me, at * word, values[i], NULL, NULL));
            model[at] += values[i];
        }
    }
    MUST(group_end(rig->comm));
    MUST(flush(rig->comm, !rig->me, BLOCKING, NULL));
    rank_peek(rig->rank, RANK_DEVICE, got, slots, ACCESSES * word);
    for (int i = 0; i < ACCESSES; i++)
        REQUIRE(got[i] == values[i], "a get sees the puts and signals before it and none after",
                "access %d saw another value", i);
}

NATIVE_CASE(recycled_events)
{
    enum {
        ROUNDS = 8
    };
    struct case_stream stream;
    cuda_stream_open(&stream, rig, true);
    char *buffer = rig_device_buffer(rig, SMALL, 0);
    for (int round = 0; round < ROUNDS; round++) {
        if (rig->me == 1) {
            rig_take(rig, SMALL, 0, round, round + 1);
            continue;
        }
        ry_request *request;
        char *fresh = rig_device_buffer(rig, SMALL, round + 1);
        /* The event that this takes was last recorded, and reached, a round ago. */
        stream_stall(&stream);
        stream_copy(&stream, buffer, fresh, SMALL);
        MUST(send(rig->comm, buffer, SMALL, 1, round, ON(&stream), &request));
        EXPECT(RY_TIMED_OUT, wait(rig->comm, request, A_WHILE, NULL));
        stream_unstall(&stream);
        rig_finish(rig, request, RY_OK);
        stream_synchronize(&stream);
    }
    MUST(context_info(rig->context, &rig->info));
    REQUIRE(rig->info.events <= 2, "operations one after another share their events",
            "%d took %llu", ROUNDS, (unsigned long long)rig->info.events);

    /* Destroying the context frees the stream that an unfinished receive has stalled. */
    MUST(recv(rig->comm, buffer, SMALL, rig->me, 0, ON(&stream), NULL));
    rig_meet(rig);
    REQUIRE(!stream_is_idle(&stream), "a receive holds its stream", "the stream is idle");
    MUST(context_destroy(rig->context));
    rig->context = NULL;
    rig->comm = NULL;
    cuda_stream_close(&stream);
}

NATIVE_CASE(wait_on_stream_in_group)
{
    struct case_stream stream;
    ry_request *bound;
    int peer = !rig->me;
    cuda_stream_open(&stream, rig, true);
    char *out = rig_device_buffer(rig, LARGE, rig->me), *in = rig_device_buffer(rig, LARGE, 9);
    MUST(group_start(rig->comm));
    MUST(send(rig->comm, out, LARGE, peer, 0, ON(&stream), &bound));
    EXPECT(RY_MISUSE, wait(rig->comm, bound, A_WHILE, NULL));
    rig_expect_error(rig, "group");
    rig_send(rig, SMALL, peer, 1, 1);
    rig_take(rig, SMALL, peer, 1, 1);
    MUST(recv(rig->comm, in, LARGE, peer, 0, ON(&stream), NULL));
    MUST(group_end(rig->comm));
    rig_finish(rig, bound, RY_OK);
    cuda_stream_close(&stream);
    rig_device_holds(rig, in, LARGE, peer, "the receive");
}

static const struct rule rules[] = {
    {"STREAM-1", RULE_MUST, "a stream is honoured or refused",
     "`ry_context_info` says whether streams work. Where they do not, an operation on one is "
     "refused. The default stream is a stream, and not the absence of one."},
    {"STREAM-2", RULE_MUST, "an operation keeps its place on its stream",
     "It touches its buffer after all earlier work on the stream, and has finished before any "
     "later work starts."},
    {"STREAM-3", RULE_MUST, "events are pooled safely",
     "The context pools its events, and frees them after its requests. A reused event is not "
     "taken for ready on the strength of its last use."},
    {0},
};

static const char *const staged[] = {"RAILYARD_GPU_DIRECT=0", NULL};

static const struct check_case cases[] = {
    {"STREAM-1", "no-streams", "Posts on a stream in a context without CUDA.", no_streams, STORMY},
    {"STREAM-1", "default-stream", "Stalls the default stream, and sends on it and on none.",
     default_stream, STORMY},
    {"STREAM-2", "stream-order",
     "Puts messages, accesses and a barrier between copies on a stalled stream.", stream_order,
     STORMY},
    {"STREAM-2", "stream-order-staged", "The same, with the NICs kept out of GPU memory.",
     stream_order, STORMY, .environment = staged},
    {"STREAM-2", "mixed-memory", "Sends between GPU and host memory, with no stream.", mixed_memory,
     STORMY},
    {"STREAM-2", "mixed-memory-staged", "The same, with the NICs kept out of GPU memory.",
     mixed_memory, STORMY, .environment = staged},
    {"STREAM-3", "recycled-events",
     "Reuses an event behind a stall, then destroys the context under a stalled stream.",
     recycled_events, STORMY},
    {"RMA-4", "device-window", "Mixes overlapping puts, gets and signals in GPU memory.",
     device_window, STORMY},
    {"RMA-4", "device-window-by-records", "The same where the target applies each access.",
     device_window, STORMY, .environment = rig_by_records},
    {"GROUP-3", "stream-wait-in-a-group", "Waits inside a group for a member on a stream.",
     wait_on_stream_in_group, STORMY},
    {0},
};

CHECK_TOPIC(.order = 103, .title = "Native API: streams", .native = true, .rules = rules,
            .cases = cases);
