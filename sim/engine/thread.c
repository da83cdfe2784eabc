#include "sim/engine/thread.h"

#include "common/random.h"
#include "sim/engine/lookahead.h"
#include "sim/engine/timers.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define LONGEST_SLICE (3 * SIM_MS)

/* The C++ runtime's record of the exceptions in flight on this operating-system thread. */
struct exceptions {
    void *caught;
    unsigned uncaught;
};
struct exceptions *__cxa_get_globals(void);

volatile uint64_t thread_calls;
sim_time thread_rival_due;

static struct sim_process *processes;
static int processes_left, threads_made;
static struct sim_thread **ready;
static size_t ready_count;
static struct sim_random turns;
static struct exceptions *exceptions;
static void (*release_devices)(int rank);

static char **copy_environment(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    /* Rounded up, so that one more variable does not move the rest of the heap. */
    char **copy = sim_alloc((count / 512 + 1) * 512 * sizeof *copy);
    return count ? memcpy(copy, environ, count * sizeof *copy) : copy;
}

void threads_start(void (*release)(int rank))
{
    release_devices = release;
    processes_left = sim_config()->ranks;
    processes = sim_alloc(processes_left * sizeof *processes);
    for (int rank = 0; rank < processes_left; rank++)
        processes[rank] = (struct sim_process){.rank = rank,
                                               .host = sim_host_of(rank),
                                               .environment = copy_environment(),
                                               .random = sim_random_stream("threads", rank)};
    environ = copy_environment(); /* a guest's setenv may free the array that was there */
    turns = sim_random_stream("turns", 0);
    exceptions = __cxa_get_globals();
}

struct sim_process *process_of(int rank)
{
    return &processes[rank];
}

/* Hosts that run ahead would draw from `turns` in another order, so there each draws its own lot.
 */
static void make_ready(struct sim_thread *thread)
{
    size_t place = ready_count++;
    if (lookahead_is_on()) {
        uint64_t who = (uint64_t)thread->number << 32 | thread->process->rank;
        thread->lot = random_mix(random_mix(turns.state, sim_now()), who);
        for (; place && ready[place - 1]->lot > thread->lot; place--)
            ready[place] = ready[place - 1];
    }
    ready[place] = thread;
}

static void set_runnable(struct sim_thread *thread, enum thread_state state)
{
    thread->state = state;
    if (thread_current && thread_current != thread && thread_current->process == thread->process)
        thread_rival_due = 0;
}

void thread_resume(struct sim_thread *thread)
{
    if (thread->state == THREAD_READY || thread->state == THREAD_ENDED)
        return;
    thread->awaited = NULL;
    if (!timers_in_step_with(thread->process->host)) {
        thread_resume_after(thread, 0);
        return;
    }
    sim_timer_stop(&thread->timer);
    set_runnable(thread, THREAD_READY);
    make_ready(thread);
}

static void resume_now(struct sim_timer *timer)
{
    thread_resume(SIM_CONTAINER(timer, struct sim_thread, timer));
}

void thread_resume_after(struct sim_thread *thread, sim_time delay)
{
    set_runnable(thread, THREAD_BUSY);
    sim_timer_start_on(thread->process->host, &thread->timer, delay, resume_now);
}

static void time_out(struct sim_timer *timer)
{
    struct sim_thread *thread = SIM_CONTAINER(timer, struct sim_thread, timer);
    thread->timed_out = true;
    thread_resume(thread);
}

static void begin(void)
{
    thread_exit(thread_current->function(thread_current->argument));
}

struct sim_thread *thread_create(struct sim_process *process, void *(*function)(void *),
                                 void *argument)
{
    struct sim_thread *thread = sim_alloc(sizeof *thread);
    *thread = (struct sim_thread){.process = process,
                                  .next = process->threads,
                                  .state = THREAD_BLOCKED,
                                  .id = ++threads_made,
                                  .number = process->threads ? process->threads->number + 1 : 0,
                                  .quiet_since = sim_now(),
                                  .function = function,
                                  .argument = argument};
    process->threads = thread;
    ready = sim_resize(ready, threads_made * sizeof *ready);
    fiber_init(&thread->fiber, begin);
    thread_resume(thread);
    return thread;
}

void thread_exit(void *result)
{
    struct sim_thread *self = thread_current, **link = &self->process->threads;
    while (*link && *link != self)
        link = &(*link)->next;
    if (*link)
        *link = self->next;
    self->result = result;
    self->state = THREAD_ENDED;
    thread_notify(self->process, self, INT_MAX);
    fiber_suspend(true);
    __builtin_unreachable();
}

void *thread_join(struct sim_thread *thread)
{
    while (thread->state != THREAD_ENDED)
        thread_wait(thread, "pthread_join", SIM_FOREVER);
    return thread->result;
}

