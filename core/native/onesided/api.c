/* The entry points for one-sided access. */
#include "core/native/context.h"
#include "core/native/driving/post.h"
#include "core/native/onesided/access.h"
#include "core/native/onesided/sequencer.h"

#include <stdlib.h>

/* The path of most unordered puts. Returns false if this one needs a request. */
static bool put_at_once(const struct post *post, int peer, const struct access *access,
                        const void *source, size_t length)
{
    ry_comm *comm = post->comm;
    if (post->options.flags != RY_UNORDERED || post->options.counter || comm->depth)
        return false;
    struct sequencer *sequencer = sequencer_of(comm, peer);
    struct extent extent;
    ry_memory *heap;
    if (!sequencer || extent_describe(comm->context, source, length, &extent, &heap))
        return false;
    if (!sequencer->remote->gone && remote_backlogged(sequencer->remote))
        progress_poll(comm->context); /* rather than let a long run of puts pile up */
    return sequencer_put_at_once(sequencer, &extent, access);
}

/* Makes the place's peer a rank of the context. */
static ry_result end_access(struct post *post, enum request_kind kind, ry_place *place,
                            const void *buffer, size_t length)
{
    ry_context *context = post->comm->context;
    struct access access;
    ry_result result = team_translate(post->comm->team, &place->peer)
                           ?: access_describe(context, place, length, &post->options, &access);
    if (!result && kind == REQUEST_PUT && put_at_once(post, place->peer, &access, buffer, length))
        return context_leave(context, RY_OK);
    if (!result)
        result = access_make(post->comm, kind, place->peer, &access, buffer, length, NULL,
                             &post->request);
    return post_end(post, result);
}

ry_result ry_put(ry_comm *comm, const void *source, size_t length, ry_window *window, int peer,
                 size_t offset, const ry_options *options, ry_request **request)
{
    struct post post;
    ry_place to = {window, peer, offset, NULL};
    ry_result result = post_begin(&post, comm, options, RY_UNORDERED | POST_SIGNALS, request);
    return result ? result : end_access(&post, REQUEST_PUT, &to, source, length);
}

ry_result ry_get(ry_comm *comm, void *destination, size_t length, ry_window *window, int peer,
                 size_t offset, const ry_options *options, ry_request **request)
{
    struct post post;
    ry_place from = {window, peer, offset, NULL};
    ry_result result = post_begin(&post, comm, options, RY_UNORDERED, request);
    return result ? result : end_access(&post, REQUEST_GET, &from, destination, length);
}

static void copy_when_ready(ry_request *copy)
{
    if (copy->delays)
        return;
    bool copied = extent_copy(copy->context, &copy->copy.destination, &copy->buffer);
    request_finish(copy, copied ? RY_OK : RY_SYSTEM_ERROR);
}

static bool abort_copy(ry_request *copy, ry_result result)
{
    request_finish(copy, result);
    return true;
}

static const struct request_ops copy_ops = {REQUEST_COPY, "a copy", copy_when_ready,
                                            copy_when_ready, abort_copy};

static ry_result make_local_copy(struct post *post, void *to, const void *from, size_t length)
{
    ry_request *copy = post->request = request_create(post->comm, &copy_ops, -1, NULL);
    if (!copy)
        return RY_NO_MEMORY;
    copy->status.length = length;
    ry_result result = extent_describe(copy->context, to, length, &copy->copy.destination,
                                       &copy->copy.destination_heap);
    if (copy->copy.destination_heap)
        copy->copy.destination_heap->users++;
    return result ? result : request_set_buffer(copy, from, length);
}

/* A get and then a put, through this rank. Each takes its place on its sequencer at once. */
static ry_result make_remote_copy(struct post *post, const ry_place *to, const ry_place *from,
                                  size_t length)
{
    ry_comm *comm = post->comm;
    const ry_options unsignalled = {.flags = post->options.flags};
    struct access reading, writing;
    ry_result result = access_describe(comm->context, from, length, &unsignalled, &reading);
    if (!result)
        result = access_describe(comm->context, to, length, &post->options, &writing);
    if (result)
        return result;
    ry_request *copy = post->request = request_create(comm, &bundle_ops, to->peer, NULL);
    if (!copy || !(copy->scratch = malloc(length + 1)))
        return report(RY_NO_MEMORY, "out of memory for a copy of %zu B between windows", length);
    copy->status.length = length;
    ry_request *get, *put;
    result =
        access_make(comm, REQUEST_GET, from->peer, &reading, copy->scratch, length, copy, &get);
    if (!result)
        result =
            access_make(comm, REQUEST_PUT, to->peer, &writing, copy->scratch, length, copy, &put);
    if (!result)
        request_delay(put);
    return result;
}

