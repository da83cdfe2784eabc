/* A guest's threads. A pthread_t is the address of the simulated thread. */
#include "sim/guest/internal.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct thread_start {
    void *(*function)(void *);
    void *argument;
    bool counted;
};

static int *alive;

void guest_threads_start(void)
{
    alive = sim_alloc(sim_config()->ranks * sizeof *alive);
}

int guest_threads_alive(int rank)
{
    int count = alive[rank];
    for (const struct sim_thread *thread = process_of(rank)->threads; thread; thread = thread->next)
        count -= thread->awaited && !strcmp(thread->blocked_in, GUEST_WAITS_FOR_EVENTS);
    return count;
}

static _Noreturn void fake_pthread_exit(void *result)
{
    struct thread_start *launch = thread_current->argument;
    if (!launch)
        sim_fail(SIM_CRASH, "called pthread_exit in its caller's thread");
    locals_release();
    alive[sim_rank()] -= launch->counted;
    free(launch);
    thread_exit(result);
}

static void *begin(void *argument)
{
    const struct thread_start *launch = argument;
    fake_pthread_exit(launch->function(launch->argument));
}

static struct sim_thread *start(struct thread_start launch)
{
    alive[sim_rank()] += launch.counted;
    return thread_create(thread_current->process, begin,
                         memcpy(sim_alloc(sizeof launch), &launch, sizeof launch));
}

struct sim_thread *guest_thread_start(void *(*function)(void *), void *argument)
{
    return start((struct thread_start){function, argument, false});
}

static int fake_pthread_create(struct sim_thread **thread, const pthread_attr_t *attributes,
                               void *(*function)(void *), void *argument)
{
    (void)attributes;
    *thread = start((struct thread_start){function, argument, true});
    sim_preempt();
    return 0;
}

static int join_within(struct sim_thread *thread, void **result, sim_time timeout)
{
    if (!thread)
        return ESRCH;
    if (thread == thread_current)
        return EDEADLK;
    if (thread->state != THREAD_ENDED && !thread_wait(thread, "pthread_join", timeout))
        return ETIMEDOUT;
    if (result)
        *result = thread->result;
    return 0;
}

static int fake_pthread_join(struct sim_thread *thread, void **result)
{
    return join_within(thread, result, SIM_FOREVER);
}

static int fake_pthread_timedjoin_np(struct sim_thread *thread, void **result,
                                     const struct timespec *deadline)
{
    return join_within(thread, result, clock_until(CLOCK_REALTIME, deadline));
}

static int fake_pthread_tryjoin_np(struct sim_thread *thread, void **result)
{
    int error = join_within(thread, result, SIM_US);
    return error == ETIMEDOUT ? EBUSY : error;
}

static struct sim_thread *fake_pthread_self(void)
{
    return thread_current;
}

static int fake_sched_yield(void)
{
    sim_idle();
    sim_preempt();
    return 0;
}

static int fake_pthread_getname_np(struct sim_thread *thread, char *name, size_t size)
{
    snprintf(name, size, "thread %d", thread->number);
    return 0;
}

static int fake_sched_getaffinity(long who, size_t size, cpu_set_t *processors)
{
    (void)who;
    CPU_ZERO_S(size, processors);
    for (int processor = 0; processor < GUEST_PROCESSORS; processor++)
        CPU_SET_S(processor, size, processors);
    return 0;
}

static int succeed(void)
{
    return 0;
}

long guest_futex(uint32_t *word, int operation, uint32_t value, const struct timespec *time)
{
    int command = operation & FUTEX_CMD_MASK;
    if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET)
        return thread_notify(thread_current->process, word, (int)(value & INT32_MAX));
    if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET)
        sim_fail(SIM_UNSUPPORTED, "it uses futex operation %d, which the simulator lacks", command);
    clockid_t clock = operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    sim_time timeout = !time                   ? SIM_FOREVER
                       : command == FUTEX_WAIT ? clock_span(time)
                                               : clock_until(clock, time);
    errno = *word != value ? EAGAIN : ETIMEDOUT;
    return *word == value && thread_wait(word, "a futex", timeout ? timeout : 1) ? 0 : -1;
}

const struct sim_symbol thread_symbols[] = {
    FAKE(pthread_create),
    FAKE(pthread_exit),
    FAKE(pthread_join),
    FAKE(pthread_timedjoin_np),
    FAKE(pthread_tryjoin_np),
    FAKE(pthread_self),
    FAKE(pthread_getname_np),
    FAKE(sched_yield),
    FAKE_AS(pthread_yield, fake_sched_yield),
    FAKE(sched_getaffinity),
    FAKE_AS(pthread_getaffinity_np, fake_sched_getaffinity),
    /* These would act on the one real thread, which every rank shares. */
    FAKE_AS(pthread_detach, succeed),
    FAKE_AS(pthread_setname_np, succeed),
    FAKE_AS(pthread_setaffinity_np, succeed),
    FAKE_AS(pthread_setschedparam, succeed),
    FAKE_AS(pthread_sigmask, succeed),
    FAKE_AS(sigprocmask, succeed),
    FAKE_AS(sched_setaffinity, succeed),
    FAKE_AS(sched_getcpu, succeed),
    FAKE_AS(__pthread_register_cancel, succeed),
    FAKE_AS(__pthread_unregister_cancel, succeed),
    {NULL, NULL},
};
