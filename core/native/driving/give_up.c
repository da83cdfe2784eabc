#include "core/native/driving/give_up.h"

#include "core/native/context.h"

#include <stdlib.h>

void give_up_prepare(ry_request *request)
{
    if (!request->buffer.length)
        return;
    request->buffer.staged = true;
    list_for_each (child, &request->children, ry_request, siblings)
        child->buffer.staged = true;
}

static void move_to(ry_request *request, const struct extent *own)
{
    request->buffer = *own;
    if (request->pipeline)
        pipeline_move(request->pipeline, own);
    list_for_each (child, &request->children, ry_request, siblings)
        move_to(child, own);
}

static bool go_on_in_own_memory(ry_request *request)
{
    ry_context *context = request->context;
    const struct extent own = {.start = malloc(request->buffer.length),
                               .length = request->buffer.length};
    if (!own.start)
        return false;
    bool is_get = request->kind == REQUEST_GET, writes = is_get || request->kind == REQUEST_ATOMIC;
    if (writes && request->buffer.on_device)
        context->gpu.broken |= !gpu_await_copies(context);
    if (!writes && !extent_copy(context, &own, &request->buffer)) {
        free(own.start);
        return false;
    }
    request->scratch = own.start;
    request->unwanted = request->heard = is_get;
    request->blocking = false; /* so that a flush reports its failure */
    request_release_heap(request);
    move_to(request, &own);
    return true;
}

bool give_up(ry_request *request)
{
    if (request->kind == REQUEST_RECEIVE)
        return receive_give_up(request);
    if (request->kind == REQUEST_COLLECTIVE) {
        request->collective.output = NULL;
        request->heard = true;
    }
    if (!request->buffer.length || request->scratch || send_is_undelivered(request))
        return true;
    if ((request->delays || request->kind == REQUEST_GET) && request_abort(request, RY_CANCELLED))
        return true;
    return go_on_in_own_memory(request);
}
