/* What SIGKILL and SIGSTOP do to a rank. */
#include "sim/engine/events.h"
#include "sim/engine/thread.h"

void sim_kill(int rank)
{
    struct sim_process *process = process_of(rank);
    if (process->ended)
        return;
    process->killed = true;
    sim_record(&(struct sim_event){"killed", rank, .peer = -1, .nic = -1, .fault = true});
    process_end(process);
}

void sim_stall(int rank, sim_time duration)
{
    struct sim_process *process = process_of(rank);
    sim_time until = duration < SIM_FOREVER - sim_now() ? sim_now() + duration : SIM_FOREVER;
    process->stalled_until = until;
    for (struct sim_thread *thread = process->threads; thread; thread = thread->next)
        if (thread->state == THREAD_STALLED)
            thread_resume(thread);
    if (sim_rank() == rank && duration)
        thread_suspend(THREAD_BUSY, 0);
}
