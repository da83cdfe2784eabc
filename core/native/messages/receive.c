#include "core/native/messages/message.h"

#include "core/native/context.h"
#include "core/native/pipeline/pipeline.h"

#include <stdlib.h>

enum {
    CREDIT_BATCH_MAX = 1024
};

/* The payload of a message whose receive gave up half way. It goes on arriving, for the next. */
struct prefetch {
    struct list of_context;
    struct extent bytes;
    bool arriving;
    ry_result result;
    ry_request *next_receive;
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
    struct remote *remote = remote_of(context, envelope->peer);
    struct allowance *owed = &remote->messages.owed;
    owed->messages++;
    owed->bytes += envelope_payload(envelope);
    if (owed->messages < credit_batch(context->messages.room) &&
        owed->bytes <= context->messages.room.bytes / 4)
        return;
    const struct credit_record record = {owed->messages, owed->bytes};
    remote_send(remote, NATIVE_CREDIT, &record, sizeof record);
    remote->messages.taken.messages -= owed->messages;
    remote->messages.taken.bytes -= owed->bytes;
    *owed = (struct allowance){0};
}

static void finish_receive(ry_request *request, ry_result result)
{
    bool truncated = request->status.length > request->buffer.length;
    request_finish(request, !result && truncated ? RY_TRUNCATED : result);
}

static void pulled(struct pipeline *pipeline)
{
    finish_receive(pipeline->request, pipeline->result);
}

static void prefetch_destroy(struct prefetch *prefetch)
{
    list_remove(&prefetch->of_context);
    free(prefetch->bytes.start);
    free(prefetch);
}

void messages_free(ry_context *context)
{
    list_for_each_safe (prefetch, &context->messages.prefetches, struct prefetch, of_context)
        prefetch_destroy(prefetch);
    matcher_destroy(&context->messages.matcher);
}

static void deliver(ry_request *request, const struct envelope *envelope, const void *payload)
{
    ry_context *context = request->context;
    struct extent filled =
        extent_part(&request->buffer, 0, smaller(envelope->offer.length, request->buffer.length));
    struct prefetch *prefetch = envelope->prefetch;
    if (prefetch) {
        struct extent wanted = extent_part(&prefetch->bytes, 0, filled.length);
        ry_result result = prefetch->result;
        if (!result && !extent_copy(context, &filled, &wanted))
            result = RY_SYSTEM_ERROR;
        prefetch_destroy(prefetch);
        finish_receive(request, result);
        return;
    }
    if (!envelope->offered) {
        bool stored = extent_store(context, &filled, 0, payload, filled.length);
        finish_receive(request, stored ? RY_OK : RY_SYSTEM_ERROR);
        return;
    }
    request->pipeline =
        sink_open(remote_of(context, envelope->peer), &envelope->offer, &filled, pulled);
    if (request->pipeline)
        request->pipeline->request = request;
    else
        request_finish(request, RY_NO_MEMORY);
}

static void pair(ry_request *request, const struct envelope *envelope)
{
    request_issue(request);
    request->status = (ry_status){RY_OK, envelope->peer, envelope->tag, envelope->offer.length};
    request->arrival = envelope->arrival;
    if (!envelope->credited)
        return_credit(request->context, envelope);
    if (envelope->prefetch)
        envelope->prefetch->next_receive = request;
}

static void resume_receive(ry_request *request)
{
    struct tag_matcher *matcher = &request->context->messages.matcher;
    struct unexpected *message = request->parked;
    if (!message || request->delays ||
        (message->envelope.prefetch && message->envelope.prefetch->arriving))
        return;
    request->parked = NULL;
    deliver(request, &message->envelope, message->payload);
    match_free(matcher, message);
}

ry_result message_check_source(const ry_comm *comm, int peer, int *culprit)
{
    const ry_context *context = comm->context;
    const struct team *team = comm->team;
    *culprit = peer;
    if (peer >= 0)
        return remote_of(context, peer)->gone;
    /* Without any peer, only what is already on its way from this rank itself can come. */
    const struct remote *own = remote_of(context, context->rank), *blamed = NULL;
    if (context->remotes.gone < team->ranks - 1 || own->filling.used || own->waiting)
        return RY_OK;
    for (int rank = 0; rank < team->ranks; rank++) {
        const struct remote *member = remote_of(context, team_to_context(team, rank));
        if (member && member->own)
            continue;
        if (!member || !member->gone)
            return RY_OK;
        if (!blamed || (member->gone == RY_PEER_LOST && blamed->gone != RY_PEER_LOST))
            blamed = member;
    }
    if (!blamed)
        return RY_OK;
    *culprit = blamed->rank;
    return blamed->gone;
}

static void start_receive(ry_request *request)
{
    ry_context *context = request->context;
    struct unexpected *message =
        match_find_message(&context->messages.matcher, request->space, request->peer, request->tag);
    if (message) {
        match_remove_message(&context->messages.matcher, message);
        pair(request, &message->envelope);
        request->parked = message;
        resume_receive(request);
        return;
    }
    int culprit;
    ry_result result = message_check_source(request->comm, request->peer, &culprit);
    if (result) {
        request->status.peer = culprit;
        request_finish(request, result);
    } else if (!match_post(&context->messages.matcher, &request->posting, request->space,
                           request->peer, request->tag)) {
        request_finish(request, RY_NO_MEMORY);
    }
}

