#include "core/native/messages/message.h"

#include "core/native/context.h"
#include "core/native/pipeline/pipeline.h"

#include <string.h>

/* Sends to one peer with no drive between them share frames, after the first few. The next drive
 * submits them, or failing that the endpoint's progress thread. */
enum {
    BURST_AT_ONCE = 2,
    BURST_LARGEST = 1024,
};

static void pace(struct remote *remote, size_t length)
{
    ry_context *context = remote->context;
    if (remote->messages.burst_drive != context->comms.drives) {
        remote->messages.burst_drive = context->comms.drives;
        remote->messages.burst = 0;
    }
    context->remotes.urgent |= remote->messages.burst++ < BURST_AT_ONCE || length > BURST_LARGEST;
}

static bool send_eagerly(struct remote *remote, ry_request *request)
{
    size_t length = request->buffer.length;
    const void *bytes = extent_view(remote->context, &request->buffer, 0, length);
    if (!bytes) {
        request_finish(request, RY_SYSTEM_ERROR);
        return true;
    }
    struct eager_record *record = remote_append(remote, NATIVE_EAGER, sizeof *record + length);
    if (!record)
        return false;
    *record = (struct eager_record){request->tag, request->space};
    memcpy(record + 1, bytes, length);
    remote->messages.credit.messages--;
    remote->messages.credit.bytes -= length;
    pace(remote, length);
    request->mark = remote_mark(remote);
    if (list_empty(&remote->messages.undelivered) && remote_claim_delivery(remote, request->mark)) {
        request_finish(request, RY_OK);
        return true;
    }
    request_issue(request);
    request_release_heap(request);
    list_append(&remote->messages.undelivered, &request->queue);
    chore_poll(remote->context, &remote->messages.confirmer);
    return true;
}

static void confirm(struct chore *confirmer)
{
    struct remote *remote = owner_of(confirmer, struct remote, messages.confirmer);
    for (ry_request *request;
         (request = list_first(&remote->messages.undelivered, ry_request, queue));) {
        bool delivered = remote_claim_delivery(remote, request->mark);
        if (!delivered && !remote->gone) {
            chore_poll(remote->context, confirmer);
            return;
        }
        request_finish(request, delivered ? RY_OK : remote->gone);
    }
}

bool send_is_undelivered(const ry_request *request)
{
    return request->kind == REQUEST_SEND && request->state == REQUEST_ISSUED && !request->pipeline;
}

static void send_offer(struct remote *remote, ry_request *request)
{
    struct offer_record record = {request->tag, request->space};
    if (!source_open_for(request, &record.offer)) {
        request_finish(request, RY_NO_MEMORY);
        return;
    }
    request_issue(request);
    remote->messages.credit.messages--;
    remote_send(remote, NATIVE_OFFER, &record, sizeof record);
}

static void send_queued(struct chore *sender)
{
    struct remote *remote = owner_of(sender, struct remote, messages.sender);
    ry_context *context = remote->context;
    while (!list_empty(&remote->messages.sends)) {
        ry_request *request = owner_of(remote->messages.sends.next, ry_request, queue);
        size_t length = request->buffer.length;
        if (remote->gone) {
            request_finish(request, remote->gone);
        } else if (!remote->messages.credit.messages || remote_backlogged(remote)) {
            if (remote->messages.credit.messages)
                chore_poll(context, sender);
            return;
        } else if (request->delays ||
                   length > smaller(context->eager_limit, remote->messages.credit.bytes)) {
            send_offer(remote, request);
        } else if (!send_eagerly(remote, request)) {
            return;
        }
    }
}

void messages_init(ry_context *context, struct allowance room)
{
    context->messages.room = room;
    remote_of(context, context->rank)->messages.credit = message_allowance(room);
    list_init(&context->messages.prefetches);
    matcher_init(&context->messages.matcher);
}

void messages_init_peer(struct remote *remote)
{
    struct message_peer *peer = &remote->messages;
    chore_init(&peer->sender, send_queued);
    chore_init(&peer->confirmer, confirm);
    list_init(&peer->sends);
    list_init(&peer->undelivered);
}

static void start_send(ry_request *request)
{
    struct remote *remote = remote_of(request->context, request->peer);
    list_append(&remote->messages.sends, &request->queue);
    chore_schedule(request->context, &remote->messages.sender);
}

static void resume_send(ry_request *request)
{
    if (request->pipeline)
        source_resume(request->pipeline);
}

static bool abort_send(ry_request *request, ry_result result)
{
    if (request->pipeline && !source_withdraw(request->pipeline))
        return false;
    request_finish(request, result);
    return true;
}

const struct request_ops send_ops = {REQUEST_SEND, "a send", start_send, resume_send, abort_send};

bool message_take_credit(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct credit_record *record = body;
    remote->messages.credit.messages += record->messages;
    remote->messages.credit.bytes += record->bytes;
    chore_schedule(remote->context, &remote->messages.sender);
    return true;
}
