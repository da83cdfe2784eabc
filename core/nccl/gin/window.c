#include "core/native/context.h"
#include "core/nccl/gin/group.h"
#include "core/nccl/net.h"

#include <stdlib.h>

/* The window then finds this registration, and makes none by address. */
static ry_result hold_dma_buf(ry_context *context, struct gin_window *window, uint64_t offset,
                              int descriptor)
{
    struct memory_range range = {.start = window->start,
                                 .size = window->size,
                                 .access = REGION_TARGET,
                                 .on_device = true,
                                 .by_dma_buf = true,
                                 .dma_buf = descriptor,
                                 .dma_buf_offset = offset};
    struct cause cause;
    context_lock(context);
    int error = region_acquire(&context->endpoint->domain, &range, &window->dma_buf, &cause);
    range.access = REGION_WINDOW;
    if (!error && context->network.provider.direct_access)
        error = region_acquire(&context->endpoint->domain, &range, &window->exposed, &cause);
    return context_leave(context, error ? report_cause(error, &cause) : RY_OK);
}

static void release(ry_context *context, struct gin_window *window)
{
    context_lock(context);
    list_remove(&window->of_group);
    if (window->dma_buf)
        region_release(&context->endpoint->domain, window->dma_buf, window->size);
    if (window->exposed)
        region_release(&context->endpoint->domain, window->exposed, window->size);
    context_unlock(context);
    free(window);
}

/* What can fail does so before the other ranks hear of it, so that NCCL may try again. */
ncclResult_t gin_register(void *opaque, void *data, size_t size, int kind, uint64_t offset,
                          int descriptor, uint64_t flags, void **registered)
{
    struct gin_group *group = opaque;
    *registered = NULL;
    if (!group || (kind != NCCL_PTR_HOST && kind != NCCL_PTR_CUDA))
        return net_misuse("GIN: cannot register memory of type %d on collComm %p", kind, opaque);
    struct gin_window *window = malloc(sizeof *window);
    if (!window)
        return gin_result(report_no_memory(), "cannot register");
    *window = (struct gin_window){
        .start = data, .size = size, .keeps_order = flags & NCCL_NET_MR_FLAG_FORCE_SO};
    ry_context *context = group->context;
    context_lock(context);
    list_append(&group->windows, &window->of_group);
    context_unlock(context);

    ry_result made = ry_counter_create(context, &window->finished);
    if (!made && descriptor >= 0 && kind == NCCL_PTR_CUDA &&
        context->network.provider.device_memory)
        made = hold_dma_buf(context, window, offset, descriptor);
    if (!made)
        made = ry_window_create(group->registering, data, size, RY_FOREVER, &window->window);
    ncclResult_t result = gin_result(made, "cannot register");
    if (result) {
        ry_counter_destroy(window->finished);
        release(context, window);
    } else {
        *registered = window;
    }
    return result;
}

/* NCCL frees the memory next, so this rank's own accesses must leave it too. They are unfinished
 * for long only in an abort, when the group has no more use. */
static void end_own_accesses(struct gin_group *group, struct gin_window *window)
{
    ry_result waited = ry_counter_wait(group->registering, window->finished,
                                       atomic_load(&window->started), group->linger_ns);
    gin_access_result(group, waited);
    if (ry_counter_destroy(window->finished) != RY_OK)
        ry_context_close(group->context, 0);
}

ncclResult_t gin_deregister(void *opaque_group, void *opaque_window)
{
    struct gin_group *group = opaque_group;
    struct gin_window *window = opaque_window;
    if (!group || !window)
        return ncclSuccess;
    end_own_accesses(group, window);
    gin_result(ry_window_destroy(window->window, group->linger_ns), "as a window closed");
    release(group->context, window);
    return ncclSuccess;
}
