/* PCT (Burckhardt and others, 2010). Of a rank's threads, the one of highest priority that has
 * work runs alone. At a few random steps the running thread drops below all others. */
#include "sim/engine/thread.h"

enum {
    RETRY_NS = 1000,
    /* A thread may work for ever until another stops it, which PCT does not foresee. */
    LONGEST_WAIT_NS = 1000 * 1000,
    MOST_STEP_BITS = 12,
    HIGHEST = 1 << 30
};

/* A run's length is not known beforehand, so every scale is as likely. */
static void draw_next_change(struct sim_process *process)
{
    uint64_t scale = 2 << sim_random_below(&process->random, MOST_STEP_BITS);
    process->steps_left = 1 + sim_random_below(&process->random, scale);
}

void sim_prioritise(int rank, uint64_t depth)
{
    struct sim_process *process = process_of(rank);
    if (depth && !process->depth)
        draw_next_change(process);
    process->depth = depth;
}

static int64_t priority_of(struct sim_thread *thread)
{
    if (!thread->priority)
        thread->priority = 1 + (int64_t)sim_random_below(&thread->process->random, HIGHEST);
    return thread->priority;
}

static bool is_outranked(struct sim_thread *thread)
{
    for (struct sim_thread *other = thread->process->threads; other; other = other->next)
        if (other->state != THREAD_IDLE && other->state != THREAD_BLOCKED &&
            priority_of(other) > priority_of(thread))
            return true;
    return false;
}

sim_time priorities_wait(struct sim_thread *thread)
{
    if (thread->outranked_for >= LONGEST_WAIT_NS)
        thread->priority = HIGHEST + (int64_t)sim_now();
    thread->outranked_for = is_outranked(thread) ? thread->outranked_for + RETRY_NS : 0;
    return thread->outranked_for ? RETRY_NS : 0;
}

bool priorities_step(struct sim_thread *thread)
{
    struct sim_process *process = thread->process;
    if (process->changes + 1 < process->depth && !--process->steps_left) {
        thread->priority = -(int64_t)++process->changes;
        draw_next_change(process);
    }
    return is_outranked(thread);
}
