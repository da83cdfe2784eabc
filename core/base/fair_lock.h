/* A mutex that starves nobody. A thread that polls takes a plain mutex back, again and again,
 * before a waiter has woken. Here whoever has waited a millisecond goes next. */
#ifndef RAILYARD_CORE_BASE_FAIR_LOCK_H
#define RAILYARD_CORE_BASE_FAIR_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct fair_lock {
    pthread_mutex_t mutex;
    pthread_mutex_t turnstile; /* held by the thread that goes next */
    atomic_bool promised;      /* to that thread */
};

#define FAIR_LOCK_INITIALIZER                                                                      \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, false                                \
    }

void fair_lock_destroy(struct fair_lock *lock);
/* For fair_lock_take. */
void fair_lock_wait(struct fair_lock *lock);

static inline void fair_lock_take(struct fair_lock *lock)
{
    if (atomic_load_explicit(&lock->promised, memory_order_relaxed) ||
        pthread_mutex_trylock(&lock->mutex) != 0)
        fair_lock_wait(lock);
}

static inline void fair_lock_release(struct fair_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}

#endif
