#include "core/native/driving/default_stream.h"

#include "core/native/context.h"
#include "core/native/driving/progress.h"

/* CUDA cannot say what a stream holds, and a kernel there may be waiting for this very operation,
 * so the wait has an end. The short one is for a stream that is likely to be waiting for us, or
 * that a graph capture keeps us from asking. */
#define LONG_WAIT RY_SECONDS(2)
#define SHORT_WAIT RY_MILLISECONDS(50)

/* A CUresult. Only asks: an event there would make the application's blocking streams wait for each
 * other. */
static int query(const struct cuda_driver *cuda, const struct cuda_memory *memory)
{
    struct cuda_visit visit = cuda_enter_owner(memory);
    int capturing = 0;
    int status = cuda->stream_is_capturing(NULL, &capturing) ?: cuda->stream_query(NULL);
    cuda_leave(visit);
    return status;
}

static bool may_be_busy(int status)
{
    return status == CUDA_NOT_READY || status == CUDA_WOULD_SPOIL_CAPTURE;
}

static void wait_until_idle(ry_context *context, const struct cuda_memory *memory)
{
    struct gpu_state *gpu = &context->gpu;
    int status = query(gpu->cuda, memory);
    bool unlikely_to_end = context->gates.busy || !list_empty(&context->queues) ||
                           gpu->default_stream_stuck || status == CUDA_WOULD_SPOIL_CAPTURE;
    int64_t limit = unlikely_to_end ? SHORT_WAIT : LONG_WAIT;
    struct patience patience = patience_start(limit);
    while (may_be_busy(status) && patience_pause(&patience, context, progress_poll(context)))
        status = query(gpu->cuda, memory);
    bool busy = may_be_busy(status);
    if (busy && !gpu->default_stream_stuck)
        log_line(
            &context->network.logger, LOG_WARNING,
            "the default stream of GPU %d is still busy %.3g s into the first use of a buffer, "
            "and may be waiting for it; going on, ahead of any copy queued there. Register the "
            "buffer earlier, or use RY_ON_STREAM",
            memory->device, (double)limit / 1e9);
    gpu->default_stream_stuck = busy;
}

void default_stream_await(ry_context *context, const void *buffer)
{
    struct gpu_state *gpu = &context->gpu;
    struct cuda_memory memory;
    if (!gpu->cuda || context->embedding.on || cuda_describe(buffer, &memory) != 0 ||
        memory.device < 0)
        return;
    uint64_t *known = &gpu->synchronous[memory.allocation % COUNT_OF(gpu->synchronous)];
    if (memory.allocation && *known == memory.allocation)
        return;
    struct cuda_visit visit = cuda_enter_owner(&memory);
    bool synchronous = cuda_make_synchronous(buffer, &memory);
    cuda_leave(visit);
    wait_until_idle(context, &memory);
    if (synchronous)
        *known = memory.allocation;
}
