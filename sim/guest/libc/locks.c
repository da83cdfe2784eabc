/* Locks for simulated threads. They keep their state in the guest's own objects, where all zeroes
 * means free as it does for the C library, whose initialisers therefore still serve. */
#include "sim/guest/internal.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

static int notify(const void *address, int most)
{
    return thread_current ? thread_notify(thread_current->process, address, most) : 0;
}

static void before_locking(void)
{
    thread_tick();
    sim_preempt();
}

static void after_unlocking(const void *lock)
{
    notify(lock, INT_MAX);
    thread_unlocked();
    sim_preempt();
}

/* How long a caller will wait: not at all, for ever, or until a deadline. */
struct wait_limit {
    const char *call;
    bool try;
    clockid_t clock;
    const struct timespec *deadline;
};

static int wait_for(const void *address, struct wait_limit limit)
{
    if (limit.try) {
        sim_idle();
        return EBUSY;
    }
    if (limit.deadline && (uint64_t)limit.deadline->tv_nsec >= SIM_SECOND)
        return EINVAL;
    sim_time timeout = limit.deadline ? clock_until(limit.clock, limit.deadline) : SIM_FOREVER;
    return thread_wait(address, limit.call, timeout ? timeout : 1) ? 0 : ETIMEDOUT;
}

/* Defines a lock's four ways to be taken. */
#define WAYS_TO_LOCK(take, plain, trying, timed, clocked)                                          \
    static int fake_##plain(void *lock)                                                            \
    {                                                                                              \
        return take(lock, (struct wait_limit){.call = #plain});                                    \
    }                                                                                              \
    static int fake_##trying(void *lock)                                                           \
    {                                                                                              \
        return take(lock, (struct wait_limit){.try = true});                                       \
    }                                                                                              \
    static int fake_##clocked(void *lock, clockid_t clock, const struct timespec *deadline)        \
    {                                                                                              \
        return take(lock, (struct wait_limit){#timed, false, clock, deadline});                    \
    }                                                                                              \
    static int fake_##timed(void *lock, const struct timespec *deadline)                           \
    {                                                                                              \
        return fake_##clocked(lock, CLOCK_REALTIME, deadline);                                     \
    }

static int mutex_kind(const pthread_mutex_t *mutex)
{
    return mutex->__data.__kind & 3;
}

static int take_mutex(pthread_mutex_t *mutex, struct wait_limit limit)
{
    before_locking();
    bool again = mutex->__data.__owner == sim_thread_id();
    if (again && mutex_kind(mutex) == PTHREAD_MUTEX_ERRORCHECK && !limit.try)
        return EDEADLK;
    while (mutex->__data.__owner && !(again && mutex_kind(mutex) == PTHREAD_MUTEX_RECURSIVE)) {
        int error = wait_for(mutex, limit);
        if (error)
            return error;
    }
    mutex->__data.__owner = sim_thread_id();
    mutex->__data.__count++;
    thread_current->locks_held++;
    return 0;
}

WAYS_TO_LOCK(take_mutex, pthread_mutex_lock, pthread_mutex_trylock, pthread_mutex_timedlock,
             pthread_mutex_clocklock)

static int release_mutex(pthread_mutex_t *mutex)
{
    int kind = mutex_kind(mutex);
    if (mutex->__data.__owner != sim_thread_id() &&
        (kind == PTHREAD_MUTEX_ERRORCHECK || kind == PTHREAD_MUTEX_RECURSIVE))
        return EPERM;
    if (mutex->__data.__count <= 1)
        mutex->__data.__owner = mutex->__data.__count = 0;
    else
        mutex->__data.__count--;
    return 0;
}

static int fake_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int error = release_mutex(mutex);
    if (!error)
        after_unlocking(mutex);
    return error;
}

static int fake_pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                       clockid_t clock, const struct timespec *deadline)
{
    int error = release_mutex(mutex);
    if (error)
        return error;
    notify(mutex, INT_MAX);
    thread_current->locks_held -= thread_current->locks_held > 0;
    error = wait_for(condition, (struct wait_limit){"pthread_cond_wait", false, clock, deadline});
    fake_pthread_mutex_lock(mutex);
    return error;
}

/* The C library would note the clock in a field that has moved between its releases. */
static int fake_pthread_cond_init(pthread_cond_t *condition, const pthread_condattr_t *attributes)
{
    clockid_t clock = CLOCK_REALTIME;
    if (attributes)
        pthread_condattr_getclock(attributes, &clock);
    memset(condition, 0, sizeof(pthread_cond_t));
    condition->__align = clock;
    return 0;
}

static int fake_pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                       const struct timespec *deadline)
{
    return fake_pthread_cond_clockwait(condition, mutex, (clockid_t)condition->__align, deadline);
}

static int fake_pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    return fake_pthread_cond_timedwait(condition, mutex, NULL);
}

static int fake_pthread_cond_signal(pthread_cond_t *condition)
{
    notify(condition, 1);
    sim_preempt();
    return 0;
}

static int fake_pthread_cond_broadcast(pthread_cond_t *condition)
{
    notify(condition, INT_MAX);
    sim_preempt();
    return 0;
}

/* Readers count up from 0, and a writer makes it -1. Spin locks are the same with no readers. */
static int take_counter(int *holders, bool shared, struct wait_limit limit)
{
    before_locking();
    while (shared ? *holders < 0 : *holders != 0) {
        int error = wait_for(holders, limit);
        if (error)
            return error;
    }
    *holders += shared ? 1 : -1;
    thread_current->locks_held++;
    return 0;
}

