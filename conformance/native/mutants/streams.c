#include "conformance/native/mutants/mutant.h"

static int record_nothing(struct CUevent_st *event, struct CUstream_st *stream)
{
    (void)event;
    (void)stream;
    return 0;
}

WRAP(gates_arm);
ry_result __wrap_gates_arm(ry_context *context, struct list *group)
{
    struct cuda_streams *cuda = &context->gpu.cuda, real = *cuda;
    struct gate *gate = owner_of(group->next, struct gate, node);
    if (mutant("earlier-work-ignored") || (mutant("stale-event") && gate->opens_at > 1))
        cuda->event_record = record_nothing;
    if (mutant("later-work-not-held"))
        *gate->word = gate->opens_at;
    ry_result result = __real_gates_arm(context, group);
    cuda->event_record = real.event_record;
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
    for (int i = 0; i < 2 * STAGES; i++)
        if (event == context->gpu.stages[i].copied && mutant("stage-used-early"))
            return RY_OK;
    return __real_gpu_query(context, event);
}
