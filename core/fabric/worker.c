#include "core/fabric/worker.h"

#include "core/base/clock.h"
#include "core/base/signals.h"

#include <rdma/fi_rma.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Longer than a stripe takes on a link that needs workers. */
#define IDLE_TIME (2 * MILLISECOND)

enum {
    RING_SIZE = 256,
    CACHE_LINE = 64,
    POLLS_TO_STALL = 32,
};

/* One thread adds, and one takes. The counts wrap. */
struct ring_counts {
    _Alignas(CACHE_LINE) atomic_uint added;
    _Alignas(CACHE_LINE) atomic_uint taken;
};

struct kept_completion {
    struct fi_cq_data_entry entry;
    int error;
};

/* The arrays keep what each thread writes on cache lines of its own. */
struct worker {
    struct ring_counts ordered, reported;
    struct nic nic;
    pthread_t thread;
    atomic_bool awake, wanted;
    bool stopped;
    atomic_int breakage; /* of the completion queue */
    cpu_set_t cpus;
    /* Guards the NIC. The thread lets go of it when it is `wanted`. */
    pthread_mutex_t lock;
    pthread_cond_t woken;
    atomic_uint steps;
    struct write_order orders[RING_SIZE];
    unsigned polls, steps_seen; /* the owner's */
    bool stalled;
    struct kept_completion reports[RING_SIZE];
};

static unsigned ring_count(struct ring_counts *ring)
{
    return atomic_load_explicit(&ring->added, memory_order_acquire) -
           atomic_load_explicit(&ring->taken, memory_order_acquire);
}

static unsigned place_of(atomic_uint *end)
{
    return atomic_load_explicit(end, memory_order_relaxed) % RING_SIZE;
}

static void advance(atomic_uint *end)
{
    atomic_store_explicit(end, atomic_load_explicit(end, memory_order_relaxed) + 1,
                          memory_order_release);
}

static void report(struct worker *worker, struct fi_cq_data_entry entry, int error)
{
    worker->reports[place_of(&worker->reported.added)] = (struct kept_completion){entry, error};
    advance(&worker->reported.added);
}

static int post(const struct write_order *order)
{
    return (int)fi_writedata(order->port, order->start, order->size, NULL, order->completion_data,
                             order->to, order->address, order->key, order->operation);
}

static bool post_order(struct worker *worker)
{
    if (ring_count(&worker->ordered) == 0)
        return false;
    const struct write_order *order = &worker->orders[place_of(&worker->ordered.taken)];
    int error = post(order);
    if (error)
        report(worker, (struct fi_cq_data_entry){.op_context = order->operation}, error);
    advance(&worker->ordered.taken);
    return true;
}

static bool read_completions(struct worker *worker)
{
    struct fi_cq_data_entry entries[NIC_POLL_BATCH];
    ssize_t count = fi_cq_read(worker->nic.queue, entries, NIC_POLL_BATCH);
    for (ssize_t i = 0; i < count; i++)
        report(worker, entries[i], 0);
    if (count >= 0 || count == -FI_EAGAIN)
        return count > 0;
    int error = count == -FI_EAVAIL ? nic_read_error(&worker->nic, entries) : (int)count;
    if (count != -FI_EAVAIL || error == -FI_EOVERRUN)
        worker->breakage = error;
    else if (error)
        report(worker, entries[0], error);
    return !worker->breakage;
}

static bool can_report(struct worker *worker)
{
    return ring_count(&worker->reported) < RING_SIZE - NIC_POLL_BATCH;
}

/* With the lock held. Returns whether anything happened. */
static bool step(struct worker *worker)
{
    if (worker->breakage || !can_report(worker))
        return false;
    bool posted = post_order(worker);
    return read_completions(worker) || posted;
}

/* It yields whenever it finds nothing, since it may share a processor with the thread that it waits
 * for. That costs it its turn on a busy machine, and worker_poll then does the work. */