static int release_counter(int *holders)
{
    *holders = *holders > 0 ? *holders - 1 : 0;
    after_unlocking(holders);
    return 0;
}

static int take_shared(int *holders, struct wait_limit limit)
{
    return take_counter(holders, true, limit);
}

static int take_alone(int *holders, struct wait_limit limit)
{
    return take_counter(holders, false, limit);
}

WAYS_TO_LOCK(take_shared, pthread_rwlock_rdlock, pthread_rwlock_tryrdlock,
             pthread_rwlock_timedrdlock, pthread_rwlock_clockrdlock)
WAYS_TO_LOCK(take_alone, pthread_rwlock_wrlock, pthread_rwlock_trywrlock,
             pthread_rwlock_timedwrlock, pthread_rwlock_clockwrlock)

static int fake_pthread_spin_init(int *holders)
{
    return *holders = 0;
}

static int fake_pthread_spin_lock(int *holders)
{
    return take_alone(holders, (struct wait_limit){.call = "pthread_spin_lock"});
}

/* The C library keeps a semaphore's value in its first word too. */
static int take_semaphore(int *value, struct wait_limit limit)
{
    before_locking();
    while (!*value) {
        int error = wait_for(value, limit);
        if (error) {
            errno = error == EBUSY ? EAGAIN : error;
            return -1;
        }
    }
    --*value;
    return 0;
}

WAYS_TO_LOCK(take_semaphore, sem_wait, sem_trywait, sem_timedwait, sem_clockwait)

static int fake_sem_post(int *value)
{
    ++*value;
    notify(value, 1);
    sim_preempt();
    return 0;
}

struct barrier {
    unsigned needed, arrived;
};

static int fake_pthread_barrier_init(struct barrier *barrier, const void *unused, unsigned count)
{
    (void)unused;
    *barrier = (struct barrier){count, 0};
    return count ? 0 : EINVAL;
}

static int fake_pthread_barrier_wait(struct barrier *barrier)
{
    if (++barrier->arrived < barrier->needed) {
        thread_wait(barrier, "pthread_barrier_wait", SIM_FOREVER);
        return 0;
    }
    barrier->arrived = 0;
    notify(barrier, INT_MAX);
    return PTHREAD_BARRIER_SERIAL_THREAD;
}

static int succeed(void)
{
    return 0;
}

/* Guards a C++ static's initialisation. Compiled code tests `done` itself. */
struct guard {
    char done, busy;
};

static int fake___cxa_guard_acquire(struct guard *guard)
{
    while (guard->busy)
        thread_wait(guard, "a one-time initialisation", SIM_FOREVER);
    guard->busy = (char)!guard->done;
    return guard->busy;
}

static void fake___cxa_guard_abort(struct guard *guard)
{
    guard->busy = false;
    notify(guard, INT_MAX);
}

static void fake___cxa_guard_release(struct guard *guard)
{
    guard->done = true;
    fake___cxa_guard_abort(guard);
}

static void leave_once(struct guard **guard)
{
    fake___cxa_guard_abort(*guard);
}

static int fake_pthread_once(pthread_once_t *once, void (*function)(void))
{
    enum {
        LIBC_DONE = 2 /* libstdc++ may have been through it before its calls came here */
    };
    if (*once == LIBC_DONE || !fake___cxa_guard_acquire((struct guard *)once))
        return 0;
    /* std::call_once may throw, and then another caller gets a turn. */
    struct guard *guard __attribute__((cleanup(leave_once))) = (struct guard *)once;
    function();
    guard->done = LIBC_DONE;
    return 0;
}

const struct sim_symbol lock_symbols[] = {
    FAKE(pthread_mutex_lock),
    FAKE(pthread_mutex_trylock),
    FAKE(pthread_mutex_timedlock),
    FAKE(pthread_mutex_clocklock),
    FAKE(pthread_mutex_unlock),
    FAKE(pthread_cond_init),
    FAKE(pthread_cond_wait),
    FAKE(pthread_cond_timedwait),
    FAKE(pthread_cond_clockwait),
    FAKE(pthread_cond_signal),
    FAKE(pthread_cond_broadcast),
    FAKE(pthread_rwlock_rdlock),
    FAKE(pthread_rwlock_tryrdlock),
    FAKE(pthread_rwlock_timedrdlock),
    FAKE(pthread_rwlock_clockrdlock),
    FAKE(pthread_rwlock_wrlock),
    FAKE(pthread_rwlock_trywrlock),
    FAKE(pthread_rwlock_timedwrlock),
    FAKE(pthread_rwlock_clockwrlock),
    FAKE_AS(pthread_rwlock_unlock, release_counter),
    FAKE(pthread_spin_init),
    FAKE(pthread_spin_lock),
    FAKE_AS(pthread_spin_trylock, fake_pthread_rwlock_trywrlock),
    FAKE_AS(pthread_spin_unlock, release_counter),
    FAKE(sem_wait),
    FAKE(sem_trywait),
    FAKE(sem_timedwait),
    FAKE(sem_clockwait),
    FAKE(sem_post),
    FAKE(pthread_barrier_init),
    FAKE(pthread_barrier_wait),
    FAKE_AS(pthread_barrier_destroy, succeed),
    FAKE(pthread_once),
    FAKE(__cxa_guard_acquire),
    FAKE(__cxa_guard_abort),
    FAKE(__cxa_guard_release),
    {NULL, NULL},
};
