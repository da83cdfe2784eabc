/* What ordinary CUDA programs do around the API. */
#include "conformance/driver/segments.h"
#include "conformance/native/cuda.h"

enum {
    SLOW_TO_COPY = 2 * SEGMENT,
    CAPTURE_GLOBAL = 0,
    MANAGED_FOR_ALL = 1,
};

static void copy(struct case_stream *stream, void *to, const void *from, size_t size)
{
    CUDA(cudaMemcpy, (void *, const void *, size_t, int), to, from, size, COPY_BY_ADDRESS);
}

/* Of each copy, the end lands last. */
static void send_after_copies(struct rig *rig, struct case_stream *stream, char *out,
                              bool from_device, size_t length)
{
    char *host = rig_zeroed(rig, SLOW_TO_COPY), *tail = host + SLOW_TO_COPY - length;
    char *device = rig_device_buffer(rig, SLOW_TO_COPY, 0);
    for (int round = 1; round <= 2; round++) {
        if (rig->me == 1) {
            rig_take(rig, length, 0, 0, round);
            continue;
        }
        payload_fill(tail, length, round, 0);
        rank_write(rig->rank, RANK_DEVICE, device + (tail - host), tail, length);
        copy(stream, out, from_device ? device : host, SLOW_TO_COPY);
        MUST(send(rig->comm, out + (tail - host), length, 1, 0, BLOCKING, NULL));
    }
}

NATIVE_CASE(send_after_memcpy)
{
    struct case_stream stream;
    cuda_stream_open(&stream, rig, true);
    for (int i = 0; i < 4; i++)
        send_after_copies(rig, &stream, rig_device_buffer(rig, SLOW_TO_COPY, 0), i & 1,
                          i & 2 ? LARGE : SMALL);
    send_after_copies(rig, &stream, segments_map(rig->rank, SLOW_TO_COPY, true), true, SMALL);
    cuda_stream_close(&stream);
}

/* Apart from the others, since its remedy covers every buffer of the CUDA context. */
NATIVE_CASE(send_after_pool_memcpy)
{
    struct case_stream whole, *stream = &whole;
    cuda_stream_open(stream, rig, true);
    char *pooled;
    CUDA(cudaMallocAsync, (char **, size_t, ry_stream), &pooled, SLOW_TO_COPY, NULL);
    send_after_copies(rig, stream, pooled, true, SMALL);
    cuda_stream_close(stream);
}

NATIVE_CASE(access_after_memset)
{
    struct case_stream whole, *stream = &whole;
    cuda_stream_open(stream, rig, true);
    char *memory = rig_device_buffer(rig, SLOW_TO_COPY, 0), *tail = memory + SLOW_TO_COPY - SMALL;
    ry_window *window = NULL;
    for (int round = 1; round <= 2; round++) {
        CUDA(cudaMemset, (void *, int, size_t), memory, 0, SLOW_TO_COPY);
        if (window)
            MUST(barrier(rig->comm, BLOCKING, NULL));
        else
            window = rig_window(rig, tail, SMALL);
        MUST(put(rig->comm, rig_buffer(rig, SMALL, round), SMALL, window, !rig->me, 0, NULL, NULL));
        MUST(barrier(rig->comm, BLOCKING, NULL));
        CUDA(cudaStreamSynchronize, (ry_stream), NULL);
        rig_device_holds(rig, tail, SMALL, round, "a window that was cleared before the put");
    }
    cuda_stream_close(stream);
}

NATIVE_CASE(default_stream_waits_for_us)
{
    struct case_stream stream;
    cuda_stream_open(&stream, rig, false);
    char *out = rig_device_buffer(rig, SMALL, 1), *in = rig_device_buffer(rig, SMALL, 0);
    char *other = rig_device_buffer(rig, SMALL, 3);
    if (rig->me == 0) {
        MUST(recv(rig->comm, in, SMALL, 1, 0, ON(&stream), NULL));
        MUST(send(rig->comm, out, SMALL, 1, 0, BLOCKING, NULL));
        stream_stall(&stream); /* as a kernel that waits for the host would */
        MUST(send(rig->comm, other, SMALL, 1, 0, BLOCKING, NULL));
        stream_unstall(&stream);
    } else {
        rig_take(rig, SMALL, 0, 0, 1);
        rig_send(rig, SMALL, 0, 0, 2);
        rig_take(rig, SMALL, 0, 0, 3);
    }
    cuda_stream_close(&stream);
}

