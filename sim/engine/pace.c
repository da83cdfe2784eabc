/* How much virtual time a thread's calls take. A poller first pays a small price for each empty
 * poll, then rests for a share of the time that it has been quiet. Anything that happens on its
 * rank ends the rest at once, so resting saves real time and adds no latency. */
#include "sim/engine/thread.h"
#include "sim/engine/timers.h"

enum {
    POLL_NS = 20,
    TICK_NS = 5,
    SMALLEST_DEBT_NS = 200,
    LARGEST_DEBT_NS = 3000,
    TICKS_A_POLL = 4096,
    PATIENCE = 128 * TICKS_A_POLL,
    /* A caller that says when it is idle may poll many requests in one round. */
    LONG_PATIENCE = 8192 * TICKS_A_POLL,
    MOST_RESTS_OWED = 256,
    SHORTEST_REST_NS = 500,
    LONGEST_POLL_REST_NS = 250 * 1000,
    LONGEST_REST_NS = 1000 * 1000,
    PREEMPTION_NS = 1000,
};

static bool has_rival(void)
{
    return thread_rival_due <= sim_now() + PREEMPTION_NS;
}

/* Switching among a thousand ranks at every call would keep the processor's caches cold. So a
 * thread with no rival runs a little ahead of the clock, and what it sends leaves that much later.
 */
void sim_spend(sim_time duration)
{
    struct sim_thread *self = thread_current;
    if (!self || (self->debt += duration) < SMALLEST_DEBT_NS)
        return;
    if (self->debt >= LARGEST_DEBT_NS || has_rival())
        thread_suspend(THREAD_BUSY, self->debt);
}

sim_time sim_ahead(void)
{
    return thread_current ? thread_current->debt : 0;
}

void sim_sleep(sim_time duration)
{
    thread_wait(NULL, "sleep", duration);
}

static void rest(struct sim_thread *self, sim_time longest)
{
    sim_time duration = SHORTEST_REST_NS + (sim_now() - self->quiet_since) / 4;
    self->rests_owed = 0;
    thread_suspend(THREAD_IDLE, self->debt + (duration < longest ? duration : longest));
}

static void pass_time(unsigned ticks, sim_time price)
{
    struct sim_thread *self = thread_current;
    if (!self)
        return;
    self->quiet_work += ticks;
    if (self->quiet_work < (self->patience ? self->patience : PATIENCE))
        sim_spend(price);
    else if (!self->locks_held || ++self->rests_owed > MOST_RESTS_OWED)
        rest(self, LONGEST_POLL_REST_NS);
}

void sim_idle(void)
{
    pass_time(TICKS_A_POLL, POLL_NS);
}

void thread_tick(void)
{
    struct sim_thread *self = thread_current;
    /* Between empty polls, it is they that rest. */
    if (self && self->quiet_work >= PATIENCE && ++self->quiet_work % 16)
        return;
    pass_time(1, TICK_NS);
}

void thread_unlocked(void)
{
    struct sim_thread *self = thread_current;
    if (self->locks_held && !--self->locks_held && self->rests_owed)
        rest(self, LONGEST_POLL_REST_NS);
}

void thread_rest(void)
{
    struct sim_thread *self = thread_current;
    self->patience = LONG_PATIENCE;
    self->quiet_work = 0;
    rest(self, LONGEST_REST_NS);
}

void sim_await(sim_time timeout)
{
    struct sim_thread *self = thread_current;
    self->patience = LONG_PATIENCE;
    self->quiet_work = self->rests_owed = 0;
    if (self->woken)
        sim_spend(POLL_NS);
    else
        thread_suspend(THREAD_IDLE, timeout > self->debt ? timeout : self->debt + 1);
    self->woken = false;
}

void sim_wake(int rank)
{
    for (struct sim_thread *thread = process_of(rank)->threads; thread; thread = thread->next) {
        thread->quiet_since = sim_now();
        thread->quiet_work = thread->rests_owed = 0;
        thread->woken = true;
        if (thread->state != THREAD_IDLE)
            continue;
        if (thread->busy_until > sim_now())
            thread_resume_after(thread, thread->busy_until - sim_now());
        else
            thread_resume(thread);
    }
}

void sim_preempt(void)
{
    struct sim_thread *self = thread_current;
    if (!self || !has_rival())
        return;
    if (self->process->depth) {
        if (priorities_step(self))
            thread_suspend(THREAD_BUSY, 0);
        return;
    }
    /* Some races need a switch at nearly every step, and others a long run without one. */
    uint64_t odds = 2 << sim_config()->seed % 4;
    if (!sim_random_below(&self->process->random, odds))
        thread_suspend(THREAD_BUSY, sim_random_below(&self->process->random, PREEMPTION_NS));
}
