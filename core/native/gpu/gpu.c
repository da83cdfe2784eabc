#include "core/native/gpu/gpu.h"

#include "core/native/context.h"

#define STAGING_SIZE ((size_t)2 * STAGES * STAGE_SIZE)

ry_result gpu_check(const ry_context *context, int status, const char *call)
{
    struct cause cause;
    if (cuda_check(status, call, &cause) == 0)
        return RY_OK;
    log_line(&context->network.logger, LOG_WARNING, "%s", cause.text);
    return report(RY_SYSTEM_ERROR, "%s", cause.text);
}

void gpu_enter(const ry_context *context)
{
    if (!context->in_call)
        context->gpu.cuda.set_device(context->gpu.device);
}

ry_result gpu_query(const ry_context *context, struct CUevent_st *event)
{
    gpu_enter(context);
    int status = context->gpu.cuda.event_query(event);
    return status == CUDA_NOT_READY ? RY_PENDING : gpu_check(context, status, "cudaEventQuery");
}

static ry_result open_stages(ry_context *context)
{
    struct gpu_state *gpu = &context->gpu;
    for (int i = 0; i < 2 * STAGES; i++) {
        struct staging_slot *stage = &gpu->stages[i], **free_stages = &gpu->free_stages[i % 2];
        *stage = (struct staging_slot){*free_stages, gpu->pinned + (size_t)i * STAGE_SIZE, NULL};
        *free_stages = stage;
        int status = gpu->cuda.event_create(&stage->copied, CUDA_EVENT_NO_TIMING);
        if (status)
            return gpu_check(context, status, "cudaEventCreateWithFlags");
    }
    const struct extent all = {gpu->pinned, STAGING_SIZE, false};
    return extent_register(context, &all, REGION_TARGET, &gpu->stage_region);
}

static ry_result open_on_current_device(ry_context *context)
{
    struct gpu_state *gpu = &context->gpu;
    size_t staging = context->network.provider.device_memory ? 0 : STAGING_SIZE;
    size_t words = GATE_WORDS * sizeof *gpu->gate_words;
    int least, greatest;
    /* Streams of one priority may share a hardware queue, where a stalled one blocks the rest. */
    int status = gpu->cuda.priority_range(&least, &greatest);
    if (!status)
        status = gpu->cuda.stream_create(&gpu->stream, CUDA_STREAM_NON_BLOCKING, greatest);
    if (status)
        return gpu_check(context, status, "cudaStreamCreateWithPriority");
    status = gpu->cuda.host_alloc((void **)&gpu->pinned,
                                  staging + words + BATCH_BYTES + context->endpoint->record_max,
                                  CUDA_HOST_PORTABLE_AND_MAPPED);
    if (status)
        return gpu_check(context, status, "cudaHostAlloc");
    gpu->gate_words = (void *)(gpu->pinned + staging);
    context->batch.bytes = gpu->pinned + staging + words;
    gpu->bounce = context->batch.bytes + BATCH_BYTES;
    return staging ? open_stages(context) : RY_OK;
}

ry_result gpu_open(ry_context *context, int device)
{
    struct gpu_state *gpu = &context->gpu;
    if (gpu->open)
        return RY_OK;
    int current;
    ry_result result = gpu_check(context, gpu->cuda.get_device(&current), "cudaGetDevice");
    if (result)
        return result;
    gpu->device = device < 0 ? current : device;
    result = gpu_check(context, gpu->cuda.set_device(gpu->device), "cudaSetDevice");
    if (!result)
        result = open_on_current_device(context);
    if (result)
        gpu_close(context);
    gpu->cuda.set_device(current);
    gpu->open = !result;
    return result;
}

void gpu_close(ry_context *context)
{
    struct gpu_state *gpu = &context->gpu;
    if (gpu->stage_region)
        region_release(&context->endpoint->domain, gpu->stage_region, STAGING_SIZE);
    for (int i = 0; i < 2 * STAGES; i++)
        if (gpu->stages[i].copied)
            gpu->cuda.event_destroy(gpu->stages[i].copied);
    if (gpu->stream)
        gpu->cuda.stream_destroy(gpu->stream);
    if (gpu->pinned)
        gpu->cuda.free_host(gpu->pinned);
    *gpu = (struct gpu_state){.present = gpu->present, .cuda = gpu->cuda};
}

bool gpu_start_copy(ry_context *context, void *to, const void *from, size_t size)
{
    struct gpu_state *gpu = &context->gpu;
    gpu_enter(context);
    int status = gpu->cuda.copy_async(to, from, size, CUDA_COPY_DEFAULT, gpu->stream);
    return !gpu_check(context, status, "cudaMemcpyAsync");
}

bool gpu_await_copies(ry_context *context)
{
    struct gpu_state *gpu = &context->gpu;
    return !gpu_check(context, gpu->cuda.stream_synchronize(gpu->stream), "cudaStreamSynchronize");
}

bool gpu_copy(ry_context *context, void *to, const void *from, size_t size)
{
    return gpu_start_copy(context, to, from, size) && gpu_await_copies(context);
}

bool gpu_copy_staged(ry_context *context, struct staging_slot *stage, void *to, const void *from,
                     size_t size)
{
    struct gpu_state *gpu = &context->gpu;
    return gpu_start_copy(context, to, from, size) &&
           !gpu_check(context, gpu->cuda.event_record(stage->copied, gpu->stream),
                      "cudaEventRecord");
}
