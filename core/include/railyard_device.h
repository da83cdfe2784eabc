/* One-sided access from a GPU kernel, through a queue that the host drains. docs/api.md is the
 * manual. This header needs no other of Railyard's, and none of CUDA's. Choose a back end:
 *
 *   -DRY_DEVICE_CUDA   device code, compiled by nvcc
 *   -DRY_DEVICE_C      plain C or C++ threads in the place of a kernel, as on the simulator
 *
 * Any number of threads may call at once. Commands take effect as those of one communicator do, in
 * the order in which they entered the queue. Results are the values of ry_result. The first command
 * that fails stops the queue: from then on every call returns its result. */
#ifndef RAILYARD_DEVICE_H
#define RAILYARD_DEVICE_H

#include <stddef.h>
#include <stdint.h>

#if defined(RY_DEVICE_CUDA) == defined(RY_DEVICE_C)
#error "define exactly one of RY_DEVICE_CUDA and RY_DEVICE_C before including railyard_device.h"
#elif defined(RY_DEVICE_CUDA) && !defined(__CUDACC__)
#error "RY_DEVICE_CUDA needs a CUDA compiler"
#endif

enum { /* mirrors of ry_result */
    RY_DEVICE_OK = 0,
    RY_DEVICE_TIMED_OUT = 2,
};

enum { /* mirrors of ry_atomic_op */
    RY_DEVICE_ADD = 0,
    RY_DEVICE_SWAP = 1,
    RY_DEVICE_COMPARE_SWAP = 2,
    RY_DEVICE_AND = 3,
    RY_DEVICE_OR = 4,
    RY_DEVICE_XOR = 5,
};

/* ---- The queue, shared with the host. Use the functions below instead. ---- */

enum {
    RY_COMMAND_PUT = 1,
    RY_COMMAND_GET = 2,
    RY_COMMAND_SIGNAL = 3,
    RY_COMMAND_FLUSH = 4,
    RY_COMMAND_BARRIER = 5,
    RY_COMMAND_ATOMIC32 = 6,
    RY_COMMAND_ATOMIC64 = 7,
};

struct ry_command {
    uint64_t number; /* its place in the queue, plus one; written last */
    uint32_t kind;
    uint32_t window;
    int64_t peer;
    uint64_t offset;
    uint64_t address;
    uint64_t length; /* or what a signal adds, or an atomic's operand */
    uint64_t atomic_op, compare;
};

struct ry_queue {
    uint64_t claimed; /* written by the device alone */
    uint64_t device_reserved[15];
    uint64_t finished; /* commands before this one are complete, and their slots free */
    uint64_t failure;
    uint64_t now_ns;    /* the host's clock, so that deadlines need none on the device */
    uint64_t lost_peer; /* a result, once signals may never come */
    uint64_t depth;     /* a power of two */
    struct ry_command *commands;
    void *host;
    uint64_t lost_rank; /* plus one, or 0 */
    uint64_t host_reserved[8];
};

#ifdef RY_DEVICE_CUDA

#define RY_DEVICE static __device__ inline

RY_DEVICE uint64_t ry_device_load(const uint64_t *word)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

RY_DEVICE void ry_device_store(uint64_t *word, uint64_t value)
{
    __threadfence_system();
    *(volatile uint64_t *)word = value;
}

RY_DEVICE uint64_t ry_device_claim(uint64_t *word)
{
    return atomicAdd((unsigned long long *)word, 1ULL);
}

RY_DEVICE void ry_device_pause(void)
{
    __nanosleep(1000); /* threads of a warp wait for each other here: sm_70 or later */
}

#else

#ifndef RY_DEVICE_PAUSE /* what a waiting thread does between two looks */
#include <sched.h>
#define RY_DEVICE_PAUSE() sched_yield()
#endif

#define RY_DEVICE static inline

