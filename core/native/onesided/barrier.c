#include "core/native/onesided/barrier.h"

#include "core/native/base/tree.h"
#include "core/native/context.h"

/* The root lets all go once they have entered. A barrier that was given up here still counts. */
static void pass_on(ry_context *context)
{
    struct relay *relay = &context->relay;
    int rank = context->rank, size = tree_size(rank, context->ranks);
    struct remote *parent = remote_of(context, tree_parent(rank));
    uint64_t entered = remote_of(context, rank)->accesses.barriers;
    if (!entered)
        return;
    for (int step = 1; step < size; step *= 2)
        entered = smaller(entered, remote_of(context, rank + step)->accesses.barriers);
    for (; rank && relay->barriers_up < entered; relay->barriers_up++)
        remote_send(parent, NATIVE_BARRIER, NULL, 0);
    for (; relay->barriers_down < smaller(entered, parent->accesses.barriers);
         relay->barriers_down++)
        for (int step = 1; step < size; step *= 2)
            remote_send(remote_of(context, rank + step), NATIVE_BARRIER, NULL, 0);
}

static void finish_if_let_go(ry_context *context, ry_request *request)
{
    const struct gone_record *broken = &context->relay.broken;
    int rank = context->rank;
    request->barrier.awaited = tree_parent(rank);
    for (int step = 1; step < tree_size(rank, context->ranks); step *= 2)
        if (remote_of(context, rank + step)->accesses.barriers < request->barrier.number)
            request->barrier.awaited = rank + step;
    if (request->barrier.number <= context->relay.barriers_down) {
        request_finish(request, request->status.result);
    } else if (broken->result && request->barrier.number > broken->barriers) {
        request->status.peer = (int)broken->rank;
        request_finish(request, broken->result);
    }
}

uint64_t barrier_enter(ry_context *context)
{
    struct remote *own = remote_of(context, context->rank);
    own->accesses.barriers++;
    if (context->remotes.sparse)
        pass_on(context);
    else
        relay_send(own, NATIVE_BARRIER, NULL, 0);
    return own->accesses.barriers;
}

static const struct remote *missing_for_good(const ry_context *context, uint64_t number)
{
    const struct remote *missing = NULL;
    for (int rank = 0; context->remotes.gone && rank < context->ranks; rank++) {
        const struct remote *remote = remote_of(context, rank);
        /* Blame a lost rank first: one that closed was probably reacting to it. */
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
            request->state = REQUEST_ISSUED;
            request->barrier.number = barrier_enter(context);
        }
        (context->remotes.sparse ? finish_if_let_go : finish_if_over)(context, request);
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
    if (remote->context->remotes.sparse)
        pass_on(remote->context);
    barriers_advance(remote->context);
    return true;
}
