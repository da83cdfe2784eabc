/* A kernel on NCCL's device API puts and signals between two processes, and checks every word
 * before it ends. Releases that have them add gets, and a put from the host. Both use GPU 0 and
 * claim a host each, so all goes through the net plugin. scripts/gpu/gin builds and runs it. */
#include <nccl.h>
#include <nccl_device.h>

#include <cstdio>
#include <cstdlib>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(call)                                                                                 \
    do {                                                                                           \
        if (int status = (call)) {                                                                 \
            fprintf(stderr, "line %d: %s gave %d\n", __LINE__, #call, status);                     \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

constexpr int BLOCKS = 4, ROUNDS = 12, CREDIT = 3;
constexpr size_t MOST_WORDS = 1 << 20, BYTES = BLOCKS * MOST_WORDS * sizeof(uint32_t);

struct tally {
    unsigned long long checked, wrong;
};

__device__ static uint32_t pattern(int rank, int round, size_t index)
{
    return (uint32_t)index * 2654435761U + round * 977 + blockIdx.x * 31 + rank + 1;
}

__device__ static void check(const volatile uint32_t *words, size_t count, int rank, int round,
                             tally *total)
{
    unsigned long long checked = 0, wrong = 0;
    for (size_t i = threadIdx.x; i < count; i += blockDim.x, checked++)
        wrong += words[i] != pattern(rank, round, i);
    atomicAdd(&total->checked, checked);
    atomicAdd(&total->wrong, wrong);
}

/* Each block has a context, a slice, a counter and two signals: "arrived" and "read". */
__global__ static void exchange(ncclDevComm comm, ncclWindow_t outbox, ncclWindow_t inbox,
                                tally *total)
{
    ncclGin gin(comm, blockIdx.x);
    ncclTeam world = ncclTeamWorld(comm);
    int peer = 1 - comm.rank;
    uint32_t arrived = blockIdx.x, read = BLOCKS + blockIdx.x;
    size_t slice = blockIdx.x * MOST_WORDS * sizeof(uint32_t);
    auto *out = (uint32_t *)ncclGetLocalPointer(outbox, slice);
    auto *in = (volatile uint32_t *)ncclGetLocalPointer(inbox, slice);
    for (int round = 0; round < ROUNDS; round++) {
        size_t words = round % 6 ? MOST_WORDS >> 4 * (5 - round % 6) : 2;
        size_t head = (words - 1) * sizeof(uint32_t);
        for (size_t i = threadIdx.x; i < words; i += blockDim.x)
            out[i] = pattern(comm.rank, round, i);
        __threadfence_system();
        __syncthreads();
        /* The signal rides on the last word, and must wait for the larger put before it. */
        if (threadIdx.x == 0) {
            gin.put(world, peer, inbox, slice, outbox, slice, head, ncclGin_None{},
                    ncclGin_CounterInc{blockIdx.x});
            gin.put(world, peer, inbox, slice + head, outbox, slice + head, sizeof(uint32_t),
                    ncclGin_SignalInc{arrived});
        }
        gin.waitSignal(ncclCoopCta(), arrived, round + 1);
        check(in, words, peer, round, total);
        gin.waitCounter(ncclCoopCta(), blockIdx.x, round + 1);
        gin.flush(ncclCoopCta());
        __syncthreads();
        if (threadIdx.x == 0)
            gin.signal(world, peer, ncclGin_SignalAdd{read, CREDIT});
        gin.waitSignal(ncclCoopCta(), read, CREDIT * (round + 1));
    }
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 30, 3)
    /* The peer's inbox holds what this block sent last. */
    for (size_t i = threadIdx.x; i < MOST_WORDS; i += blockDim.x)
        out[i] = 0;
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x == 0)
        gin.get(world, peer, inbox, slice, outbox, slice, MOST_WORDS * sizeof(uint32_t));
    __syncthreads();
    gin.flush(ncclCoopCta());
    __syncthreads();
    check((volatile uint32_t *)out, MOST_WORDS, comm.rank, ROUNDS - 1, total);
#endif
    if (threadIdx.x == 0)
        gin.signal(world, peer, ncclGin_SignalInc{arrived});
    gin.waitSignal(ncclCoopCta(), arrived, ROUNDS + 1);
    gin.flush(ncclCoopCta());
    if (threadIdx.x == 0 &&
        (gin.readSignal(arrived) != ROUNDS + 1 || gin.readSignal(read) != CREDIT * ROUNDS))
        atomicAdd(&total->wrong, 1ULL);
}

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 29, 7)
static bool put_from_host(ncclComm_t comm, int rank, void *boxes[2], ncclWindow_t inbox,
                          cudaStream_t stream)
{
    static unsigned char seen[BYTES];
    ncclWaitSignalDesc_t arrival = {1, 1 - rank, 0, 0};
    MUST(cudaMemsetAsync(boxes[0], 7 + rank, BYTES, stream));
    MUST(ncclPutSignal(boxes[0], BYTES, ncclUint8, 1 - rank, inbox, 0, 0, 0, 0, comm, stream));
    MUST(ncclWaitSignal(1, &arrival, comm, stream));
    MUST(cudaStreamSynchronize(stream));
    MUST(cudaMemcpy(seen, boxes[1], BYTES, cudaMemcpyDeviceToHost));
    size_t wrong = 0;
    for (size_t i = 0; i < BYTES; i++)
        wrong += seen[i] != 8 - rank;
    printf("rank %d: ncclPutSignal brought %zu bytes, and %zu were wrong\n", rank, BYTES, wrong);
    return wrong == 0;
}
#endif

