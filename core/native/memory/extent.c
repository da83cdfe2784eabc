#include "core/native/memory/extent.h"

#include "core/native/context.h"

#include <string.h>

static ry_memory *heap_in(const struct range_tree *tree, const void *start, size_t length)
{
    struct range_node *node = tree->root ? range_tree_find(tree, (uintptr_t)start, length) : NULL;
    return node ? owner_of(node, ry_memory, node) : NULL;
}

ry_result extent_describe(ry_context *context, const void *start, size_t length,
                          struct extent *extent, ry_memory **heap)
{
    *extent = (struct extent){.start = (char *)start, .length = length};
    *heap = NULL;
    if (length == 0)
        return RY_OK;
    if (!start)
        return report(RY_INVALID, "a buffer of %zu B is NULL", length);
    if (length > UINTPTR_MAX - (uintptr_t)start || length > PTRDIFF_MAX)
        return report(RY_INVALID, "a buffer of %zu B runs past the end of memory", length);
    *heap = heap_in(&context->heaps.registered, start, length);
    const ry_memory *around = *heap ? *heap : heap_in(&context->heaps.of_windows, start, length);
    if (around) {
        *extent = extent_part(&around->extent, extent->start - around->extent.start, length);
        return RY_OK;
    }
    if (!context->gpu.cuda)
        return RY_OK;
    struct cuda_memory memory;
    int status = cuda_describe(start, &memory);
    if (status || memory.device < 0)
        return gpu_check(context, status, "cuPointerGetAttributes");
    extent->on_device = extent->may_be_in_use = true;
    /* Managed memory moves between the GPU and the host, so no NIC can pin it. */
    extent->staged = memory.managed || !context->network.provider.device_memory;
    return gpu_open(context, memory.device);
}

int extent_acquire(ry_context *context, const struct extent *extent, enum region_access access,
                   struct region **region, struct cause *cause)
{
    const struct memory_range range = {.start = extent->start,
                                       .size = extent->length,
                                       .access = access,
                                       .on_device = extent->on_device};
    if (!extent->on_device)
        return region_acquire(&context->endpoint->domain, &range, region, cause);
    /* The provider calls CUDA too. */
    struct cuda_visit visit = cuda_enter(context->gpu.context);
    int error = region_acquire(&context->endpoint->domain, &range, region, cause);
    cuda_leave(visit);
    return error;
}

/* Peers may write into a registered heap only from its first use as a destination. */
static int acquire_in_heap(ry_context *context, const struct extent *extent,
                           enum region_access access, struct region **region, struct cause *cause)
{
    ry_memory *heap = access == REGION_TARGET
                          ? heap_in(&context->heaps.registered, extent->start, extent->length)
                          : NULL;
    if (heap && !heap->opened_to_writes) {
        heap->opened_to_writes = true;
        extent_acquire(context, &heap->extent, access, &heap->regions[SINK], cause);
    }
    return extent_acquire(context, extent, access, region, cause);
}

ry_result extent_register(ry_context *context, const struct extent *extent,
                          enum direction direction, struct region **region)
{
    struct cause cause;
    if (acquire_in_heap(context, extent, access_for(direction), region, &cause) == 0)
        return RY_OK;
    log_line(&context->network.logger, LOG_WARNING, "%s", cause.text);
    return report(RY_NO_MEMORY, "%s", cause.text);
}

void extent_register_or_stage(ry_context *context, struct extent *extent, enum direction direction,
                              struct region **region)
{
    struct cause cause;
    if (extent->staged ||
        acquire_in_heap(context, extent, access_for(direction), region, &cause) == 0)
        return;
    extent->staged = true;
    if (!context->heaps.refusal_logged)
        log_line(&context->network.logger, LOG_WARNING,
                 "%s; such buffers are copied through host memory, which is slower", cause.text);
    context->heaps.refusal_logged = true;
}

const void *extent_view(ry_context *context, const struct extent *extent, size_t offset,
                        size_t length)
{
    if (length == 0)
        return "";
    if (!extent->on_device)
        return extent->start + offset;
    char *view = context->gpu.view;
    return gpu_copy(context, view, extent->start + offset, length) ? view : NULL;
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

static struct range_tree *tree_of(const ry_memory *heap)
{
    struct heaps *heaps = &heap->context->heaps;
    return heap->of_window ? &heaps->of_windows : &heaps->registered;
}

ry_result heap_add(ry_context *context, void *start, size_t length, bool of_window,
                   ry_memory **added)
{
    ry_memory described = {.context = context, .of_window = of_window}, *around;
    ry_result result = extent_describe(context, start, length, &described.extent, &around);
    if (result)
        return result;
    ry_memory *heap = pool_take(&context->heaps.pool);
    if (!heap)
        return report_no_memory();
    enum direction direction = of_window ? SINK : SOURCE;
    struct region **region = &described.regions[direction];
    if (described.extent.on_device)
        extent_register_or_stage(context, &described.extent, direction, region);
    else if (length)
        result = extent_register(context, &described.extent, direction, region);
    if (result) {
        pool_return(&context->heaps.pool, heap);
        return result;
    }
    described.extent.may_be_in_use = false;
    *heap = described;
    range_tree_insert(tree_of(heap), &heap->node, (uintptr_t)start, length);
    *added = heap;
    return RY_OK;
}

void heap_remove(ry_memory *heap)
{
    ry_context *context = heap->context;
    range_tree_remove(tree_of(heap), &heap->node);
    for (int direction = SOURCE; direction <= SINK; direction++)
        if (heap->regions[direction])
            region_release(&context->endpoint->domain, heap->regions[direction],
                           heap->extent.length);
    heap->removed = true;
    pool_return(&context->heaps.pool, heap);
}

void heaps_free(ry_context *context)
{
    while (context->heaps.registered.root)
        heap_remove(owner_of(context->heaps.registered.root, ry_memory, node));
}
