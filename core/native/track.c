#include "core/native/track.h"

#include "core/native/context.h"
#include "core/native/flow.h"
#include "core/native/ordering.h"

#include <stdlib.h>
#include <string.h>

enum {
    AWAITED_BYTES_MAX = 1 << 20, /* bounds the replies that a target has to queue */
    REPLY_COST = 32,
};

static bool is_large(const ry_request *request)
{
    return request->buffer.length > request->context->eager_limit;
}

static size_t reply_cost(const ry_request *request)
{
    bool has_payload = request->kind == REQUEST_GET && !is_large(request);
    return REPLY_COST + (has_payload ? request->buffer.length : 0);
}

static void await_reply(struct remote *remote, ry_request *request)
{
    request_issue(request);
    list_append(&remote->awaiting, &request->queue);
    remote->awaited_bytes += reply_cost(request);
}

static bool append_put(struct track *track, const struct access *access, uint32_t flags,
                       const void *rest, size_t length)
{
    size_t signal_size = access->signal.window ? sizeof access->signal : 0;
    struct put_record *record =
        remote_append(track->remote, NATIVE_PUT, sizeof *record + signal_size + length);
    if (!record)
        return false;
    *record = (struct put_record){access->window, flags | (signal_size ? PUT_SIGNAL : 0),
                                  access->offset, track->comm};
    if (signal_size)
        memcpy(record + 1, &access->signal, sizeof access->signal);
    memcpy((char *)(record + 1) + signal_size, rest, length);
    track->accesses++;
    return true;
}

static bool is_small_device_put(const ry_request *request)
{
    return request->kind == REQUEST_PUT && request->buffer.on_device && !is_large(request);
}

/* Moves the sources of the queue's next small puts into host memory, with one wait for them all. */
static void prefetch(struct track *track)
{
    ry_context *context = track->remote->context;
    ry_request *puts[BATCH_ENTRIES];
    const void *fetched[BATCH_ENTRIES];
    unsigned count = 0, seen = 0;
    list_for_each (request, &track->queued, ry_request, queue) {
        bool orders = request->kind == REQUEST_FENCE || request->kind == REQUEST_FLUSH;
        if (request->delays || orders || seen++ == BATCH_ENTRIES)
            break;
        if (is_small_device_put(request) &&
            (fetched[count] = batch_fetch(context, &request->buffer)))
            puts[count++] = request;
    }
    batch_settle(context);
    for (unsigned i = 0; i < count && !context->gpu.broken; i++) {
        size_t length = puts[i]->buffer.length;
        if ((puts[i]->scratch = malloc(length)))
            puts[i]->buffer =
                (struct extent){memcpy(puts[i]->scratch, fetched[i], length), length, false};
    }
}

/* These return false if the connection is ending, and the request stays queued until it has. */

static bool issue_small_put(struct track *track, ry_request *request)
{
    const struct access *access = &request->access;
    size_t length = request->buffer.length;
    if (request->buffer.on_device && request->queue.next != &track->queued)
        prefetch(track);
    const void *bytes = extent_view(request->context, &request->buffer, 0, length);
    if (bytes && !append_put(track, access, access->confirmed ? PUT_CONFIRM : 0, bytes, length))
        return false;
    if (bytes && access->confirmed)
        await_reply(track->remote, request);
    else
        request_finish(request, bytes ? RY_OK : RY_SYSTEM_ERROR);
    return true;
}

static bool issue_large_put(struct track *track, ry_request *request)
{
    struct offer offer;
    if (!source_open_for(request, &offer)) {
        request_finish(request, RY_NO_MEMORY);
        return true;
    }
    request_issue(request);
    track->active[track->active_count++] = request;
    return append_put(track, &request->access, PUT_OFFERED, &offer, sizeof offer);
}

static bool issue_get(struct track *track, ry_request *request)
{
    struct get_record *record = remote_append(track->remote, NATIVE_GET, sizeof *record);
    if (!record)
        return false;
    *record =
        (struct get_record){request->access.window, request->access.offset, request->buffer.length};
    track->accesses++;
    await_reply(track->remote, request);
    if (is_large(request))
        track->active[track->active_count++] = request;
    return true;
}

static void finish_flush(struct track *track, ry_request *request, ry_result result)
{
    ry_result failure = track->failure;
    track->failure = RY_OK;
    request_finish(request, result ? result : failure);
}

static bool issue_flush(struct track *track, ry_request *request)
{
    if (track->flushed == track->accesses) {
        finish_flush(track, request, RY_OK);
        return true;
    }
    if (!remote_send(track->remote, NATIVE_FLUSH, NULL, 0))
        return false;
    request->flushed = track->accesses;
    await_reply(track->remote, request);
    return true;
}

static bool issue(struct track *track, ry_request *request)
{
    if (request->kind == REQUEST_FENCE) {
        request_finish(request, RY_OK);
        return true;
    }
    if (request->kind == REQUEST_FLUSH)
        return issue_flush(track, request);
    request->context->urgent |= !request->access.unordered || is_large(request);
    if (request->kind == REQUEST_GET)
        return issue_get(track, request);
    return is_large(request) ? issue_large_put(track, request) : issue_small_put(track, request);
}

static bool is_held_back(const struct track *track, const ry_request *request)
{
    for (unsigned i = 0; i < track->active_count; i++)
        if (ordering_holds_back(track->active[i], request))
            return true;
    return request->delays || (is_large(request) && track->active_count == TRACK_ACTIVE_MAX);
}

