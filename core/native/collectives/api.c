/* The entry points for collectives that carry data. */
#include "core/native/collectives/collective.h"
#include "core/native/collectives/reduce.h"
#include "core/native/context.h"
#include "core/native/driving/post.h"

#define RESULT_MAX ((size_t)1 << 30)

static ry_result check_buffer(ry_context *context, const void *buffer, size_t length)
{
    struct extent extent;
    ry_memory *heap;
    ry_result result = extent_describe(context, buffer, length, &extent, &heap);
    return !result && extent.on_device ? report(RY_UNSUPPORTED, "collectives take host memory only")
                                       : result;
}

/* The result is `count` pieces of `size` bytes. */
static ry_result check_size(size_t count, size_t size)
{
    if (size && count > RESULT_MAX / size)
        return report(RY_INVALID, "a collective's result is at most 1 GiB, not %zu times %zu B",
                      count, size);
    return RY_OK;
}

static ry_result end(struct post *post, ry_result result, struct collective_call call,
                     const void *input, void *output, size_t output_length)
{
    ry_context *context = post->comm->context;
    if (!result && post->options.flags & RY_ON_STREAM)
        result = report(RY_UNSUPPORTED, "of the collectives, only a barrier can be on a stream");
    if (!result && call.kind != COLLECTIVE_BROADCAST)
        result = check_buffer(context, input, call.length);
    if (!result)
        result = check_buffer(context, output, output_length);
    return post_end(
        post, result ? result : collective_make(post->comm, &call, input, output, &post->request));
}

ry_result ry_broadcast(ry_comm *comm, void *buffer, size_t length, int root,
                       const ry_options *options, ry_request **request)
{
    struct post post;
    ry_result result = post_begin(&post, comm, options, 0, request);
    if (result)
        return result;
    const struct collective_call call = {COLLECTIVE_BROADCAST, .root = root, .length = length};
    const void *input = root == comm->team->rank ? buffer : NULL;
    return end(&post, team_translate(comm->team, &root) ?: check_size(1, length), call, input,
               buffer, length);
}

ry_result ry_all_gather(ry_comm *comm, const void *mine, void *all, size_t length,
                        const ry_options *options, ry_request **request)
{
    struct post post;
    ry_result result = post_begin(&post, comm, options, 0, request);
    if (result)
        return result;
    const struct collective_call call = {COLLECTIVE_ALL_GATHER, .length = length};
    size_t ranks = comm->team->ranks;
    return end(&post, check_size(ranks, length), call, mine, all, ranks * length);
}

ry_result ry_all_reduce(ry_comm *comm, const void *input, void *output, size_t count, ry_type type,
                        ry_reduction reduction, const ry_options *options, ry_request **request)
{
    struct post post;
    ry_result result = post_begin(&post, comm, options, 0, request);
    if (result)
        return result;
    size_t size = 0;
    result = reduce_check(type, reduction, &size) ?: check_size(count, size);
    const struct collective_call call = {COLLECTIVE_ALL_REDUCE, type, reduction,
                                         .length = count * size};
    return end(&post, result, call, input, output, call.length);
}
