#include "core/native/message.h"

#include "core/native/context.h"
#include "core/native/flow.h"

enum {
    CREDIT_BATCH_MAX = 1024
};

static uint64_t credit_batch(struct allowance room)
{
    return smaller(room.messages / 4 + 1, CREDIT_BATCH_MAX);
}

/* Credit returns in batches, so what may be owed comes on top of the promised room. */
struct allowance message_allowance(struct allowance room)
{
    return (struct allowance){room.messages + credit_batch(room) - 1, room.bytes};
}

static void return_credit(ry_context *context, const struct envelope *envelope)
{
    struct remote *remote = &context->remotes[envelope->peer];
    struct allowance *owed = &remote->owed;
    owed->messages++;
    owed->bytes += envelope_payload(envelope);
    if (owed->messages < credit_batch(context->room) && owed->bytes <= context->room.bytes / 4)
        return;
    const struct credit_record record = {owed->messages, owed->bytes};
    remote_send(remote, NATIVE_CREDIT, &record, sizeof record);
    remote->taken.messages -= owed->messages;
    remote->taken.bytes -= owed->bytes;
    *owed = (struct allowance){0};
}

static void finish_receive(ry_request *request, ry_result result)
{
    bool truncated = request->status.length > request->buffer.length;
    request_finish(request, !result && truncated ? RY_TRUNCATED : result);
}

static void pulled(struct flow *flow)
{
    finish_receive(flow->request, flow->result);
}

static void deliver(ry_request *request, const struct envelope *envelope, const void *payload)
{
    ry_context *context = request->context;
    struct extent filled =
        extent_part(&request->buffer, 0, smaller(envelope->offer.length, request->buffer.length));
    if (!envelope->offered) {
        bool stored = extent_store(context, &filled, 0, payload, filled.length);
        finish_receive(request, stored ? RY_OK : RY_SYSTEM_ERROR);
        return;
    }
    request->flow = sink_open(&context->remotes[envelope->peer], &envelope->offer, &filled, pulled);
    if (request->flow)
        request->flow->request = request;
    else
        request_finish(request, RY_NO_MEMORY);
}

static void pair(ry_request *request, const struct envelope *envelope)
{
    request_issue(request);
    request->status = (ry_status){RY_OK, envelope->peer, envelope->tag, envelope->offer.length};
    return_credit(request->context, envelope);
}

void message_resume_receive(ry_request *request)
{
    struct matcher *matcher = &request->context->matcher;
    struct message *message = request->parked;
    if (!message || request->delays)
        return;
    request->parked = NULL;
    deliver(request, &message->envelope, message->payload);
    match_free(matcher, message);
}

ry_result message_check_source(const ry_context *context, int peer, int *culprit)
{
    *culprit = peer;
    if (peer >= 0)
        return context->remotes[peer].gone;
    /* Without any peer, only what is already on its way from this rank itself can come. */
    const struct remote *own = &context->remotes[context->rank];
    if (context->ranks == 1 || context->peers_gone < context->ranks - 1 || own->filling.used ||
        own->waiting)
        return RY_OK;
    *culprit = context->lost_rank >= 0 ? context->lost_rank : !context->rank;
    return context->remotes[*culprit].gone;
}

void message_start_receive(ry_request *request)
{
    ry_context *context = request->context;
    struct message *message = match_find_message(&context->matcher, request->peer, request->tag);
    if (message) {
        match_remove_message(&context->matcher, message);
        pair(request, &message->envelope);
        request->parked = message;
        message_resume_receive(request);
        return;
    }
    int culprit;
    ry_result result = message_check_source(context, request->peer, &culprit);
    if (result) {
        request->status.peer = culprit;
        request_finish(request, result);
    } else if (!match_post(&context->matcher, &request->posting, request->peer, request->tag)) {
        request_finish(request, RY_NO_MEMORY);
    }
}

void message_abandon_receive(ry_request *request)
{
    ry_context *context = request->context;
    struct message *message = request->parked;
    if (request->posting.waiter.bucket)
        match_remove_posting(&context->matcher, &request->posting);
    if (!message)
        return;
    if (message->envelope.offered)
        sink_answer(&context->remotes[message->envelope.peer], &message->envelope.offer, RY_CLOSED);
    match_free(&context->matcher, message);
    request->parked = NULL;
}

static bool arrive(struct remote *remote, const struct envelope *envelope, const void *payload)
{
    ry_context *context = remote->context;
    struct matcher *matcher = &context->matcher;
    struct allowance allowed = message_allowance(context->room);
    remote->taken.messages++;
    remote->taken.bytes += envelope_payload(envelope);
    if ((uint64_t)envelope->tag > RY_TAG_MAX || remote->taken.messages > allowed.messages ||
        remote->taken.bytes > allowed.bytes)
        return false;

    struct posting *posting = match_find_posting(matcher, envelope->peer, envelope->tag);
    ry_request *request = posting ? owner_of(posting, ry_request, posting) : NULL;
    struct message *copy = NULL;
    if (!request || request->delays) {
        copy = match_copy(matcher, envelope, payload);
        if (!copy || (!request && !match_keep(matcher, copy))) {
            remote_abort(remote, "out of memory for an unmatched message");
            return true;
        }
    }
    if (!request)
        return true;
    match_remove_posting(matcher, posting);
    pair(request, envelope);
    request->parked = copy;
    if (!copy)
        deliver(request, envelope, payload);
    return true;
}

bool message_take_eager(struct remote *remote, const void *body, size_t size)
{
    const struct eager_record *record = body;
    const struct envelope envelope = {
        .peer = remote->rank, .tag = (int64_t)record->tag, .offer.length = size - sizeof *record};
    return arrive(remote, &envelope, record + 1);
}

bool message_take_offer(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct offer_record *record = body;
    const struct envelope envelope = {remote->rank, (int64_t)record->tag, true, record->offer};
    return arrive(remote, &envelope, NULL);
}

/* A wildcard receive may have been meant for a peer that is lost, so it fails too. After an orderly
 * close it stays while another peer is left. */
void messages_fail(struct remote *remote)
{
    ry_context *context = remote->context;
    int culprit;
    bool wildcards =
        remote->gone == RY_PEER_LOST || message_check_source(context, RY_ANY_SOURCE, &culprit);
    list_for_each (comm, &context->comms, ry_comm, of_context) {
        list_for_each_safe (request, &comm->live, ry_request, of_comm) {
            if (request->kind == REQUEST_RECEIVE && request->state == REQUEST_STARTED &&
                (request->peer < 0 ? wildcards : request->peer == remote->rank)) {
                request->status.peer = remote->rank;
                request_abort(request, remote->gone);
            }
        }
    }
    chore_schedule(context, &remote->sender);
}
