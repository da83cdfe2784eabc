/* The stream and kernel paths on real GPUs, around a ring of ranks. scripts/gpu/native runs it.
 *
 *   nvcc -arch=native -cudart shared -DRY_DEVICE_CUDA gpu.cu -lrailyard -o gpu */
#include <railyard.h>
#include <railyard_device.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <type_traits>

static_assert(std::is_same<ry_stream, cudaStream_t>::value, "ry_stream mirrors cudaStream_t");

constexpr size_t MOST_WORDS = 8 << 20;
constexpr int THREADS = 256, ROUNDS = 4;
constexpr int64_t PATIENCE = RY_SECONDS(10);

struct ring {
    ry_context *context;
    ry_comm *comm;
    int rank, previous, next;
    cudaStream_t stream;
    unsigned *wrong; /* pinned, and counted by kernels */
};

struct shared {
    uint64_t arrived;
    unsigned next_ticket, tickets[THREADS];
    unsigned inbox[THREADS], outbox[THREADS], fetched[THREADS];
};

static void must(ry_result result)
{
    if (result != RY_OK) {
        fprintf(stderr, "gpu: %s: %s\n", ry_result_name(result), ry_last_error());
        exit(1);
    }
}

static void must(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "gpu: %s\n", cudaGetErrorString(error));
        exit(1);
    }
}

static __device__ unsigned word(int rank, int round, size_t index)
{
    return (unsigned)index * 2654435761U + rank * 1000 + round;
}

/* Dawdles first, so that an operation which does not follow its stream sees old data. */
static __global__ void fill(unsigned *words, size_t count, int rank, int round)
{
    for (int i = 0; i < 20; i++)
        __nanosleep(500000);
    for (size_t i = threadIdx.x; i < count; i += THREADS)
        words[i] = word(rank, round, i);
}

static __global__ void verify(const unsigned *words, size_t count, int rank, int round,
                              unsigned *wrong)
{
    unsigned mine = 0;
    for (size_t i = threadIdx.x; i < count; i += THREADS)
        mine += words[i] != word(rank, round, i);
    if (mine)
        atomicAdd(wrong, mine);
}

/* Each round: put a word a thread to the next rank, wait for the previous rank's, get ours back. */
static __global__ void converse(ry_queue *queue, shared *mine, uint32_t window, ring ring)
{
    const unsigned i = threadIdx.x;
    const size_t slot = offsetof(shared, inbox) + i * sizeof(unsigned);
    volatile shared *seen = mine;
    unsigned wrong = 0;
    for (int round = 0; round < ROUNDS; round++) {
        mine->outbox[i] = word(ring.rank, round, i);
        wrong += ry_device_put(queue, &mine->outbox[i], sizeof(unsigned), window, ring.next, slot);
        wrong += ry_device_signal(queue, window, ring.next, offsetof(shared, arrived), 1);
        wrong += ry_device_wait(queue, &mine->arrived, (round + 1) * blockDim.x, PATIENCE);
        wrong += seen->inbox[i] != word(ring.previous, round, i);

        wrong += ry_device_get(queue, &mine->fetched[i], sizeof(unsigned), window, ring.next, slot);
        wrong += ry_device_atomic32(queue, RY_DEVICE_ADD, 1, 0, &mine->tickets[i], window,
                                    ring.next, offsetof(shared, next_ticket));
        wrong += ry_device_flush(queue, ring.next, PATIENCE);
        wrong += seen->tickets[i] / blockDim.x != (unsigned)round;
        wrong += seen->fetched[i] != word(ring.rank, round, i);

        __syncthreads();
        if (i == 0)
            wrong += ry_device_barrier(queue, PATIENCE);
        __syncthreads();
    }
    if (wrong)
        atomicAdd(ring.wrong, 1);
}

static ry_options on_stream(cudaStream_t stream)
{
    ry_options options = {};
    options.size = sizeof options;
    options.flags = RY_ON_STREAM;
    options.stream = stream;
    return options;
}

static void barrier(const ring &ring)
{
    ry_request *request;
    must(ry_barrier(ring.comm, nullptr, &request));
    must(ry_wait(ring.comm, request, PATIENCE, nullptr));
    must(ry_request_release(request));
}

static unsigned report(const ring &ring, const char *what, size_t bytes)
{
    must(cudaStreamSynchronize(ring.stream));
    unsigned wrong = *ring.wrong;
    *ring.wrong = 0;
    printf("gpu: rank %d, %s, %zu bytes: %s\n", ring.rank, what, bytes, wrong ? "WRONG" : "right");
    fflush(stdout);
    return wrong;
}

/* The host enqueues every round and then only waits for CUDA: it never drives. */
static unsigned messages(const ring &ring, unsigned *out, unsigned *in, size_t count)
{
    ry_options options = on_stream(ring.stream);
    for (int round = 0; round < 3; round++) {
        fill<<<1, THREADS, 0, ring.stream>>>(out, count, ring.rank, round);
        must(ry_group_start(ring.comm));
        must(ry_send(ring.comm, out, count * sizeof *out, ring.next, 0, &options, nullptr));
        must(ry_recv(ring.comm, in, count * sizeof *in, ring.previous, 0, &options, nullptr));
        must(ry_group_end(ring.comm));
        verify<<<1, THREADS, 0, ring.stream>>>(in, count, ring.previous, round, ring.wrong);
    }
    return report(ring, ring.stream ? "messages on a stream" : "messages on the default stream",
                  count * sizeof *out);
}

