#include "core/native/onesided/barrier.h"

#include "core/native/context.h"

static void enter(ry_context *context, ry_request *request)
{
    request->state = REQUEST_ISSUED;
    request->barrier.number = remote_of(context, context->rank)->accesses.barriers + 1;
    remote_of(context, context->rank)->accesses.barriers++;
    for (int rank = 0; rank < context->ranks; rank++)
        if (rank != context->rank)
            remote_send(remote_of(context, rank), NATIVE_BARRIER, NULL, 0);
}

static const struct remote *missing_for_good(const ry_context *context, uint64_t number)
{
    const struct remote *missing = NULL;
    for (int rank = 0; context->remotes.gone && rank < context->ranks; rank++) {
        const struct remote *remote = remote_of(context, rank);
        /* A lost rank is the likelier cause, and one that closed its echo. */
        if (remote->gone && remote->accesses.barriers < number &&
            (!missing || remote->gone == RY_PEER_LOST))
            missing = remote;
    }
    return missing;
}

static void finish_if_over(ry_context *context, ry_request *request)
{
    int *awaited = &request->barrier.awaited;
    while (*awaited < context->ranks &&
           remote_of(context, *awaited)->accesses.barriers >= request->barrier.number)
        ++*awaited;
    const struct remote *missing = missing_for_good(context, request->barrier.number);
    if (missing) {
        request->status.peer = missing->rank;
        request_finish(request, missing->gone);
    } else if (*awaited == context->ranks) {
        request_finish(request, request->status.result);
    }
}

void barriers_advance(ry_context *context)
{
    list_for_each_safe (request, &context->barriers, ry_request, queue) {
        if (!request->barrier.number) {
            if (request->delays || !list_empty(&request->children) ||
                request->state == REQUEST_HELD)
                return;
            enter(context, request);
        }
        finish_if_over(context, request);
    }
}

static void start(ry_request *request)
{
    list_append(&request->context->barriers, &request->queue);
    request_start_children(request);
}

static void resume(ry_request *request)
{
    if (!request_awaits_children(request))
        barriers_advance(request->context);
}

static bool abort_barrier(ry_request *request, ry_result result)
{
    ry_context *context = request->context;
    if (!request_abort_parent(request, result))
        return false;
    barriers_advance(context);
    return true;
}

const struct request_ops barrier_ops = {REQUEST_BARRIER, "a barrier", start, resume, abort_barrier};

bool barrier_take_entry(struct remote *remote, const void *body, size_t size)
{
    (void)body;
    (void)size;
    remote->accesses.barriers++;
    barriers_advance(remote->context);
    return true;
}
