#include "sim/engine/engine.h"

#include "sim/engine/thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    RANKS_WORTH_HUGE_PAGES = 64,
    /* The C library gives a thread aligned heaps of this size, each new one lower down. */
    HEAP_BYTES = 64 << 20,
    SURELY_IN_A_HEAP = 4096
};

const struct sim_config *engine_config;
struct sim_thread *thread_current;

void engine_configure(const struct sim_config *given)
{
    engine_config = given;
}

void sim_prefer_huge_pages(void *start, size_t size)
{
    if (engine_config->ranks >= RANKS_WORTH_HUGE_PAGES)
        madvise(start, size, MADV_HUGEPAGE);
}

static void *enough(void *memory, size_t size)
{
    static uintptr_t newest_heap = UINTPTR_MAX;
    if (!memory)
        sim_fail(SIM_UNSUPPORTED, "the simulator is out of memory (%zu more bytes)", size);
    uintptr_t heap = (uintptr_t)memory / HEAP_BYTES * HEAP_BYTES;
    if (heap < newest_heap && engine_config && size <= SURELY_IN_A_HEAP) {
        newest_heap = heap;
        sim_prefer_huge_pages((void *)heap, HEAP_BYTES);
    }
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
    return rank / engine_config->ranks_per_host;
}

int sim_host_count(void)
{
    return sim_host_of(engine_config->ranks - 1) + 1;
}

void sim_report(enum sim_report_kind kind, int rank, uint64_t value, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    engine_config->report(kind, rank, value, text);
}

void sim_fail(enum sim_outcome outcome, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    engine_config->end(outcome, sim_rank(), text);
}