ry_result ry_copy(ry_comm *comm, const ry_place *to, const ry_place *from, size_t length,
                  const ry_options *options, ry_request **request)
{
    struct post post;
    uint32_t allowed = RY_UNORDERED | (to && to->window ? POST_SIGNALS : 0);
    ry_result result = post_begin(&post, comm, options, allowed, request);
    if (result)
        return result;
    if (!to || !from)
        return post_end(&post, report_null("a side of the copy"));
    ry_place sink = *to, source = *from;
    if (to->window && from->window) {
        result = team_translate(comm->team, &sink.peer) ?: team_translate(comm->team, &source.peer);
        return post_end(&post, result ? result : make_remote_copy(&post, &sink, &source, length));
    }
    if (to->window)
        return end_access(&post, REQUEST_PUT, &sink, from->address, length);
    if (from->window)
        return end_access(&post, REQUEST_GET, &source, to->address, length);
    return post_end(&post, make_local_copy(&post, to->address, from->address, length));
}

ry_result ry_signal(ry_comm *comm, ry_window *window, int peer, size_t offset, uint64_t add,
                    const ry_options *options, ry_request **request)
{
    struct post post;
    ry_place at = {window, peer, offset, NULL};
    ry_result result = post_begin(&post, comm, options, 0, request);
    if (result)
        return result;
    bool confirmed = post.options.flags & RY_BLOCKING;
    return post_end(&post, team_translate(comm->team, &at.peer)
                               ?: access_make_signal(comm, &at, add, confirmed, &post.request));
}

static ry_result atomic(ry_comm *comm, ry_atomic_op op, struct atomic_update update, void *previous,
                        ry_place at, const ry_options *options, ry_request **request)
{
    struct post post;
    ry_result result = post_begin(&post, comm, options, RY_UNORDERED, request);
    if (result)
        return result;
    update.op = smaller((unsigned)op, UINT8_MAX);
    return post_end(&post, team_translate(comm->team, &at.peer)
                               ?: access_make_atomic(comm, &at, &update, previous, &post.options,
                                                     &post.request));
}

ry_result ry_atomic32(ry_comm *comm, ry_atomic_op op, uint32_t operand, uint32_t compare,
                      uint32_t *previous, ry_window *window, int peer, size_t offset,
                      const ry_options *options, ry_request **request)
{
    const struct atomic_update update = {
        .width = sizeof operand, .operand = operand, .compare = compare};
    return atomic(comm, op, update, previous, (ry_place){window, peer, offset, NULL}, options,
                  request);
}

ry_result ry_atomic64(ry_comm *comm, ry_atomic_op op, uint64_t operand, uint64_t compare,
                      uint64_t *previous, ry_window *window, int peer, size_t offset,
                      const ry_options *options, ry_request **request)
{
    const struct atomic_update update = {
        .width = sizeof operand, .operand = operand, .compare = compare};
    return atomic(comm, op, update, previous, (ry_place){window, peer, offset, NULL}, options,
                  request);
}

static ry_result synchronise(ry_comm *comm, enum request_kind kind, int peer,
                             const ry_options *options, ry_request **request)
{
    struct post post;
    ry_result result = post_begin(&post, comm, options, 0, request);
    return result ? result : post_end(&post, access_make_sync(comm, kind, peer, &post.request));
}

ry_result ry_fence(ry_comm *comm, int peer)
{
    return synchronise(comm, REQUEST_FENCE, peer, NULL, NULL);
}

ry_result ry_flush(ry_comm *comm, int peer, const ry_options *options, ry_request **request)
{
    return synchronise(comm, REQUEST_FLUSH, peer, options, request);
}

ry_result ry_barrier(ry_comm *comm, const ry_options *options, ry_request **request)
{
    return synchronise(comm, REQUEST_BARRIER, RY_ALL_PEERS, options, request);
}