static void exchange_during_capture(struct rig *rig, struct case_stream *stream, ry_window *window)
{
    char *fresh = rig_device_buffer(rig, LARGE, 2);
    if (rig->me == 0) {
        rig_hear(rig, 1);
        MUST(put(rig->comm, rig_buffer(rig, LARGE, 1), LARGE, window, 1, 0, BLOCKING, NULL));
        MUST(put(rig->comm, rig_buffer(rig, SMALL, 1), SMALL, window, 1, 0, BLOCKING, NULL));
        rig_tell(rig, 1, 0);
        rig_take(rig, LARGE, 1, 0, 2);
        return;
    }
    void *graph;
    int mode = CAPTURE_GLOBAL;
    CUDA(cudaStreamBeginCapture, (ry_stream, int), stream->stream, CAPTURE_GLOBAL);
    EXPECT(RY_UNSUPPORTED, send(rig->comm, fresh, SMALL, 0, 0, ON(stream), NULL));
    rig_tell(rig, 0, 0);
    rig_hear_idle(rig, 0);
    MUST(send(rig->comm, fresh, LARGE, 0, 0, BLOCKING, NULL));
    CUDA(cudaThreadExchangeStreamCaptureMode, (int *), &mode);
    REQUIRE(mode == CAPTURE_GLOBAL, "the thread keeps its capture mode", "it is %d", mode);
    int status = CUDA_STATUS(cudaStreamEndCapture, (ry_stream, void **), stream->stream, &graph);
    REQUIRE(!status, "the capture succeeds", "it ends with CUDA error %d", status);
}

static void traffic_during_capture(struct rank *rank, const struct trial *trial)
{
    ry_context_options options = native_context_options(rank);
    options.flags = RY_CONTEXT_PROGRESS_THREAD;
    struct rig whole, *rig = &whole;
    struct case_stream stream, blocking;
    rig_open(rig, rank, trial, &options);
    cuda_stream_open(&stream, rig, true);
    char *memory = rig_device_buffer(rig, LARGE, 0);
    ry_window *window = rig_window(rig, memory, LARGE);
    exchange_during_capture(rig, &stream, window);
    if (rig->me == 1)
        rig_device_holds(rig, memory, LARGE, 1, "the window");
    blocking = stream;
    stream_renew_blocking(&blocking);
    exchange_during_capture(rig, &blocking, window);
    cuda_stream_close(&stream);
    rig_close(rig);
}

static void expect_current(struct rig *rig, struct case_stream *stream, int wanted)
{
    int current;
    CUDA(cudaGetDevice, (int *), &current);
    REQUIRE(current == wanted, phrase("the thread's current GPU stays %d", wanted).text, "it is %d",
            current);
}

static void echo_on(struct rig *rig, struct case_stream *stream, char *buffer, uint64_t key)
{
    if (rig->me == 1) {
        rig_send(rig, LARGE, 0, 0, key);
        rig_take(rig, LARGE, 0, 0, key);
        return;
    }
    MUST(recv(rig->comm, buffer, LARGE, 1, 0, ON(stream), NULL));
    MUST(send(rig->comm, buffer, LARGE, 1, 0, ON(stream), NULL));
    stream_synchronize(stream);
}

NATIVE_CASE(another_current_gpu)
{
    struct case_stream home, away, *stream = &home;
    int count, own;
    cuda_stream_open(&home, rig, true);
    CUDA(cudaGetDeviceCount, (int *), &count);
    if (count < 2)
        rank_skip(rig->rank, "there is only one GPU");
    CUDA(cudaGetDevice, (int *), &own);
    char *buffer = rig_device_buffer(rig, LARGE, 0);
    int other = (own + 1) % count;
    MUST(recv(rig->comm, buffer, SMALL, rig->me, 0, ON(&home), NULL)); /* takes the pool's event */
    CUDA(cudaSetDevice, (int), other);
    MUST(flush(rig->comm, rig->me, ON(&home), NULL));
    rig_send(rig, SMALL, rig->me, 0, 1);
    echo_on(rig, &home, buffer, 2);
    expect_current(rig, stream, other);
    cuda_stream_open(&away, rig, true);
    echo_on(rig, &away, buffer, 3);
    cuda_stream_close(&away);
    CUDA(cudaSetDevice, (int), own);
    echo_on(rig, &home, buffer, 4);
    expect_current(rig, stream, own);
    for (int gpu = 0; gpu < count; gpu++) {
        int active;
        CUDA(cuDevicePrimaryCtxGetState, (int, unsigned *, int *), gpu, &(unsigned){0}, &active);
        REQUIRE(!active || gpu == own || gpu == other,
                "no context appears on a GPU that nobody chose", "GPU %d has one", gpu);
    }
    cuda_stream_close(&home);
}

