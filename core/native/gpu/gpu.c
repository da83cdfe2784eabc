#include "core/native/gpu/gpu.h"

#include "core/native/context.h"

ry_result gpu_check(const ry_context *context, int status, const char *call)
{
    struct cause cause;
    if (cuda_check(status, call, &cause) == 0)
        return RY_OK;
    log_line(&context->network.logger, LOG_WARNING, "%s", cause.text);
    return report(RY_SYSTEM_ERROR, "%s", cause.text);
}

ry_result gpu_query(const ry_context *context, struct CUevent_st *event)
{
    int status = GPU_CALL(&context->gpu, event_query(event));
    return status == CUDA_NOT_READY ? RY_PENDING : gpu_check(context, status, "cuEventQuery");
}

static ry_result allocate(ry_context *context)
{
    struct gpu_state *gpu = &context->gpu;
    size_t words = GATE_WORDS * sizeof *gpu->gate_words;
    int least, greatest;
    /* Streams of one priority may share a hardware queue, where a stalled one blocks the rest. */
    int status = gpu->cuda->priority_range(&least, &greatest);
    if (!status)
        status = gpu->cuda->stream_create(&gpu->stream, CUDA_STREAM_NON_BLOCKING, greatest);
    if (status)
        return gpu_check(context, status, "cuStreamCreateWithPriority");
    char *pinned;
    status = gpu->cuda->host_alloc(
        (void **)&pinned, STAGING_SIZE + words + BATCH_BYTES + context->endpoint->record_max,
        CUDA_HOST_PORTABLE_AND_MAPPED);
    if (status)
        return gpu_check(context, status, "cuMemHostAlloc");
    staging_init(&gpu->staging, pinned);
    gpu->gate_words = (void *)(pinned + STAGING_SIZE);
    context->batch.bytes = pinned + STAGING_SIZE + words;
    gpu->view = context->batch.bytes + BATCH_BYTES;
    for (size_t i = 0; !status && i < COUNT_OF(gpu->staging.slots); i++)
        status = gpu->cuda->event_create(&gpu->staging.slots[i].copied, CUDA_EVENT_NO_TIMING);
    return gpu_check(context, status, "cuEventCreate");
}

ry_result gpu_open(ry_context *context, int device)
{
    struct gpu_state *gpu = &context->gpu;
    if (gpu->context)
        return RY_OK;
    if (device < 0 && gpu->cuda->context_device(&device) != 0)
        device = 0;
    struct CUctx_st *primary;
    int status = GPU_CALL(gpu, retain_primary(&primary, device));
    if (status)
        return gpu_check(context, status, "cuDevicePrimaryCtxRetain");
    gpu->device = device;
    gpu->context = primary;
    struct cuda_visit visit = cuda_enter(primary);
    ry_result result = allocate(context);
    cuda_leave(visit);
    if (result)
        gpu_close(context);
    return result;
}

void gpu_close(ry_context *context)
{
    struct gpu_state *gpu = &context->gpu;
    if (!gpu->context)
        return;
    staging_release(&gpu->staging, &context->endpoint->domain);
    struct cuda_visit visit = cuda_enter(gpu->context);
    for (size_t i = 0; i < COUNT_OF(gpu->staging.slots); i++)
        if (gpu->staging.slots[i].copied)
            gpu->cuda->event_destroy(gpu->staging.slots[i].copied);
    if (gpu->stream)
        gpu->cuda->stream_destroy(gpu->stream);
    if (gpu->staging.pinned)
        gpu->cuda->free_host(gpu->staging.pinned);
    visit.retained = gpu->device;
    cuda_leave(visit);
    *gpu = (struct gpu_state){.cuda = gpu->cuda};
}

bool gpu_start_copy(ry_context *context, void *to, const void *from, size_t size)
{
    struct gpu_state *gpu = &context->gpu;
    return !gpu_check(context, GPU_CALL(gpu, copy_async(to, from, size, gpu->stream)),
                      "cuMemcpyAsync");
}

bool gpu_await_copies(ry_context *context)
{
    struct gpu_state *gpu = &context->gpu;
    return !gpu_check(context, GPU_CALL(gpu, stream_synchronize(gpu->stream)),
                      "cuStreamSynchronize");
}

bool gpu_copy(ry_context *context, void *to, const void *from, size_t size)
{
    return gpu_start_copy(context, to, from, size) && gpu_await_copies(context);
}

bool gpu_copy_staged(ry_context *context, struct staging_slot *slot, void *to, const void *from,
                     size_t size)
{
    struct gpu_state *gpu = &context->gpu;
    return gpu_start_copy(context, to, from, size) &&
           !gpu_check(context, GPU_CALL(gpu, event_record(slot->copied, gpu->stream)),
                      "cuEventRecord");
}