RY_DEVICE uint64_t ry_device_load(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

RY_DEVICE void ry_device_store(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

RY_DEVICE uint64_t ry_device_claim(uint64_t *word)
{
    return __atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
}

RY_DEVICE void ry_device_pause(void)
{
    RY_DEVICE_PAUSE();
}

#endif

/* Waits until *word reaches `threshold` modulo 2^64, or *stop is set, or the time is up. */
RY_DEVICE int ry_device_await(struct ry_queue *queue, const uint64_t *word, uint64_t threshold,
                              const uint64_t *stop, int64_t timeout_ns)
{
    uint64_t start = timeout_ns > 0 ? ry_device_load(&queue->now_ns) : 0;
    for (;;) {
        int stopped = (int)ry_device_load(stop);
        int reached = (int64_t)(ry_device_load(word) - threshold) >= 0;
        int failure = (int)ry_device_load(&queue->failure);
        if (failure || reached)
            return failure;
        if (stopped)
            return stopped;
        if (timeout_ns >= 0 && ry_device_load(&queue->now_ns) - start >= (uint64_t)timeout_ns)
            return RY_DEVICE_TIMED_OUT;
        ry_device_pause();
    }
}

/* Waits for room while the queue is full. Returns the command's number, or 0 if it is stopped. */
RY_DEVICE uint64_t ry_device_post_atomic(struct ry_queue *queue, uint32_t kind, uint32_t window,
                                         int peer, size_t offset, const void *address,
                                         uint64_t length, int op, uint64_t compare)
{
    uint64_t place = ry_device_claim(&queue->claimed);
    if (ry_device_await(queue, &queue->finished, place + 1 - queue->depth, &queue->failure, -1))
        return 0;
    struct ry_command *command = &queue->commands[place & (queue->depth - 1)];
    command->kind = kind;
    command->window = window;
    command->peer = peer;
    command->offset = offset;
    command->address = (uint64_t)(uintptr_t)address;
    command->length = length;
    command->atomic_op = (uint64_t)op;
    command->compare = compare;
    ry_device_store(&command->number, place + 1);
    return place + 1;
}

RY_DEVICE uint64_t ry_device_post(struct ry_queue *queue, uint32_t kind, uint32_t window, int peer,
                                  size_t offset, const void *address, uint64_t length)
{
    return ry_device_post_atomic(queue, kind, window, peer, offset, address, length, 0, 0);
}

RY_DEVICE int ry_device_posted(struct ry_queue *queue, uint64_t number)
{
    return number ? RY_DEVICE_OK : (int)ry_device_load(&queue->failure);
}

/* ---- The calls. `window` is from ry_window_id. A negative timeout is no deadline. ---- */

/* `source` is global or pinned memory, and is reusable after a flush. What other threads wrote to
 * it needs their __threadfence_system() and a synchronisation with the caller first. */
RY_DEVICE int ry_device_put(struct ry_queue *queue, const void *source, size_t length,
                            uint32_t window, int peer, size_t offset)
{
    return ry_device_posted(
        queue, ry_device_post(queue, RY_COMMAND_PUT, window, peer, offset, source, length));
}

/* `destination` has the data after a flush. Read it as volatile if the kernel has read it before.
 */
RY_DEVICE int ry_device_get(struct ry_queue *queue, void *destination, size_t length,
                            uint32_t window, int peer, size_t offset)
{
    return ry_device_posted(
        queue, ry_device_post(queue, RY_COMMAND_GET, window, peer, offset, destination, length));
}

/* Adds to the peer's signal once the queue's earlier puts to that peer are visible. */
RY_DEVICE int ry_device_signal(struct ry_queue *queue, uint32_t window, int peer, size_t offset,
                               uint64_t add)
{
    return ry_device_posted(
        queue, ry_device_post(queue, RY_COMMAND_SIGNAL, window, peer, offset, NULL, add));
}

/* `op` is RY_DEVICE_ADD and so on. `previous` is null, or global or pinned memory that has the old
 * value after a flush, as for a get. */
RY_DEVICE int ry_device_atomic32(struct ry_queue *queue, int op, uint32_t operand, uint32_t compare,
                                 uint32_t *previous, uint32_t window, int peer, size_t offset)
{
    return ry_device_posted(queue, ry_device_post_atomic(queue, RY_COMMAND_ATOMIC32, window, peer,
                                                         offset, previous, operand, op, compare));
}

RY_DEVICE int ry_device_atomic64(struct ry_queue *queue, int op, uint64_t operand, uint64_t compare,
                                 uint64_t *previous, uint32_t window, int peer, size_t offset)
{
    return ry_device_posted(queue, ry_device_post_atomic(queue, RY_COMMAND_ATOMIC64, window, peer,
                                                         offset, previous, operand, op, compare));
}

/* After RY_PEER_LOST: the first rank that was lost. Otherwise -1. */
RY_DEVICE int ry_device_lost_rank(struct ry_queue *queue)
{
    return (int)ry_device_load(&queue->lost_rank) - 1;
}

/* Waits until `signal`, an address in one of this rank's windows, has reached `threshold`. */
RY_DEVICE int ry_device_wait(struct ry_queue *queue, const uint64_t *signal, uint64_t threshold,
                             int64_t timeout_ns)
{
    return ry_device_await(queue, signal, threshold, &queue->lost_peer, timeout_ns);
}

/* Waits until the queue's earlier commands are complete, and visible at `peer` (-1: at all). */
RY_DEVICE int ry_device_flush(struct ry_queue *queue, int peer, int64_t timeout_ns)
{
    uint64_t number = ry_device_post(queue, RY_COMMAND_FLUSH, 0, peer, 0, NULL, 0);
    return ry_device_await(queue, &queue->finished, number, &queue->failure, timeout_ns);
}

/* Flushes, and waits for every rank's barrier. One thread of each rank calls it. */
RY_DEVICE int ry_device_barrier(struct ry_queue *queue, int64_t timeout_ns)
{
    uint64_t number = ry_device_post(queue, RY_COMMAND_BARRIER, 0, -1, 0, NULL, 0);
    return ry_device_await(queue, &queue->finished, number, &queue->failure, timeout_ns);
}

#endif
