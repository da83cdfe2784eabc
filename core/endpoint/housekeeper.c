#include "core/endpoint/housekeeper.h"

#include "core/base/clock.h"
#include "core/base/numbers.h"
#include "core/endpoint/endpoint.h"

#include <signal.h>
#include <string.h>

#define IDLE_INTERVAL (10 * MILLISECOND)
#define BUSY_INTERVAL (50 * MICROSECOND)

/* False once it is time to stop. */
static bool rest(struct housekeeper *housekeeper, uint64_t interval)
{
    struct timespec until = clock_timespec(clock_now() + interval);
    pthread_mutex_lock(&housekeeper->lock);
    if (!housekeeper->stop)
        pthread_cond_timedwait(&housekeeper->stopping, &housekeeper->lock, &until);
    bool stop = housekeeper->stop;
    pthread_mutex_unlock(&housekeeper->lock);
    return !stop;
}

static void *keep_house(void *argument)
{
    struct endpoint *endpoint = argument;
    struct housekeeper *housekeeper = &endpoint->housekeeper;
    for (uint64_t interval = IDLE_INTERVAL; rest(housekeeper, interval);) {
        if (atomic_exchange_explicit(&housekeeper->client_polled, false, memory_order_relaxed)) {
            atomic_store_explicit(&housekeeper->tick_due, true, memory_order_relaxed);
            interval = IDLE_INTERVAL;
            continue;
        }
        endpoint_lock(endpoint);
        bool busy = endpoint_keep_house(endpoint);
        endpoint_unlock(endpoint);
        interval = busy ? BUSY_INTERVAL : smaller(4 * interval, IDLE_INTERVAL);
    }
    return NULL;
}

int housekeeper_start(struct endpoint *endpoint, struct cause *cause)
{
    struct housekeeper *housekeeper = &endpoint->housekeeper;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&housekeeper->stopping, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&housekeeper->lock, NULL);

    /* The application's signals are for its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&housekeeper->thread, NULL, keep_house, endpoint);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return cause_set(cause, -error, "cannot start a thread: %s", strerror(error));
    housekeeper->running = true;
    return 0;
}

void housekeeper_stop(struct endpoint *endpoint)
{
    struct housekeeper *housekeeper = &endpoint->housekeeper;
    if (!housekeeper->running)
        return;
    pthread_mutex_lock(&housekeeper->lock);
    housekeeper->stop = true;
    pthread_cond_signal(&housekeeper->stopping);
    pthread_mutex_unlock(&housekeeper->lock);
    pthread_join(housekeeper->thread, NULL);
    pthread_cond_destroy(&housekeeper->stopping);
    pthread_mutex_destroy(&housekeeper->lock);
    housekeeper->running = false;
}
