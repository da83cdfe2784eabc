#include "core/native/memory/extent.h"

#include "core/native/context.h"

#include <stdlib.h>
#include <string.h>

/* How many heaps start at or before `address`. */
static size_t heaps_up_to(const struct heaps *heaps, const void *address)
{
    size_t low = 0, high = heaps->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)heaps->sorted[middle]->extent.start <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Heaps may overlap, as a window inside a heap does; a miss only costs a query. */
static ry_memory *heap_around(const struct heaps *heaps, const void *start, size_t length)
{
    enum {
        NEIGHBOURS = 4
    };
    ry_memory *found = NULL;
    size_t index = heaps_up_to(heaps, start);
    for (int tries = 0; index-- > 0 && tries < NEIGHBOURS; tries++) {
        ry_memory *heap = heaps->sorted[index];
        if (range_covers(heap->extent.start, heap->extent.length, start, length)) {
            if (!heap->of_window)
                return heap;
            found = heap;
        }
    }
    return found;
}

ry_result extent_describe(ry_context *context, const void *start, size_t length,
                          struct extent *extent, ry_memory **heap)
{
    *extent = (struct extent){(char *)start, length, false};
    *heap = NULL;
    if (length == 0)
        return RY_OK;
    if (!start)
        return report(RY_INVALID, "a buffer of %zu B is NULL", length);
    if (length > UINTPTR_MAX - (uintptr_t)start || length > PTRDIFF_MAX)
        return report(RY_INVALID, "a buffer of %zu B runs past the end of memory", length);
    ry_memory *around = heap_around(&context->heaps, start, length);
    if (around) {
        extent->on_device = around->extent.on_device;
        *heap = around->of_window ? NULL : around;
        return RY_OK;
    }
    int device = context->gpu.present ? cuda_device_of(start) : -1;
    extent->on_device = device >= 0;
    return extent->on_device ? gpu_open(context, device) : RY_OK;
}

bool extent_is_staged(const ry_context *context, const struct extent *extent)
{
    return extent->on_device && !context->network.provider.device_memory;
}

ry_result extent_register(ry_context *context, const struct extent *extent,
                          enum region_access access, struct region **region)
{
    struct cause cause;
    const struct memory_range range = {.start = extent->start,
                                       .size = extent->length,
                                       .access = access,
                                       .on_device = extent->on_device};
    if (region_acquire(&context->endpoint->domain, &range, region, &cause) == 0)
        return RY_OK;
    *region = NULL;
    log_line(&context->network.logger, LOG_WARNING, "%s", cause.text);
    return report(RY_NO_MEMORY, "%s", cause.text);
}

const void *extent_view(ry_context *context, const struct extent *extent, size_t offset,
                        size_t length)
{
    if (length == 0)
        return "";
    if (!extent->on_device)
        return extent->start + offset;
    char *bounce = context->gpu.bounce;
    return gpu_copy(context, bounce, extent->start + offset, length) ? bounce : NULL;
}

bool extent_store(ry_context *context, const struct extent *extent, size_t offset,
                  const void *bytes, size_t length)
{
    if (length == 0)
        return true;
    if (extent->on_device)
        return batch_store(context, extent->start + offset, bytes, length);
    memcpy(extent->start + offset, bytes, length);
    return true;
}

bool extent_copy(ry_context *context, const struct extent *to, const struct extent *from)
{
    if (to->on_device || from->on_device)
        return to->start == from->start || gpu_copy(context, to->start, from->start, from->length);
    if (from->length)
        memmove(to->start, from->start, from->length);
    return true;
}

static bool make_room(struct heaps *heaps)
{
    if (heaps->count < heaps->capacity)
        return true;
    size_t capacity = larger(2 * heaps->capacity, 8);
    ry_memory **sorted = realloc(heaps->sorted, capacity * sizeof *sorted);
    if (sorted)
        *heaps = (struct heaps){sorted, heaps->count, capacity, heaps->pool};
    return sorted;
}

ry_result heap_add(ry_context *context, void *start, size_t length, bool of_window,
                   ry_memory **added)
{
    struct heaps *heaps = &context->heaps;
    ry_memory described = {.context = context, .of_window = of_window}, *around;
    ry_result result = extent_describe(context, start, length, &described.extent, &around);
    if (result)
        return result;
    ry_memory *heap = make_room(heaps) ? pool_take(&context->heaps.pool) : NULL;
    if (!heap)
        return report_no_memory();
    if (length && !extent_is_staged(context, &described.extent))
        result = extent_register(context, &described.extent, REGION_TARGET, &described.region);
    if (result) {
        pool_return(&context->heaps.pool, heap);
        return result;
    }
    *heap = described;
    size_t index = heaps_up_to(heaps, start);
    memmove(&heaps->sorted[index + 1], &heaps->sorted[index],
            (heaps->count++ - index) * sizeof heap);
    *added = heaps->sorted[index] = heap;
    return RY_OK;
}

void heap_remove(ry_memory *heap)
{
    struct heaps *heaps = &heap->context->heaps;
    size_t index = heaps_up_to(heaps, heap->extent.start) - 1;
    while (heaps->sorted[index] != heap)
        index--;
    memmove(&heaps->sorted[index], &heaps->sorted[index + 1],
            (--heaps->count - index) * sizeof heap);
    if (heap->region)
        region_release(&heap->context->endpoint->domain, heap->region, heap->extent.length);
    heap->removed = true;
    pool_return(&heap->context->heaps.pool, heap);
}

void heaps_free(ry_context *context)
{
    for (size_t index = context->heaps.count; index-- > 0;)
        heap_remove(context->heaps.sorted[index]);
    free(context->heaps.sorted);
}

ry_result ry_memory_register(ry_context *context, void *base, size_t length, ry_memory **memory)
{
    if (!context || !memory)
        return report_null(context ? "memory" : "context");
    *memory = NULL;
    context_lock(context);
    ry_result result = context_check_open(context);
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
