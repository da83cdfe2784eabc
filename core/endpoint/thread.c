#include "core/endpoint/thread.h"

#include "core/base/clock.h"
#include "core/base/numbers.h"
#include "core/base/signals.h"
#include "core/endpoint/endpoint.h"

#include <string.h>

#define IDLE_INTERVAL (10 * MILLISECOND)
#define BUSY_INTERVAL (50 * MICROSECOND)

/* False once it is time to stop. */
static bool rest(struct endpoint_thread *thread, uint64_t interval)
{
    struct timespec until = clock_timespec(clock_now() + interval);
    pthread_mutex_lock(&thread->lock);
    if (!thread->stop)
        pthread_cond_timedwait(&thread->stopping, &thread->lock, &until);
    bool stop = thread->stop;
    pthread_mutex_unlock(&thread->lock);
    return !stop;
}

static void *tend(void *argument)
{
    struct endpoint *endpoint = argument;
    struct endpoint_thread *thread = &endpoint->thread;
    for (uint64_t interval = IDLE_INTERVAL; rest(thread, interval);) {
        if (atomic_exchange_explicit(&thread->client_polled, false, memory_order_relaxed)) {
            atomic_store_explicit(&thread->tick_due, true, memory_order_relaxed);
            interval = IDLE_INTERVAL;
            continue;
        }
        endpoint_lock(endpoint);
        bool busy = endpoint_tend(endpoint);
        endpoint_unlock(endpoint);
        interval = busy ? BUSY_INTERVAL : smaller(4 * interval, IDLE_INTERVAL);
    }
    return NULL;
}

int endpoint_thread_start(struct endpoint *endpoint, struct cause *cause)
{
    struct endpoint_thread *thread = &endpoint->thread;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&thread->stopping, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&thread->lock, NULL);

    int error = thread_start_without_signals(&thread->id, tend, endpoint);
    if (error)
        return cause_set(cause, -error, "cannot start a thread: %s", strerror(error));
    thread->running = true;
    return 0;
}

void endpoint_thread_stop(struct endpoint *endpoint)
{
    struct endpoint_thread *thread = &endpoint->thread;
    if (!thread->running)
        return;
    pthread_mutex_lock(&thread->lock);
    thread->stop = true;
    pthread_cond_signal(&thread->stopping);
    pthread_mutex_unlock(&thread->lock);
    pthread_join(thread->id, NULL);
    pthread_cond_destroy(&thread->stopping);
    pthread_mutex_destroy(&thread->lock);
    thread->running = false;
}