/* The message takes its old place, or a receive that has been posted since. */
static void give_back(ry_context *context, struct unexpected *message)
{
    struct tag_matcher *matcher = &context->messages.matcher;
    struct envelope *envelope = &message->envelope;
    envelope->credited = true;
    if (envelope->prefetch)
        envelope->prefetch->next_receive = NULL;
    struct posted_receive *posting =
        match_find_posting(matcher, envelope->space, envelope->peer, envelope->tag);
    if (posting) {
        ry_request *request = owner_of(posting, ry_request, posting);
        match_remove_posting(matcher, posting);
        pair(request, envelope);
        request->parked = message;
        resume_receive(request);
    } else if (!match_keep(matcher, message)) {
        remote_abort(remote_of(context, envelope->peer), "out of memory for an unmatched message");
    }
}

static bool abort_receive(ry_request *request, ry_result result)
{
    ry_context *context = request->context;
    struct unexpected *message = request->parked;
    if (request->pipeline)
        return false;
    if (request->posting.waiter.bucket)
        match_remove_posting(&context->messages.matcher, &request->posting);
    request_finish(request, result);
    if (message)
        give_back(context, message);
    return true;
}

static void prefetched(struct pipeline *pipeline)
{
    struct prefetch *prefetch = pipeline->prefetch;
    prefetch->arriving = false;
    prefetch->result = pipeline->result;
    if (prefetch->next_receive)
        resume_receive(prefetch->next_receive);
}

/* Turns the message that is arriving in the request's buffer into one that it only holds. */
static bool detach_pipeline(ry_request *request)
{
    ry_context *context = request->context;
    struct pipeline *pipeline = request->pipeline;
    struct prefetch *prefetch = malloc(sizeof *prefetch);
    const struct extent bytes = {.start = malloc(larger(pipeline->offer.length, 1)),
                                 .length = pipeline->offer.length};
    const struct envelope envelope = {.peer = request->status.peer,
                                      .space = request->space,
                                      .tag = request->status.tag,
                                      .offered = true,
                                      .offer = pipeline->offer,
                                      .arrival = request->arrival,
                                      .prefetch = prefetch};
    const struct extent so_far = extent_part(&pipeline->buffer, 0, pipeline->asked);
    if (!prefetch || !bytes.start || !extent_copy(context, &bytes, &so_far) ||
        !(request->parked = match_copy(&context->messages.matcher, &envelope, NULL))) {
        free(prefetch);
        free(bytes.start);
        return false;
    }
    *prefetch = (struct prefetch){.bytes = bytes, .arriving = true};
    list_append(&context->messages.prefetches, &prefetch->of_context);
    pipeline->request = NULL;
    pipeline->prefetch = prefetch;
    pipeline->finished = prefetched;
    pipeline_move(pipeline, &bytes);
    request->pipeline = NULL;
    return true;
}

bool receive_give_up(ry_request *request)
{
    return (!request->pipeline || detach_pipeline(request)) && abort_receive(request, RY_CANCELLED);
}

const struct request_ops receive_ops = {REQUEST_RECEIVE, "a receive", start_receive, resume_receive,
                                        abort_receive};

static bool arrive(struct remote *remote, struct envelope *envelope, const void *payload)
{
    ry_context *context = remote->context;
    struct tag_matcher *matcher = &context->messages.matcher;
    struct allowance allowed = message_allowance(context->messages.room);
    envelope->arrival = matcher->arrived++;
    remote->messages.taken.messages++;
    remote->messages.taken.bytes += envelope_payload(envelope);
    if (remote->messages.taken.messages > allowed.messages ||
        remote->messages.taken.bytes > allowed.bytes)
        return false;

    struct posted_receive *posting =
        match_find_posting(matcher, envelope->space, envelope->peer, envelope->tag);
    ry_request *request = posting ? owner_of(posting, ry_request, posting) : NULL;
    struct unexpected *copy = NULL;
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
    struct envelope envelope = {.peer = remote->rank,
                                .space = record->space,
                                .tag = record->tag,
                                .offer.length = size - sizeof *record};
    return arrive(remote, &envelope, record + 1);
}

bool message_take_offer(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct offer_record *record = body;
    struct envelope envelope = {remote->rank, record->space, record->tag, true, record->offer};
    return arrive(remote, &envelope, NULL);
}

/* A wildcard receive may have been meant for a peer that is lost, so it fails too. After an orderly
 * close it stays while another peer is left. */
void messages_fail(struct remote *remote)
{
    ry_context *context = remote->context;
    list_for_each (comm, &context->comms.all, ry_comm, of_context) {
        int culprit;
        bool wildcards =
            team_from_context(comm->team, remote->rank) >= 0 &&
            (remote->gone == RY_PEER_LOST || message_check_source(comm, RY_ANY_SOURCE, &culprit));
        list_for_each_safe (request, &comm->live, ry_request, of_comm) {
            if (request->kind == REQUEST_RECEIVE && request->state == REQUEST_STARTED &&
                (request->peer < 0 ? wildcards : request->peer == remote->rank)) {
                request->status.peer = remote->rank;
                request_abort(request, remote->gone);
            }
        }
    }
    chore_schedule(context, &remote->messages.confirmer);
    chore_schedule(context, &remote->messages.sender);
}
