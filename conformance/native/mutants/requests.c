#include "conformance/native/mutants/mutant.h"

#include "core/native/driving/post.h"
#include "core/native/startup/card.h"

static void do_nothing(const ry_status *status, void *argument)
{
    (void)status;
    (void)argument;
}

WRAP(request_release);
void __wrap_request_release(ry_request *request)
{
    if (mutant("release-drops-callback"))
        request->callback = do_nothing;
    __real_request_release(request);
}

WRAP(request_cancel);
ry_result __wrap_request_cancel(ry_request *request)
{
    bool receive = request->kind == REQUEST_RECEIVE;
    if (receive && request->peer < 0 && mutant("wildcard-never-cancelled"))
        return RY_TOO_LATE;
    if (receive && request->state == REQUEST_ISSUED && mutant("cancels-matched-receive"))
        return RY_OK;
    if (!receive && request->state >= REQUEST_ISSUED && mutant("cancels-sent-message"))
        return RY_OK;
    if (mutant("cancel-takes-the-group"))
        list_for_each_safe (member, &request->comm->held, ry_request, queue)
            if (member != request)
                __real_request_cancel(member);
    return __real_request_cancel(request);
}

WRAP(post_begin);
ry_result __wrap_post_begin(struct post *post, ry_comm *comm, const ry_options *options,
                            uint32_t allowed_flags, ry_request **handle)
{
    ry_result result = __real_post_begin(post, comm, options, allowed_flags, handle);
    if (!result && ((mutant("stream-ignored") && !comm->context->gpu.cuda) ||
                    (mutant("default-stream-is-none") && !post->options.stream)))
        post->options.flags &= ~RY_ON_STREAM;
    return result;
}

WRAP(post_end);
ry_result __wrap_post_end(struct post *post, ry_result made)
{
    ry_comm *comm = post->comm;
    const ry_request *request = made ? NULL : post->request;
    if (request && request->kind == REQUEST_SEND && request->peer == comm->context->rank &&
        !comm->depth && mutant("self-send-needs-group"))
        made = report(RY_MISUSE, "a send to this rank needs a group");
    bool held = request && request->kind == REQUEST_PUT && mutant("puts-fill-a-batch");
    comm->depth += held;
    ry_result result = __real_post_end(post, made);
    comm->depth -= held;
    if (mutant("callback-inside-post")) {
        context_lock(comm->context);
        comm_run_callbacks(comm, comm);
        context_unlock(comm->context);
    }
    return result;
}

WRAP(comm_poll);
void __wrap_comm_poll(ry_comm *comm, const ry_request *awaited)
{
    struct list hidden;
    list_init(&hidden);
    if (mutant("callbacks-nest"))
        list_move_all(&hidden, &comm->context->comms.in_callback);
    __real_comm_poll(comm, awaited);
    list_move_all(&comm->context->comms.in_callback, &hidden);
}

WRAP(comm_wait);
ry_result __wrap_comm_wait(ry_comm *comm, int64_t timeout_ns, const struct wait_kind *kind,
                           void *argument)
{
    struct list hidden;
    list_init(&hidden);
    if (mutant("wait-leaves-group-held"))
        list_move_all(&hidden, &comm->held);
    if (mutant("deadline-ignored"))
        timeout_ns = RY_FOREVER;
    ry_result result = __real_comm_wait(comm, timeout_ns, kind, argument);
    list_move_all(&comm->held, &hidden);
    return result;
}

WRAP(patience_pause);
bool __wrap_patience_pause(struct patience *patience, ry_context *context, bool busy)
{
    if (!mutant("wait-keeps-the-lock"))
        return __real_patience_pause(patience, context, busy);
    patience_rest(patience, busy);
    return patience_left(patience) != 0;
}

WRAP(comm_end_group);
ry_result __wrap_comm_end_group(ry_comm *comm)
{
    if (comm->depth > 1 && mutant("inner-end-submits")) {
        comm_start_held(comm);
        progress_submit(comm->context);
    }
    if (mutant("group-submits-backwards")) {
        list_for_each_safe (request, &comm->held, ry_request, queue) {
            list_remove(&request->queue);
            list_append(comm->held.next, &request->queue);
        }
    }
    return __real_comm_end_group(comm);
}

WRAP(sized_read);
ry_result __wrap_sized_read(void *ours, size_t our_size, const void *theirs, const char *type)
{
    if (theirs && *(const uint32_t *)theirs > our_size && mutant("unknown-fields-ignored")) {
        memcpy(ours, theirs, our_size);
        return RY_OK;
    }
    return __real_sized_read(ours, our_size, theirs, type);
}

WRAP(card_check);
ry_result __wrap_card_check(struct card *card, int rank, const struct card *mine)
{
    if (mutant("version-unchecked"))
        card->native_version = mine->native_version;
    return __real_card_check(card, rank, mine);
}
