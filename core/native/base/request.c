#include "core/native/base/request.h"

#include "core/native/base/counter.h"
#include "core/native/context.h"

#include <stdlib.h>

enum {
    ADDRESS_BITS = 48
};

static size_t *waiting_count(const ry_request *request)
{
    ry_context *context = request->context;
    return request->peer < 0 ? &context->remotes.waiting_for_anyone
                             : &remote_of(context, request->peer)->waiting;
}

ry_request *request_create(ry_comm *comm, const struct request_ops *ops, int peer,
                           ry_request *parent)
{
    if (peer >= 0 && !remote_use(comm->context, peer))
        return NULL;
    ry_request *request = pool_take(&comm->context->requests.pool);
    if (!request) {
        report_write("out of memory");
        return NULL;
    }
    *request = (ry_request){.context = comm->context,
                            .comm = comm,
                            .ops = ops,
                            .kind = ops->kind,
                            .peer = peer,
                            .status = {.peer = peer, .tag = RY_ANY_TAG},
                            .parent = parent};
    list_init(&request->queue);
    list_init(&request->children);
    if (parent)
        list_append(&parent->children, &request->siblings);
    list_append(&comm->live, &request->of_comm);
    ++*waiting_count(request);
    return request;
}

ry_result request_set_buffer(ry_request *request, const void *start, size_t length)
{
    ry_result result =
        extent_describe(request->context, start, length, &request->buffer, &request->heap);
    if (request->heap)
        request->heap->users++;
    return result;
}

void request_release_heap(ry_request *request)
{
    if (request->heap)
        request->heap->users--;
    request->heap = NULL;
}

static void let_go(ry_request *request)
{
    list_remove(&request->queue);
    list_remove(&request->of_comm);
    if (request->parent)
        list_remove(&request->siblings);
    request_release_heap(request);
    if (request->kind == REQUEST_COPY && request->copy.destination_heap)
        request->copy.destination_heap->users--;
    if (request->scratch)
        free(request->scratch);
    --*waiting_count(request);
}

void request_discard(ry_request *request)
{
    list_for_each_safe (child, &request->children, ry_request, siblings)
        request_discard(child);
    let_go(request);
    pool_return(&request->context->requests.pool, request);
}

void request_start(ry_request *request)
{
    list_remove(&request->queue);
    request->state = REQUEST_STARTED;
    request->ops->start(request);
}

void request_issue(ry_request *request)
{
    list_remove(&request->queue);
    request->state = REQUEST_ISSUED;
    if (request->parent)
        request->parent->state = REQUEST_ISSUED;
}

static void tell_parent(ry_request *parent, const ry_request *child)
{
    ry_result result = child->status.result;
    if (result && !parent->status.result) {
        parent->status.result = result;
        parent->status.peer = child->peer;
    }
    if (parent->state == REQUEST_STARTED)
        parent->state = REQUEST_ISSUED;
    /* A copy between two windows: the put has waited for this get. */
    ry_request *put = list_first(&parent->children, ry_request, siblings);
    if (child->kind != REQUEST_GET || !put)
        parent->ops->resume(parent);
    else if (result)
        request_abort(put, result);
    else
        request_resume(put);
}

static ry_result explain(const ry_request *request)
{
    const ry_status *ended = &request->status;
    if (ended->result == RY_OK)
        return RY_OK;
    if (ended->result == RY_CANCELLED)
        return report(RY_CANCELLED, "the operation was cancelled");
    if (ended->result == RY_MISMATCH)
        return report(RY_MISMATCH,
                      "rank %d posted another collective, or this one with other arguments",
                      request->context_peer);
    if (ended->result == RY_TRUNCATED)
        return report(RY_TRUNCATED, "rank %d sent %zu B with tag %lld to a receive of %zu B",
                      request->context_peer, ended->length, (long long)ended->tag,
                      request->buffer.length);
    return remote_report(request->context, request->context_peer, ended->result);
}

bool request_is_unwatched(const ry_request *request)
{
    return !request->parent && !request->serial &&
           (!request->callback || request->callback_is_passive) && !request->counter &&
           !request->heard;
}

bool request_must_finish(const ry_request *request)
{
    const ry_request *first = list_first(&request->children, ry_request, siblings);
    enum request_kind kind =
        first && request->kind != REQUEST_COLLECTIVE ? first->kind : request->kind;
    if (kind == REQUEST_RECEIVE)
        return request->state == REQUEST_ISSUED || request->gate;
    return kind == REQUEST_SEND || is_access(kind) || kind == REQUEST_COPY ||
           kind == REQUEST_COLLECTIVE;
}

__attribute__((cold, noinline)) static void keep_if_unheard(const ry_request *request)
{
    if (request->status.result == RY_CANCELLED || !request_is_unwatched(request))
        return;
    struct cause what;
    request_describe(request, &what);
    struct report_text callers = report_save();
    bool of_access =
        is_access(request->kind) || (request->kind == REQUEST_BUNDLE && !request->buffer.length);
    ry_result result = explain(request);
    unheard_keep(request->comm, result, of_access, "%s, which nothing waited for, failed: %s",
                 what.text, report_last());
    report_restore(&callers);
}

