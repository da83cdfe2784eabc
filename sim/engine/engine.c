#include "sim/engine/engine.h"

#include "sim/engine/events.h"
#include "sim/engine/parts.h"
#include "sim/engine/thread.h"

#include <stdarg.h>
#include <stdlib.h>

static const struct sim_config *config;

void engine_start(const struct sim_config *given)
{
    config = given;
    events_start();
    threads_start();
}

const struct sim_config *sim_config(void)
{
    return config;
}

static void *enough(void *memory, size_t size)
{
    if (!memory)
        sim_fail(SIM_UNSUPPORTED, "the simulator is out of memory (%zu more bytes)", size);
    return memory;
}

void *sim_alloc(size_t size)
{
    return enough(calloc(1, size ? size : 1), size);
}

void *sim_resize(void *memory, size_t size)
{
    return enough(realloc(memory, size ? size : 1), size);
}

int sim_rank(void)
{
    return thread_current ? thread_current->process->rank : -1;
}

int sim_thread_id(void)
{
    return thread_current ? thread_current->id : 0;
}

int sim_host_of(int rank)
{
    return rank / config->ranks_per_host;
}

int sim_host_count(void)
{
    return sim_host_of(config->ranks - 1) + 1;
}

void sim_kill(int rank)
{
    struct process *process = process_of(rank);
    if (process->ended)
        return;
    process->killed = true;
    sim_record(&(struct sim_event){"killed", rank, .peer = -1, .nic = -1, .fault = true});
    provider_rank_killed(rank);
    process_end(process);
}

bool sim_rank_killed(int rank)
{
    return process_of(rank)->killed;
}

void sim_stall(int rank, sim_time duration)
{
    struct process *process = process_of(rank);
    sim_time until = duration < SIM_FOREVER - sim_now() ? sim_now() + duration : SIM_FOREVER;
    process->stalled_until = until;
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        if (thread->state == THREAD_STALLED)
            thread_resume(thread);
    if (sim_rank() == rank && duration)
        thread_suspend(THREAD_BUSY, 0);
}

void sim_report(enum sim_report_kind kind, int rank, uint64_t value, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    config->report(kind, rank, value, text);
}

void sim_fail(enum sim_outcome outcome, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    config->end(outcome, sim_rank(), text);
}