static bool switch_away(struct sim_thread *self, enum thread_state state, sim_time timeout)
{
    int error = errno;
    struct exceptions own = *exceptions;
    *exceptions = (struct exceptions){0};
    self->state = state;
    self->timed_out = false;
    sim_timer_start(&self->timer, timeout, time_out);
    fiber_suspend(false);
    *exceptions = own;
    errno = error;
    return !self->timed_out;
}

bool thread_suspend(enum thread_state state, sim_time timeout)
{
    struct sim_thread *self = thread_current;
    thread_calls++;
    self->busy_until = sim_now() + self->debt;
    bool alone = !ready_count && !self->process->stalled_until && !self->process->starved_by &&
                 !self->process->depth && timers_skip(timeout);
    bool resumed = !alone && switch_away(self, state, timeout);
    self->debt = self->busy_until > sim_now() ? self->busy_until - sim_now() : 0;
    return resumed;
}

bool thread_wait(const void *address, const char *call, sim_time timeout)
{
    struct sim_thread *self = thread_current;
    self->awaited = address;
    self->blocked_in = call;
    bool notified = thread_suspend(THREAD_BLOCKED, timeout);
    self->awaited = NULL;
    self->quiet_since = sim_now();
    self->quiet_work = self->rests_owed = 0;
    return notified;
}

static struct sim_thread *choose_waiter(struct sim_process *process, const void *address)
{
    struct sim_thread *chosen = NULL;
    uint64_t seen = 0;
    for (struct sim_thread *thread = process->threads; thread; thread = thread->next)
        if (thread->awaited == address && (!seen++ || !sim_random_below(&process->random, seen)))
            chosen = thread;
    return chosen;
}

int thread_notify(struct sim_process *process, const void *address, int most)
{
    int count = 0;
    for (struct sim_thread *waiter; count < most && (waiter = choose_waiter(process, address));
         count++)
        thread_resume(waiter);
    return count;
}

void process_end(struct sim_process *process)
{
    release_devices(process->rank);
    process->ended = true;
    processes_left--;
    /* Their stacks stay mapped: the fabric may still hold buffers that lie there. */
    for (struct sim_thread *thread = process->threads; thread; thread = thread->next) {
        sim_timer_stop(&thread->timer);
        thread->state = THREAD_ENDED;
    }
    process->threads = NULL;
    sim_config()->rank_ended(process->rank);
    if (thread_current && thread_current->process == process)
        thread_exit(NULL);
}

void sim_starve(int rank, sim_time longest)
{
    process_of(rank)->starved_by = longest;
}

/* Most are far shorter than the longest. */
static sim_time skewed(struct sim_random *random, sim_time longest)
{
    sim_time bound = longest >> sim_random_below(random, 8);
    return 1 + sim_random_below(random, bound + 1);
}

/* How long the thread has to wait for a processor. */
static sim_time hold_up(struct sim_thread *thread)
{
    struct sim_process *process = thread->process;
    if (process->stalled_until > sim_now())
        return process->stalled_until - sim_now();
    if (!process->starved_by || sim_now() < thread->slice_end)
        return process->depth ? priorities_wait(thread) : 0;
    sim_time wait = skewed(&process->random, process->starved_by);
    thread->slice_end = sim_now() + wait + skewed(&process->random, LONGEST_SLICE);
    return wait;
}

static sim_time rival_due(const struct sim_thread *self)
{
    sim_time due = SIM_FOREVER;
    for (const struct sim_thread *other = self->process->threads; other; other = other->next) {
        if (other == self)
            continue;
        bool is_runnable = other->state == THREAD_READY || other->state == THREAD_BUSY;
        due = is_runnable ? 0 : MIN(due, timers_due(&other->timer));
    }
    return due;
}

static void run(struct sim_thread *thread)
{
    struct sim_process *process = thread->process;
    timers_host = process->host;
    sim_time wait = hold_up(thread);
    if (wait) {
        thread->state = THREAD_STALLED;
        sim_timer_start(&thread->timer, wait, resume_now);
        return;
    }
    process->stalled_until = 0;

    char **outside = environ;
    environ = process->environment;
    thread_current = thread;
    thread_rival_due = rival_due(thread);
    fiber_resume(&thread->fiber);
    thread_current = NULL;
    /* setenv reuses one array for whoever calls it next. */
    if (environ != process->environment)
        process->environment = copy_environment();
    environ = outside;

    if (thread->state == THREAD_ENDED && !process->ended)
        fiber_release(&thread->fiber);
}

void threads_run_ready(void)
{
    while (ready_count) {
        size_t turn = ready_count - 1;
        if (turn && !lookahead_is_on())
            turn = sim_random_below(&turns, ready_count);
        struct sim_thread *thread = ready[turn];
        ready[turn] = ready[--ready_count];
        if (thread->state == THREAD_READY)
            run(thread);
    }
}

void threads_run(void)
{
    for (threads_run_ready(); processes_left; threads_run_ready()) {
        lookahead_try();
        if (!timers_fire_next())
            sim_fail(SIM_HANG, "every thread is blocked, and nothing is left to happen");
    }
}
