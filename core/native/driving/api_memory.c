/* The entry points that register memory. */
#include "core/native/context.h"
#include "core/native/driving/default_stream.h"

ry_result ry_memory_register(ry_context *context, void *base, size_t length, ry_memory **memory)
{
    if (!context || !memory)
        return report_null(context ? "memory" : "context");
    *memory = NULL;
    context_lock(context);
    ry_result result = context_check_open(context);
    if (!result && length)
        default_stream_await(context, base);
    return context_leave(context, result ? result : heap_add(context, base, length, false, memory));
}

ry_result ry_memory_deregister(ry_memory *memory)
{
    if (!memory)
        return RY_OK;
    ry_context *context = memory->context;
    context_lock(context);
    if (memory->removed || memory->of_window)
        return context_leave(context, report(RY_MISUSE, "the memory is not registered any more"));
    if (memory->users)
        return context_leave(
            context, report(RY_MISUSE, "%zu operations still use the memory", memory->users));
    heap_remove(memory);
    return context_leave(context, RY_OK);
}