static unsigned put_and_get(const ring &ring, unsigned *out, unsigned *in, size_t count)
{
    ry_options options = on_stream(ring.stream);
    ry_window *window;
    must(ry_window_create(ring.comm, in, count * sizeof *in, PATIENCE, &window));
    fill<<<1, THREADS, 0, ring.stream>>>(out, count, ring.rank, 7);
    must(ry_put(ring.comm, out, count * sizeof *out, window, ring.next, 0, &options, nullptr));
    must(cudaMemsetAsync(out, 0, count * sizeof *out, ring.stream));
    must(ry_get(ring.comm, out, count * sizeof *out, window, ring.next, 0, &options, nullptr));
    verify<<<1, THREADS, 0, ring.stream>>>(out, count, ring.rank, 7, ring.wrong);
    barrier(ring);
    verify<<<1, THREADS, 0, ring.stream>>>(in, count, ring.previous, 7, ring.wrong);
    must(ry_window_destroy(window, PATIENCE));
    return report(ring, "put and get on a stream", count * sizeof *out);
}

/* Gives up on a kernel that takes too long, and says how far its queue has come. */
static void await_kernel(const ring &ring, const volatile ry_queue *queue)
{
    using clock = std::chrono::steady_clock;
    const auto start = clock::now();
    const uint64_t first_seen = queue->now_ns;
    while (cudaStreamQuery(ring.stream) == cudaErrorNotReady) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        if (clock::now() - start > std::chrono::nanoseconds(2 * PATIENCE)) {
            const volatile ry_command *next = &queue->commands[queue->finished % queue->depth];
            fprintf(stderr,
                    "gpu: rank %d is stuck: %lu commands claimed, %lu finished, the next slot has "
                    "number %lu of kind %u; failure %lu; last drained after %.3f s\n",
                    ring.rank, queue->claimed, queue->finished, next->number, next->kind,
                    queue->failure, (queue->now_ns - first_seen) / 1e9);
            _Exit(1);
        }
    }
    printf("gpu: rank %d, %lu commands in %.3f s\n", ring.rank, queue->finished,
           std::chrono::duration<double>(clock::now() - start).count());
}

static unsigned from_a_kernel(const ring &ring, int threads, bool pinned)
{
    shared *mine;
    ry_window *window;
    ry_queue *queue;
    must(pinned ? cudaMallocHost(&mine, sizeof *mine) : cudaMalloc(&mine, sizeof *mine));
    must(cudaMemset(mine, 0, sizeof *mine));
    must(cudaDeviceSynchronize());
    must(ry_window_create(ring.comm, mine, sizeof *mine, PATIENCE, &window));
    must(ry_queue_create(ring.context, 64, &queue)); /* may be fewer slots than threads */
    converse<<<1, threads, 0, ring.stream>>>(queue, mine, ry_window_id(window), ring);
    must(cudaGetLastError());
    await_kernel(ring, queue);
    unsigned wrong =
        report(ring, pinned ? "from a kernel, pinned memory" : "from a kernel, GPU memory",
               threads * sizeof(unsigned));
    must(ry_queue_destroy(queue, PATIENCE));
    must(ry_window_destroy(window, PATIENCE));
    must(pinned ? cudaFreeHost(mine) : cudaFree(mine));
    return wrong;
}

int main()
{
    /* Loading a kernel at its first launch waits for every stream, a stalled one included. */
    setenv("CUDA_MODULE_LOADING", "EAGER", 0);

    ring ring = {};
    must(ry_context_create(nullptr, &ring.context));
    must(ry_comm_create(ring.context, &ring.comm));
    int ranks = ry_ranks(ring.context), gpus;
    ring.rank = ry_rank(ring.context);
    ring.next = (ring.rank + 1) % ranks;
    ring.previous = (ring.rank + ranks - 1) % ranks;

    unsigned *out, *in, wrong = 0;
    must(cudaGetDeviceCount(&gpus));
    must(cudaSetDevice(ring.rank % gpus));
    must(cudaMalloc(&out, MOST_WORDS * sizeof *out));
    must(cudaMalloc(&in, MOST_WORDS * sizeof *in));
    must(cudaMallocHost(&ring.wrong, sizeof *ring.wrong));
    *ring.wrong = 0;

    wrong += messages(ring, out, in, 100000);
    must(cudaStreamCreate(&ring.stream));
    const size_t counts[] = {1, 1000, 300001, MOST_WORDS};
    for (size_t count : counts) {
        wrong += messages(ring, out, in, count);
        wrong += put_and_get(ring, out, in, count);
    }
    for (bool pinned : {true, false})
        for (int threads : {1, 32, THREADS})
            wrong += from_a_kernel(ring, threads, pinned);

    barrier(ring);
    must(ry_context_destroy(ring.context));
    return wrong != 0;
}
