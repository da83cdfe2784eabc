#include "core/base/fair_lock.h"

#include "core/base/clock.h"

/* Handing over at every turn would cost two busy threads a sleep each time. */
#define PATIENCE MILLISECOND

void fair_lock_destroy(struct fair_lock *lock)
{
    pthread_mutex_destroy(&lock->turnstile);
    pthread_mutex_destroy(&lock->mutex);
}

void fair_lock_wait(struct fair_lock *lock)
{
    if (atomic_load(&lock->promised)) {
        pthread_mutex_lock(&lock->turnstile);
        pthread_mutex_unlock(&lock->turnstile);
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timespec until =
        clock_timespec((uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec + PATIENCE);
    if (pthread_mutex_timedlock(&lock->mutex, &until) == 0)
        return;

    pthread_mutex_lock(&lock->turnstile);
    atomic_store(&lock->promised, true);
    pthread_mutex_lock(&lock->mutex);
    atomic_store(&lock->promised, false);
    pthread_mutex_unlock(&lock->turnstile);
}