void request_finish(ry_request *request, ry_result result)
{
    ry_context *context = request->context;
    if (context->observer) {
        context->observer(-1, NULL);
        context->requests.observer_told = false;
    }
    if (request->unwanted)
        result = RY_CANCELLED;
    request->unmatched =
        request->kind == REQUEST_RECEIVE && result && request->state < REQUEST_ISSUED;
    request->status.result = result;
    request->context_peer = request->status.peer;
    if (result && result != RY_TRUNCATED)
        request->status.length = 0;
    if (result)
        keep_if_unheard(request);
    let_go(request);
    if (request->ops->finished)
        request->ops->finished(request);
    if (request->gate)
        gate_leave(context, request);
    if (request->counter)
        counter_count(request->counter, &request->status);
    if (request->parent)
        tell_parent(request->parent, request);
    if (request->comm->team->sorted)
        request->status.peer = team_from_context(request->comm->team, request->status.peer);
    if (request->callback) {
        request->state = REQUEST_FINISHED;
        list_append(&request->comm->finished, &request->queue);
    } else {
        request_make_ready(request);
    }
}

void request_make_ready(ry_request *request)
{
    request->state = REQUEST_READY;
    if (!request->serial)
        pool_return(&request->context->requests.pool, request);
}

void request_delay(ry_request *request)
{
    request->delays++;
    list_for_each (child, &request->children, ry_request, siblings)
        child->delays++;
}

void request_resume(ry_request *request)
{
    request->delays--;
    /* Children go on in chores, so none finishes here. */
    list_for_each (child, &request->children, ry_request, siblings)
        request_resume(child);
    if (!request->delays && request->state != REQUEST_HELD)
        request->ops->resume(request);
}

void request_start_children(ry_request *request)
{
    /* Children only join queues here, so none finishes before all have started. */
    list_for_each (child, &request->children, ry_request, siblings)
        request_start(child);
    request->ops->resume(request);
}

bool request_awaits_children(const ry_request *request)
{
    return request->state == REQUEST_HELD || !list_empty(&request->children);
}

bool request_abort_parent(ry_request *request, ry_result result)
{
    /* Held meanwhile, so that its last child does not finish it. The children end last first, since
     * ending a copy's get would also end its put. */
    request->state = REQUEST_HELD;
    for (struct list *node = request->children.previous, *previous; node != &request->children;
         node = previous) {
        previous = node->previous;
        request_abort(owner_of(node, ry_request, siblings), result);
    }
    if (!list_empty(&request->children)) {
        request->state = REQUEST_ISSUED;
        return false;
    }
    request->status.peer = request->peer;
    request_finish(request, result);
    return true;
}

static void resume_bundle(ry_request *request)
{
    if (!request_awaits_children(request) && (!request->delays || request->status.result))
        request_finish(request, request->status.result);
}

const struct request_ops bundle_ops = {REQUEST_BUNDLE, "an operation", request_start_children,
                                       resume_bundle, request_abort_parent};

bool request_abort(ry_request *request, ry_result result)
{
    return request->ops->abort(request, result);
}

ry_result request_cancel(ry_request *request)
{
    request->heard |= request->state >= REQUEST_FINISHED;
    if (request->state < REQUEST_ISSUED) {
        request_abort(request, RY_CANCELLED);
        return RY_OK;
    }
    /* Its peer has gone, and nobody has been told yet. */
    if (request->state == REQUEST_FINISHED && request->unmatched && !request->counter &&
        list_linked(&request->queue))
        request->status.result = RY_CANCELLED;
    if (request->state >= REQUEST_FINISHED && request->status.result == RY_CANCELLED)
        return RY_OK;
    return report(RY_TOO_LATE, "the operation is already under way or over");
}

ry_request *request_make_handle(ry_request *request)
{
    ry_context *context = request->context;
    context->requests.handles_made = context->requests.handles_made % UINT16_MAX + 1;
    request->serial = context->requests.handles_made;
    return (ry_request *)((uintptr_t)request | (uintptr_t)request->serial << ADDRESS_BITS);
}

ry_request *request_behind(const ry_request *handle)
{
    return (ry_request *)((uintptr_t)handle & (((uintptr_t)1 << ADDRESS_BITS) - 1));
}

ry_result request_check_handle(const ry_request *handle)
{
    if (request_behind(handle)->serial != (uintptr_t)handle >> ADDRESS_BITS)
        return report(RY_INVALID, "the request has been released");
    return RY_OK;
}

void request_release(ry_request *request)
{
    request->serial = 0;
    if (request->state >= REQUEST_FINISHED && request->status.result && !request->comm->closing &&
        !request->context->closed)
        keep_if_unheard(request);
    if (request->state == REQUEST_READY)
        pool_return(&request->context->requests.pool, request);
}

ry_result request_outcome(ry_request *request, ry_status *status)
{
    if (request->state != REQUEST_READY) {
        if (status)
            *status = (ry_status){RY_PENDING, -1, RY_ANY_TAG, 0};
        return RY_PENDING;
    }
    if (status)
        *status = request->status;
    request->heard = true;
    return explain(request);
}

int request_describe(const ry_request *request, struct cause *text)
{
    if (request->kind == REQUEST_COLLECTIVE) {
        cause_write(text, "%s", request->ops->name);
        const ry_request *step = list_first(&request->children, ry_request, siblings);
        return step ? step->peer : -1;
    }
    if (!list_empty(&request->children))
        request = owner_of(request->children.next, ry_request, siblings);
    cause_write(text, "%s", request->ops->name);
    if (request->buffer.length)
        cause_write(text, "%s of %zu B", text->text, request->buffer.length);
    if (request->status.tag >= 0)
        cause_write(text, "%s with tag %lld", text->text, (long long)request->status.tag);
    if (request->delays)
        cause_write(text, "%s, behind earlier work on its stream", text->text);
    if (request->kind == REQUEST_BARRIER && request->barrier.number)
        return request->barrier.awaited;
    return request->delays ? -1 : request->status.peer;
}