static void exercise(struct rig *rig, struct case_stream *stream, char *memory)
{
    static const size_t sizes[] = {SMALL, SEGMENT + LARGE};
    char *seen = rig_zeroed(rig, sizes[1]);
    for (int registered = 0; registered < 2; registered++) {
        ry_window *window = registered ? rig_window(rig, memory, sizes[1]) : NULL;
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            size_t size = sizes[i];
            uint64_t key = size + registered;
            if (rig->me == 1) {
                if (window)
                    MUST(put(rig->comm, rig_buffer(rig, size, key), size, window, 0, 0, BLOCKING,
                             NULL));
                rig_send(rig, window ? 0 : size, 0, 0, key);
                rig_take(rig, size, 0, 0, key);
                continue;
            }
            MUST(recv(rig->comm, memory, size, 1, 0, BLOCKING, NULL));
            copy(stream, seen, memory, size);
            rig_holds(rig, seen, size, key, "the GPU buffer");
            MUST(send(rig->comm, memory, size, 1, 0, BLOCKING, NULL));
        }
        MUST(window_destroy(window, RY_FOREVER));
    }
}

NATIVE_CASE(kinds_of_memory)
{
    struct case_stream whole, *stream = &whole;
    cuda_stream_open(stream, rig, true);
    const size_t size = 2 * (size_t)SEGMENT;
    char *managed;
    CUDA(cudaMallocManaged, (char **, size_t, unsigned), &managed, size, MANAGED_FOR_ALL);
    exercise(rig, stream, managed);
    exercise(rig, stream, segments_map(rig->rank, size, false));
    exercise(rig, stream, segments_map(rig->rank, size, true));
    CUDA(cudaFree, (void *), managed);
    cuda_stream_close(stream);
}

static const struct rule rules[] = {
    {"CUDA-1", RULE_MUST, "an operation follows cudaMemcpy and cudaMemset",
     "Once either has returned, an operation on that memory, here or from a peer, comes after it. "
     "A "
     "default stream that is itself waiting for the operation does not hold it up for good."},
    {"CUDA-2", RULE_MUST, "the caller's CUDA state is left alone",
     "A graph capture on another stream and the traffic during it both succeed. A thread keeps its "
     "current GPU and capture mode, and may use a stream of any GPU."},
    {"CUDA-3", RULE_MUST, "every kind of GPU memory works",
     "Managed memory, and `cuMemCreate`'s in several mappings, carry messages and serve as "
     "windows. "
     "What the NICs cannot reach is staged."},
    {0},
};

static const char *const staged[] = {"RAILYARD_GPU_DIRECT=0", NULL};

static const struct check_case cases[] = {
    {"CUDA-1", "send-after-memcpy", "Sends the end of a long copy as soon as `cudaMemcpy` returns.",
     send_after_memcpy, STORMY},
    {"CUDA-1", "send-after-memcpy-staged", "The same, with the NICs kept out of GPU memory.",
     send_after_memcpy, STORMY, .environment = staged},
    {"CUDA-1", "send-after-pool-memcpy", "The same in memory from `cudaMallocAsync`.",
     send_after_pool_memcpy, STORMY},
    {"CUDA-1", "access-after-memset", "Clears a window, meets, and has the peer put into it.",
     access_after_memset, .flags = CASE_SEEDED},
    {"CUDA-1", "default-stream-waits-for-us",
     "Sends what the default stream's earlier work waits for.", default_stream_waits_for_us,
     STORMY},
    {"CUDA-2", "traffic-during-capture", "Takes puts and sends while a stream is being captured.",
     traffic_during_capture, STORMY, .environment = staged},
    {"CUDA-2", "another-current-gpu", "Posts on the streams of two GPUs, from each of them.",
     another_current_gpu, STORMY},
    {"CUDA-3", "kinds-of-memory", "Moves data through managed and cuMem memory.", kinds_of_memory,
     STORMY},
    {0},
};

CHECK_TOPIC(.order = 109, .title = "Native API: CUDA as programs use it", .native = true,
            .rules = rules, .cases = cases);
