#include "core/native/barrier.h"

#include "core/native/context.h"

static void enter(ry_context *context, ry_request *request)
{
    request->state = REQUEST_ISSUED;
    request->barrier.number = context->remotes[context->rank].barriers + 1;
    context->remotes[context->rank].barriers++;
    for (int rank = 0; rank < context->ranks; rank++)
        if (rank != context->rank)
            remote_send(&context->remotes[rank], NATIVE_BARRIER, NULL, 0);
}

static const struct remote *missing_for_good(const ry_context *context, uint64_t number)
{
    const struct remote *missing = NULL;
    for (int rank = 0; context->peers_gone && rank < context->ranks; rank++) {
        const struct remote *remote = &context->remotes[rank];
        /* A lost rank is the likelier cause, and one that closed its echo. */
        if (remote->gone && remote->barriers < number && (!missing || remote->gone == RY_PEER_LOST))
            missing = remote;
    }
    return missing;
}

static void finish_if_over(ry_context *context, ry_request *request)
{
    int *awaited = &request->barrier.awaited;
    while (*awaited < context->ranks &&
           context->remotes[*awaited].barriers >= request->barrier.number)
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

bool barrier_take_entry(struct remote *remote, const void *body, size_t size)
{
    (void)body;
    (void)size;
    remote->barriers++;
    barriers_advance(remote->context);
    return true;
}
