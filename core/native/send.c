#include "core/native/message.h"

#include "core/native/context.h"
#include "core/native/flow.h"

#include <string.h>

/* Sends to one peer with no drive between them share frames, after the first few. The next drive
 * submits them, or failing that the endpoint's housekeeper. */
enum {
    BURST_AT_ONCE = 2,
    BURST_LARGEST = 1024,
};

static void pace(struct remote *remote, size_t length)
{
    ry_context *context = remote->context;
    if (remote->burst_drive != context->drives) {
        remote->burst_drive = context->drives;
        remote->burst = 0;
    }
    context->urgent |= remote->burst++ < BURST_AT_ONCE || length > BURST_LARGEST;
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
    record->tag = request->tag;
    memcpy(record + 1, bytes, length);
    remote->credit.messages--;
    remote->credit.bytes -= length;
    pace(remote, length);
    request_finish(request, RY_OK);
    return true;
}

static void send_offer(struct remote *remote, ry_request *request)
{
    struct offer_record record = {.tag = request->tag};
    if (!source_open_for(request, &record.offer)) {
        request_finish(request, RY_NO_MEMORY);
        return;
    }
    request_issue(request);
    remote->credit.messages--;
    remote_send(remote, NATIVE_OFFER, &record, sizeof record);
}

void message_send_queued(struct chore *sender)
{
    struct remote *remote = owner_of(sender, struct remote, sender);
    ry_context *context = remote->context;
    while (!list_empty(&remote->sends)) {
        ry_request *request = owner_of(remote->sends.next, ry_request, queue);
        size_t length = request->buffer.length;
        if (remote->gone) {
            request_finish(request, remote->gone);
        } else if (!remote->credit.messages || remote_backlogged(remote)) {
            if (remote->credit.messages)
                chore_poll(context, sender);
            return;
        } else if (request->delays ||
                   length > smaller(context->eager_limit, remote->credit.bytes)) {
            send_offer(remote, request);
        } else if (!send_eagerly(remote, request)) {
            return;
        }
    }
}

void message_start_send(ry_request *request)
{
    struct remote *remote = &request->context->remotes[request->peer];
    list_append(&remote->sends, &request->queue);
    chore_schedule(request->context, &remote->sender);
}

bool message_take_credit(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct credit_record *record = body;
    remote->credit.messages += record->messages;
    remote->credit.bytes += record->bytes;
    chore_schedule(remote->context, &remote->sender);
    return true;
}
