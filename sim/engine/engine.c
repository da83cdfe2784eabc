#include "sim/engine/engine.h"

#include "sim/engine/thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const struct sim_config *config;
struct sim_thread *thread_current;

void engine_configure(const struct sim_config *given)
{
    config = given;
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
