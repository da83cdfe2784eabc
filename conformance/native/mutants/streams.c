#include "conformance/native/mutants/mutant.h"

#include "core/native/driving/default_stream.h"

static int record_nothing(struct CUevent_st *event, struct CUstream_st *stream)
{
    (void)event;
    (void)stream;
    return 0;
}

WRAP(gates_arm);
ry_result __wrap_gates_arm(ry_context *context, struct list *group)
{
    static struct cuda_driver spoilt;
    const struct cuda_driver *real = context->gpu.cuda;
    spoilt = *real;
    context->gpu.cuda = &spoilt;
    struct gate *gate = owner_of(group->next, struct gate, node);
    if (mutant("earlier-work-ignored") || (mutant("stale-event") && gate->opens_at > 1))
        spoilt.event_record = record_nothing;
    if (mutant("later-work-not-held"))
        *gate->word = gate->opens_at;
    ry_result result = __real_gates_arm(context, group);
    context->gpu.cuda = real;
    return result;
}

WRAP(batch_settle_range);
void __wrap_batch_settle_range(ry_context *context, const struct extent *range)
{
    if (!mutant("access-passes-gpu-signal"))
        __real_batch_settle_range(context, range);
}

WRAP(gpu_query);
ry_result __wrap_gpu_query(const ry_context *context, struct CUevent_st *event)
{
    for (int i = 0; i < 2 * SLOTS; i++)
        if (event == context->gpu.staging.slots[i].copied && mutant("stage-used-early"))
            return RY_OK;
    return __real_gpu_query(context, event);
}

WRAP(default_stream_await);
void __wrap_default_stream_await(ry_context *context, const void *buffer)
{
    if (mutant("first-use-does-not-wait")) {
        struct cuda_memory memory;
        cuda_describe(buffer, &memory);
        cuda_make_synchronous(buffer, &memory);
        return;
    }
    while (mutant("default-stream-awaited-for-ever") &&
           context->gpu.cuda->stream_query(NULL) == CUDA_NOT_READY)
        patience_pause(&(struct patience){RY_FOREVER}, context, progress_poll(context));
    __real_default_stream_await(context, buffer);
}

WRAP(cuda_make_synchronous);
bool __wrap_cuda_make_synchronous(const void *pointer, const struct cuda_memory *memory)
{
    struct cuda_memory seen = *memory;
    if (mutant("pool-memory-takes-the-attribute"))
        seen.context = (struct CUctx_st *)&seen;
    return mutant("memcpy-stays-asynchronous") || __real_cuda_make_synchronous(pointer, &seen);
}

WRAP(cuda_enter);
struct cuda_visit __wrap_cuda_enter(struct CUctx_st *context)
{
    struct cuda_visit visit = __real_cuda_enter(mutant("callers-gpu-used") ? NULL : context);
    if (mutant("capture-mode-not-relaxed"))
        cuda_leave((struct cuda_visit){visit.capture_mode, false, -1});
    return visit;
}

WRAP(extent_register_or_stage);
void __wrap_extent_register_or_stage(ry_context *context, struct extent *extent,
                                     enum direction direction, struct region **region)
{
    if (!mutant("refusal-never-staged"))
        __real_extent_register_or_stage(context, extent, direction, region);
}
