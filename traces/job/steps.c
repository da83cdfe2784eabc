/* Reads what a scenario's calls have beyond those of a recording, and holds them to their order. */
#include "traces/job/loader.h"

#include "sim/faults/spec.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

static bool find_region(const struct job *job, const struct job_rank *rank, const struct call *call,
                        const struct trace_event *event, struct call_step *step,
                        struct error *error)
{
    if (event->region == TRACE_NONE)
        return (call->op != TRACE_DEREGISTER && event->offset == TRACE_NONE) ||
               error_set(error, "this %s needs \"region\"", trace_op_name(call->op));
    step->region = job_find_call(rank, event->region);
    const struct call *owner = step->region == NO_INDEX ? NULL : &rank->calls[step->region];
    if (!owner || owner == call || owner->op != TRACE_REGISTER || owner->link != call->link ||
        job->call_steps[owner->target].sends != step->sends ||
        job->call_steps[owner->target].deregistered)
        return error_set(error, "region %" PRId64 " is not registered on this connection",
                         event->region);
    job->call_steps[owner->target].deregistered = call->op == TRACE_DEREGISTER;
    step->offset = MAX(event->offset, 0);
    return step->offset + call->bytes <= owner->bytes ||
           error_set(error, "the buffer ends beyond the %" PRIu64 " bytes of its region",
                     owner->bytes);
}

static bool follow_stage(struct call_link *link, const struct call *call, bool sends,
                         struct error *error)
{
    enum link_stage *stage = &link->stages[!sends];
    if (*stage != (call->op == TRACE_CONNECT ? LINK_DECLARED : LINK_CONNECTED))
        return error_set(error, "a %s on a connection that is %s", trace_op_name(call->op),
                         (const char *[]){"not connected", "connected", "closed"}[*stage]);
    link->aborted |= call->op == TRACE_ABORT;
    *stage = call->op == TRACE_CLOSE || call->op == TRACE_ABORT ? LINK_CLOSED : LINK_CONNECTED;
    return true;
}

bool job_add_step(struct job *job, struct job_rank *rank, struct call *call, bool sends,
                  const struct trace_event *event, struct error *error)
{
    call->target = job->call_step_count;
    struct call_step *step = PUSH(job->call_steps, job->call_step_count);
    *step = (struct call_step){.sends = sends, .region = NO_INDEX, .time_ns = event->time_ns};
    if (event->time_ns != TRACE_NONE)
        job->first_step_ns = MIN(job->first_step_ns, event->time_ns);
    if (call->op == TRACE_FAULT) {
        char complaint[FAULT_ERROR_MAX] = "a fault needs \"text\"";
        if (!event->text || !fault_list_parse(&(struct fault_list){0}, event->text, complaint))
            return error_set(error, "%s", complaint);
        return (step->fault = strdup(event->text)) || error_set(error, "out of memory");
    }
    if (event->memory && strcmp(event->memory, "gpu") != 0 && strcmp(event->memory, "host") != 0)
        return error_set(error, "\"memory\" is host or gpu, not \"%.40s\"", event->memory);
    step->on_gpu = event->memory && strcmp(event->memory, "gpu") == 0;
    /* The player makes its own flushes. */
    call->left_out = call->op == TRACE_FLUSH;
    return follow_stage(&job->links[call->link], call, sends, error) &&
           (call->op == TRACE_REGISTER || find_region(job, rank, call, event, step, error));
}

bool job_finish_steps(struct job *job, struct error *error)
{
    for (const struct call_link *link = job->links; link < job->links + job->link_count; link++)
        for (int end = 0; end < 2; end++)
            if (link->stages[end] != LINK_DECLARED && link->stages[!end] == LINK_DECLARED)
                return error_set(error, "rank %d has a connect, and the other end of it has none",
                                 link->ranks[end]);
    for (struct job_rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++)
        for (struct call *call = rank->calls; call < rank->calls + rank->call_count; call++)
            if (call->kind != CALL_OPERATION) {
                call->left_out = true;
            } else if (call->op == TRACE_SEND || call->op == TRACE_RECV) {
                job->call_steps[call->target].unmatched = call->left_out;
                call->left_out = false;
            }
    job_describe_links(job);
    job->unmatched = 0;
    return true;
}