static void *work(void *argument)
{
    struct worker *worker = argument;
    sched_setaffinity(0, sizeof worker->cpus, &worker->cpus);
    pthread_mutex_lock(&worker->lock);
    for (uint64_t busy_at = clock_now(); !worker->stopped;) {
        if (!worker->awake) {
            pthread_cond_wait(&worker->woken, &worker->lock);
            busy_at = clock_now();
            continue;
        }
        bool busy = step(worker);
        atomic_fetch_add_explicit(&worker->steps, 1, memory_order_relaxed);
        if (busy)
            busy_at = clock_now();
        else if (clock_now() - busy_at >= IDLE_TIME)
            worker->awake = false;
        if (busy && !worker->wanted)
            continue;
        pthread_mutex_unlock(&worker->lock);
        do
            sched_yield();
        while (worker->wanted);
        pthread_mutex_lock(&worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

struct nic *worker_open(const struct nic *like, const cpu_set_t *cpus)
{
    struct worker *worker = aligned_alloc(CACHE_LINE, sizeof *worker);
    if (!worker)
        return NULL;
    *worker = (struct worker){
        .cpus = *cpus, .lock = PTHREAD_MUTEX_INITIALIZER, .woken = PTHREAD_COND_INITIALIZER};
    struct cause ignored;
    if (nic_open(&worker->nic, like->provider, like->info, like->written, like->context,
                 &ignored) == 0) {
        worker->nic.worker = worker;
        if (thread_start_without_signals(&worker->thread, work, worker) == 0)
            return &worker->nic;
        nic_close(&worker->nic);
    }
    free(worker);
    return NULL;
}

void worker_hold(struct worker *worker)
{
    worker->wanted = true;
    pthread_mutex_lock(&worker->lock);
}

void worker_release(struct worker *worker)
{
    pthread_mutex_unlock(&worker->lock);
    worker->wanted = false;
}

void worker_stop(struct worker *worker)
{
    if (worker->stopped)
        return;
    worker_hold(worker);
    worker->stopped = true;
    worker->awake = false;
    worker->ordered.taken = worker->ordered.added;
    worker_release(worker);
    pthread_cond_signal(&worker->woken);
    pthread_join(worker->thread, NULL);
}

void worker_close(struct worker *worker)
{
    worker_stop(worker);
    nic_close(&worker->nic);
    pthread_cond_destroy(&worker->woken);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}

void worker_wake(struct worker *worker)
{
    if (worker->awake || worker->stopped)
        return;
    worker_hold(worker);
    worker->awake = true;
    worker_release(worker);
    pthread_cond_signal(&worker->woken);
}

/* An order that comes just as the thread falls asleep is posted by the next poll. */
int worker_write(struct worker *worker, const struct write_order *order, bool may_queue)
{
    if (may_queue && (order->size >= WORKER_BYTES_LEAST || worker->awake)) {
        if (ring_count(&worker->ordered) == RING_SIZE)
            return -EAGAIN;
        worker->orders[place_of(&worker->ordered.added)] = *order;
        advance(&worker->ordered.added);
        worker_wake(worker);
        return 0;
    }
    /* In order, since a stripe's age is judged by its place in the socket. */
    worker_hold(worker);
    while (can_report(worker) && post_order(worker))
        continue;
    int error = ring_count(&worker->ordered) ? -EAGAIN : post(order);
    worker_release(worker);
    return error;
}

/* Whether the thread has finished no step of late. If its lock is free too, it is not running. */
static bool is_stalled(struct worker *worker)
{
    if (!worker->stalled && ++worker->polls % POLLS_TO_STALL)
        return false;
    unsigned steps = atomic_load_explicit(&worker->steps, memory_order_relaxed);
    worker->stalled = steps == worker->steps_seen;
    worker->steps_seen = steps;
    return worker->stalled;
}

int worker_poll(struct worker *worker, bool expecting)
{
    if (expecting && (!worker->awake || is_stalled(worker)) &&
        pthread_mutex_trylock(&worker->lock) == 0) {
        step(worker);
        pthread_mutex_unlock(&worker->lock);
    }
    unsigned count = ring_count(&worker->reported);
    for (unsigned i = 0; i < count; i++) {
        struct kept_completion done = worker->reports[place_of(&worker->reported.taken)];
        advance(&worker->reported.taken);
        if (done.error)
            nic_dispatch_error(&worker->nic, &done.entry, done.error);
        else
            nic_dispatch(&worker->nic, &done.entry, 1);
    }
    return count ? (int)count : worker->breakage;
}