/* With the peer gone, what has nothing to tell it still succeeds. */
static void fail_first(struct track *track, ry_request *request)
{
    if (request->kind == REQUEST_FENCE)
        request_finish(request, RY_OK);
    else if (request->kind == REQUEST_FLUSH)
        finish_flush(track, request,
                     track->flushed == track->accesses ? RY_OK : track->remote->gone);
    else
        request_finish(request, track->remote->gone);
}

static void advance(struct chore *chore)
{
    struct track *track = owner_of(chore, struct track, chore);
    struct remote *remote = track->remote;
    while (!list_empty(&track->queued)) {
        ry_request *request = owner_of(track->queued.next, ry_request, queue);
        if (remote->gone && !track->active_count) {
            fail_first(track, request);
        } else if (remote->gone || is_held_back(track, request)) {
            return;
        } else if (remote_backlogged(remote) || remote->awaited_bytes >= AWAITED_BYTES_MAX ||
                   !issue(track, request)) {
            chore_poll(remote->context, chore);
            return;
        }
    }
}

struct track *track_of(ry_comm *comm, int peer)
{
    if (!comm->tracks)
        comm->tracks = calloc(comm->context->ranks, sizeof *comm->tracks);
    if (comm->tracks && comm->tracks[peer])
        return comm->tracks[peer];
    struct track *track = comm->tracks ? malloc(sizeof *track) : NULL;
    if (!track) {
        report_write("out of memory");
        return NULL;
    }
    *track = (struct track){.remote = &comm->context->remotes[peer], .comm = comm->id};
    chore_init(&track->chore, advance);
    list_init(&track->queued);
    list_append(&comm->used_tracks, &track->of_comm);
    return comm->tracks[peer] = track;
}

void tracks_free(ry_comm *comm)
{
    list_for_each_safe (track, &comm->used_tracks, struct track, of_comm) {
        list_remove(&track->chore.node);
        free(track);
    }
    free(comm->tracks);
}

void track_start(ry_request *request)
{
    list_append(&request->track->queued, &request->queue);
    chore_schedule(request->context, &request->track->chore);
}

void track_forget(const ry_request *request)
{
    struct track *track = request->track;
    for (unsigned i = 0; i < track->active_count; i++)
        if (track->active[i] == request)
            track->active[i] = track->active[--track->active_count];
    bool is_access = request->kind == REQUEST_PUT || request->kind == REQUEST_GET;
    bool caller_knows = (request->parent ? request->parent : request)->blocking ||
                        request->status.result == RY_CANCELLED;
    if (is_access && !caller_knows && !track->failure)
        track->failure = request->status.result;
    if (!list_empty(&track->queued))
        chore_schedule(request->context, &track->chore);
}

bool track_put_at_once(struct track *track, const struct extent *source,
                       const struct access *access)
{
    struct remote *remote = track->remote;
    return list_empty(&track->queued) && !access->signal.window && !source->on_device &&
           source->length && source->length <= remote->context->eager_limit && !remote->gone &&
           !remote_backlogged(remote) &&
           append_put(track, access, 0, source->start, source->length);
}

static void got(struct flow *flow)
{
    request_finish(flow->request, flow->result);
}

static void take_payload(struct remote *remote, ry_request *request, const void *payload)
{
    const struct extent *buffer = &request->buffer;
    if (!is_large(request)) {
        bool stored = extent_store(remote->context, buffer, 0, payload, buffer->length);
        request_finish(request, stored ? RY_OK : RY_SYSTEM_ERROR);
    } else if ((request->flow = sink_open(remote, payload, buffer, got))) {
        request->flow->request = request;
    } else {
        request_finish(request, RY_NO_MEMORY);
    }
}

static void stop_awaiting(struct remote *remote, ry_request *request)
{
    list_remove(&request->queue);
    remote->awaited_bytes -= reply_cost(request);
}

bool track_take_reply(struct remote *remote, const void *body, size_t size)
{
    const struct reply_record *record = body;
    ry_request *request = list_first(&remote->awaiting, ry_request, queue);
    if (!request)
        return false;
    ry_result result = result_from_wire(record->result);
    bool has_payload = !result && request->kind == REQUEST_GET;
    size_t payload = is_large(request) ? sizeof(struct offer) : request->buffer.length;
    if (size != sizeof *record + (has_payload ? payload : 0))
        return false;
    stop_awaiting(remote, request);
    if (has_payload) {
        take_payload(remote, request, record + 1);
    } else if (request->kind == REQUEST_FLUSH) {
        request->track->flushed = request->flushed;
        finish_flush(request->track, request, result);
    } else {
        request_finish(request, result);
    }
    return true;
}

bool track_take_fault(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct fault_record *record = body;
    list_for_each (comm, &remote->context->comms, ry_comm, of_context) {
        struct track *track = comm->tracks ? comm->tracks[remote->rank] : NULL;
        if (track && track->comm == record->comm && !track->failure)
            track->failure = result_from_wire(record->result);
    }
    return true;
}

void tracks_fail(struct remote *remote)
{
    while (!list_empty(&remote->awaiting)) {
        ry_request *request = owner_of(remote->awaiting.next, ry_request, queue);
        stop_awaiting(remote, request);
        request_finish(request, remote->gone);
    }
    list_for_each (comm, &remote->context->comms, ry_comm, of_context)
        if (comm->tracks && comm->tracks[remote->rank])
            chore_schedule(remote->context, &comm->tracks[remote->rank]->chore);
}
