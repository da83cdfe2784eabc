#include "core/native/driving/post.h"

#include "core/native/base/counter.h"
#include "core/native/context.h"
#include "core/native/driving/default_stream.h"
#include "core/native/driving/give_up.h"

enum {
    KNOWN_FLAGS = RY_BLOCKING | RY_ON_STREAM | RY_SHARED | RY_UNORDERED | RY_PASSIVE_CALLBACK
};

static ry_result check_options(const struct post *post, uint32_t allowed)
{
    const ry_options *options = &post->options;
    uint32_t flags = options->flags;
    if (flags & ~KNOWN_FLAGS)
        return report(RY_UNSUPPORTED, "unknown flags %#x", flags & ~KNOWN_FLAGS);
    if (flags & RY_SHARED & ~allowed)
        return report(RY_INVALID, "only a receive can be RY_SHARED");
    if (flags & RY_UNORDERED & ~allowed)
        return report(RY_INVALID, "only a put, get, copy or atomic can be RY_UNORDERED");
    if (flags & RY_UNORDERED && (post->handle || options->callback || flags & RY_BLOCKING))
        return report(RY_INVALID, "an unordered operation has no request or callback, and cannot "
                                  "block; flush it, or give it a counter");
    if (options->stream && !(flags & RY_ON_STREAM))
        return report(RY_INVALID, "a stream is given without RY_ON_STREAM");
    if (options->signal_window && !(allowed & POST_SIGNALS))
        return report(RY_INVALID, "only a put or copy can carry a signal");
    if (!options->signal_window && (options->signal_offset || options->signal_add))
        return report(RY_INVALID, "a signal is given without signal_window");
    if (options->counter && options->counter->context != post->comm->context)
        return report(RY_INVALID, "the counter belongs to another context");
    if (options->counter && options->counter->destroyed)
        return counter_report_destroyed();
    return RY_OK;
}

ry_result post_begin(struct post *post, ry_comm *comm, const ry_options *options,
                     uint32_t allowed_flags, ry_request **handle)
{
    if (handle)
        *handle = NULL;
    if (!comm)
        return report_null("comm");
    post->comm = comm;
    post->handle = handle;
    post->request = NULL;
    ry_result result = RY_OK;
    if (!options)
        post->options = (ry_options){0};
    else if (options->size == sizeof *options)
        post->options = *options;
    else
        result = sized_read(&post->options, sizeof post->options, options, "ry_options");
    if (!result && options)
        result = check_options(post, allowed_flags);
    if (result)
        return result;
    context_lock(comm->context);
    result = context_check_open(comm->context);
    if (!result && comm->closing)
        result = report(RY_CLOSED, "the communicator is closed");
    return result ? context_leave(comm->context, result) : RY_OK;
}

static bool is_one_sided(const ry_request *request)
{
    const ry_request *first = list_first(&request->children, ry_request, siblings);
    return request->sequencer || request->kind == REQUEST_BARRIER || (first && first->sequencer);
}

ry_result post_refuse_wait_in_group(void)
{
    return report(RY_MISUSE, "the wait depends on an operation on a stream, which starts only "
                             "when the open group ends");
}

ry_result post_check_wait_in_group(const ry_comm *comm, const ry_request *request)
{
    if (comm->depth == 0 || request->state >= REQUEST_FINISHED)
        return RY_OK;
    if ((request->gate && request->gate->in_group) ||
        (comm->stream_blocks_accesses && is_one_sided(request)))
        return post_refuse_wait_in_group();
    return RY_OK;
}

static ry_result check_blocking(const struct post *post)
{
    if (post->comm->depth && post->options.flags & RY_ON_STREAM)
        return post_refuse_wait_in_group();
    ry_result result = comm_check_may_wait(post->comm);
    return result ? result : post_check_wait_in_group(post->comm, post->request);
}

static ry_result outcome_of(void *request)
{
    return request_outcome(request, NULL);
}

static int describe(void *request, struct cause *awaited)
{
    return request_describe(request, awaited);
}

static bool gives_up(const struct post *post)
{
    return post->options.flags & RY_BLOCKING && post->options.timeout_ns > 0 && !post->handle;
}

static const struct wait_kind for_request = {outcome_of, describe};

static ry_result time_out(const struct post *post)
{
    ry_request *request = post->request;
    struct report_text awaited = report_save();
    if (request->state >= REQUEST_FINISHED || !give_up(request))
        return comm_wait(post->comm, RY_FOREVER, &for_request, request);
    progress_submit(request->context);
    bool cancelled = request->unwanted || request->status.result == RY_CANCELLED;
    return report(RY_TIMED_OUT, "%s; it %s", awaited.text, cancelled ? "is cancelled" : "goes on");
}

static ry_result block(const struct post *post)
{
    int64_t timeout_ns = post->options.timeout_ns ? post->options.timeout_ns : RY_FOREVER;
    ry_result result = comm_wait(post->comm, timeout_ns, &for_request, post->request);
    if (result == RY_TIMED_OUT && gives_up(post))
        result = time_out(post);
    if (!post->handle)
        request_release(post->request);
    return result ? result : comm_take_unheard(post->comm);
}

static void await_default_stream(const ry_request *request)
{
    if (request->buffer.may_be_in_use)
        default_stream_await(request->context, request->buffer.start);
    if (request->kind == REQUEST_COPY && request->copy.destination.may_be_in_use)
        default_stream_await(request->context, request->copy.destination.start);
}

static void accept_request(const struct post *post)
{
    ry_request *request = post->request;
    request->callback = post->options.callback;
    request->callback_is_passive = post->options.flags & RY_PASSIVE_CALLBACK;
    request->argument = post->options.argument;
    request->counter = post->options.counter;
    request->blocking = post->options.flags & RY_BLOCKING;
    if (request->counter)
        request->counter->users++;
    if (post->handle || request->blocking) {
        ry_request *handle = request_make_handle(request);
        if (post->handle)
            *post->handle = handle;
    }
}

ry_result post_end(struct post *post, ry_result made)
{
    ry_comm *comm = post->comm;
    ry_context *context = comm->context;
    ry_request *request = post->request;
    uint32_t flags = post->options.flags;
    struct gate *gate = NULL;
    if (!made && flags & RY_BLOCKING)
        made = check_blocking(post);
    if (!made && flags & RY_ON_STREAM && context->gpu.cuda)
        made = progress_thread_wake(context);
    if (!made && flags & RY_ON_STREAM)
        made = gate_for_stream(context, &comm->gates, post->options.stream, &gate);
    if (made) {
        if (request)
            request_discard(request);
        return context_leave(context, made);
    }

    if (!gate)
        await_default_stream(request);
    if (gives_up(post))
        give_up_prepare(request);
    accept_request(post);
    if (gate) {
        gate_join(gate, request);
        comm->stream_blocks_accesses |= comm->depth && is_one_sided(request);
    }
    /* A receive is never held: it tells no peer anything, and so matches as outside a group. */
    if (comm->depth && request->kind != REQUEST_RECEIVE)
        list_append(&comm->held, &request->queue);
    else
        request_start(request);
    if (gate && !comm->depth)
        gates_arm(context, &comm->gates); /* a failure is the request's result */
    chores_run(context);
    if (context->remotes.urgent && !comm->depth)
        progress_submit(context);
    return context_leave(context, flags & RY_BLOCKING ? block(post) : RY_OK);
}
