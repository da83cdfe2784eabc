#include "traces/replay/window.h"

#include "common/units.h"

#include <stdlib.h>
#include <sys/param.h>

#define USUAL_MOST_WRITABLE (256 * MIB)

static bool is_access(const struct call *call, enum trace_op op)
{
    return call->kind == CALL_OPERATION && call->op == op && !call->cancelled;
}

static void make_room(struct window_plan *plan, const struct call *call)
{
    if (is_access(call, TRACE_GET)) {
        plan->layouts[call->peer].readable = MAX(plan->layouts[call->peer].readable, call->bytes);
    } else if (is_access(call, TRACE_PUT)) {
        uint64_t *writable = &plan->layouts[call->peer].writable;
        *writable =
            MAX(MAX(*writable, call->bytes), MIN(*writable + call->bytes, USUAL_MOST_WRITABLE));
    } else if (is_access(call, TRACE_SIGNAL)) {
        plan->layouts[call->peer].signals++;
    } else {
        return;
    }
    plan->needed = true;
}

static uint64_t place(struct window_plan *plan, const struct call *call)
{
    if (!is_access(call, TRACE_PUT))
        return WINDOW_SIGNAL_BYTES;
    struct window_layout *layout = &plan->layouts[call->peer];
    uint64_t start = layout->cursor + call->bytes > layout->writable ? 0 : layout->cursor;
    layout->cursor = start + call->bytes;
    layout->written = MAX(layout->written, layout->cursor);
    return WINDOW_SIGNAL_BYTES + layout->readable + start;
}

void window_plan_build(struct window_plan *plan, const struct job *job)
{
    *plan = (struct window_plan){0};
    NEW_ARRAY(plan->layouts, job->rank_count);
    NEW_ARRAY(plan->offsets, job->rank_count);
    for (int rank = 0; rank < job->rank_count; rank++)
        for (size_t i = 0; i < job->ranks[rank].call_count; i++)
            make_room(plan, &job->ranks[rank].calls[i]);
    for (int rank = 0; plan->needed && rank < job->rank_count; rank++) {
        NEW_ARRAY(plan->offsets[rank], job->ranks[rank].call_count);
        for (size_t i = 0; i < job->ranks[rank].call_count; i++)
            plan->offsets[rank][i] = place(plan, &job->ranks[rank].calls[i]);
    }
}

void window_plan_free(struct window_plan *plan, const struct job *job)
{
    for (int rank = 0; plan->offsets && rank < job->rank_count; rank++)
        free(plan->offsets[rank]);
    free(plan->offsets);
    free(plan->layouts);
}
