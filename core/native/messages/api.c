/* The entry points for tagged messages. */
#include "core/native/context.h"
#include "core/native/driving/post.h"
#include "core/native/messages/message.h"

/* Makes the peer a rank of the context. */
static ry_result check_address(const ry_comm *comm, int *peer, int64_t tag, bool wildcards)
{
    if ((tag < 0 || tag > RY_TAG_MAX) && !(wildcards && tag == RY_ANY_TAG))
        return report(RY_INVALID, "tag %lld is not from 0 to %lld", (long long)tag,
                      (long long)RY_TAG_MAX);
    return wildcards && *peer == RY_ANY_SOURCE ? RY_OK : team_translate(comm->team, peer);
}

static ry_result make_send(ry_comm *comm, int peer, int64_t tag, size_t length, ry_request *parent,
                           ry_request **made)
{
    ry_result result = check_address(comm, &peer, tag, false);
    if (result)
        return result;
    ry_request *request = *made = request_create(comm, &send_ops, peer, parent);
    if (!request)
        return RY_NO_MEMORY;
    request->status.tag = request->tag = tag;
    request->space = team_message_space(comm->team);
    request->status.length = length;
    return RY_OK;
}

ry_result ry_send(ry_comm *comm, const void *buffer, size_t length, int peer, int64_t tag,
                  const ry_options *options, ry_request **request)
{
    struct post post;
    ry_result result = post_begin(&post, comm, options, 0, request);
    if (result)
        return result;
    result = make_send(comm, peer, tag, length, NULL, &post.request);
    return post_end(&post, result ? result : request_set_buffer(post.request, buffer, length));
}

ry_result ry_send_multi(ry_comm *comm, const void *buffer, size_t length, const int *peers,
                        size_t count, int64_t tag, const int64_t *tags, const ry_options *options,
                        ry_request **request)
{
    struct post post;
    ry_result result = post_begin(&post, comm, options, 0, request);
    if (result)
        return result;
    if (count && !peers)
        return post_end(&post, report_null("peers"));
    ry_request *bundle = post.request = request_create(comm, &bundle_ops, -1, NULL);
    if (!bundle)
        return post_end(&post, RY_NO_MEMORY);
    bundle->status.tag = tags ? RY_ANY_TAG : tag;
    bundle->status.length = length;
    result = request_set_buffer(bundle, buffer, length);
    for (size_t i = 0; !result && i < count; i++) {
        ry_request *send;
        result = make_send(comm, peers[i], tags ? tags[i] : tag, length, bundle, &send);
        if (!result)
            send->buffer = bundle->buffer;
    }
    return post_end(&post, result);
}

ry_result ry_recv(ry_comm *comm, void *buffer, size_t capacity, int peer, int64_t tag,
                  const ry_options *options, ry_request **request)
{
    struct post post;
    ry_result result = post_begin(&post, comm, options, RY_SHARED, request);
    if (result)
        return result;
    result = check_address(comm, &peer, tag, true);
    if (!result && comm->team->id && post.options.flags & RY_SHARED)
        result = report(RY_INVALID, "a team's receive cannot be RY_SHARED");
    if (result)
        return post_end(&post, result);
    ry_comm *owner = post.options.flags & RY_SHARED ? &comm->context->comms.shared : comm;
    post.request = request_create(owner, &receive_ops, peer, NULL);
    if (!post.request)
        return post_end(&post, RY_NO_MEMORY);
    post.request->space = team_message_space(comm->team);
    post.request->status.tag = post.request->tag = tag;
    return post_end(&post, request_set_buffer(post.request, buffer, capacity));
}

static ry_result probe(ry_comm *comm, int peer, int64_t tag, ry_status *status)
{
    ry_context *context = comm->context;
    if (peer >= 0 && !remote_use(context, peer))
        return RY_NO_MEMORY;
    size_t *waiting =
        peer < 0 ? &context->remotes.waiting_for_anyone : &remote_of(context, peer)->waiting;
    ++*waiting;
    comm_drive(comm);
    --*waiting;
    const struct unexpected *message =
        match_find_message(&context->messages.matcher, team_message_space(comm->team), peer, tag);
    if (message) {
        const struct envelope *envelope = &message->envelope;
        *status = (ry_status){RY_OK, team_from_context(comm->team, envelope->peer), envelope->tag,
                              envelope->offer.length};
        return RY_OK;
    }
    int culprit;
    ry_result result = message_check_source(comm, peer, &culprit);
    *status =
        (ry_status){result ? result : RY_PENDING, team_from_context(comm->team, culprit), tag, 0};
    return result ? remote_report(context, culprit, result) : RY_PENDING;
}

ry_result ry_probe(ry_comm *comm, int peer, int64_t tag, ry_status *status)
{
    if (!comm)
        return report_null("comm");
    ry_result result = check_address(comm, &peer, tag, true);
    if (result)
        return result;
    ry_status unwanted;
    context_lock(comm->context);
    result = probe(comm, peer, tag, status ? status : &unwanted);
    if (result == RY_OK || result == RY_PENDING)
        result = comm_take_unheard(comm) ?: result;
    return context_leave(comm->context, result);
}