static bool run_rank(int rank, ncclUniqueId id)
{
    ncclComm_t comm;
    MUST(cudaSetDevice(0));
    MUST(ncclCommInitRank(&comm, 2, id, rank));
    void *boxes[2];
    ncclWindow_t windows[2];
    for (int i = 0; i < 2; i++) {
        MUST(ncclMemAlloc(&boxes[i], BYTES));
        MUST(cudaMemset(boxes[i], 0, BYTES));
        MUST(cudaDeviceSynchronize());
        MUST(ncclCommWindowRegister(comm, boxes[i], BYTES, &windows[i], NCCL_WIN_COLL_SYMMETRIC));
    }
#ifdef NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER
    ncclDevCommRequirements needs = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
#else
    ncclDevCommRequirements needs = {};
#endif
    needs.ginForceEnable = true;
    needs.ginSignalCount = 2 * BLOCKS;
    needs.ginCounterCount = BLOCKS;
    ncclDevComm device_comm;
    MUST(ncclDevCommCreate(comm, &needs, &device_comm));

    tally *total, seen;
    cudaStream_t stream;
    MUST(cudaMalloc(&total, sizeof *total));
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    MUST(cudaMemsetAsync(total, 0, sizeof *total, stream));
    exchange<<<BLOCKS, 256, 0, stream>>>(device_comm, windows[0], windows[1], total);
    MUST(cudaGetLastError());
    MUST(cudaStreamSynchronize(stream));
    MUST(cudaMemcpy(&seen, total, sizeof seen, cudaMemcpyDeviceToHost));
    printf("rank %d: its kernel checked %llu words, and %llu were wrong\n", rank, seen.checked,
           seen.wrong);
    bool right = seen.checked > 0 && seen.wrong == 0;
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 29, 7)
    right &= put_from_host(comm, rank, boxes, windows[1], stream);
#endif

    ncclResult_t late;
    MUST(ncclCommGetAsyncError(comm, &late) ?: late);
    MUST(ncclDevCommDestroy(comm, &device_comm));
    for (int i = 0; i < 2; i++) {
        MUST(ncclCommWindowDeregister(comm, windows[i]));
        MUST(ncclMemFree(boxes[i]));
    }
    MUST(ncclCommDestroy(comm));
    return right;
}

int main()
{
    int ends[2], status = 0;
    MUST(pipe(ends));
    pid_t child = fork();
    int rank = child == 0;
    alarm(25);
    setvbuf(stdout, NULL, _IOLBF, 0);
    setenv("NCCL_HOSTID", rank ? "railyard-rank-1" : "railyard-rank-0", 1);
    ncclUniqueId id;
    if (rank == 0)
        MUST(ncclGetUniqueId(&id));
    MUST((rank ? read(ends[0], &id, sizeof id) : write(ends[1], &id, sizeof id)) != sizeof id);
    bool right = run_rank(rank, id);
    if (rank == 0)
        waitpid(child, &status, 0);
    return !right || status;
}
