#include "conformance/native/mutants/mutant.h"

#include "core/native/messages/message.h"
#include "core/native/startup/join.h"

WRAP(match_post);
bool __wrap_match_post(struct tag_matcher *matcher, struct posted_receive *posting, uint32_t space,
                       int peer, int64_t tag)
{
    bool posted = __real_match_post(matcher, posting, space, peer, tag);
    if (mutant("exact-before-wildcard") && !posting->pattern)
        posting->order = 0;
    return posted;
}

WRAP(request_start);
void __wrap_request_start(ry_request *request)
{
    spoil_access(request);
    bool small =
        request->kind == REQUEST_SEND && request->buffer.length <= request->context->eager_limit;
    __real_request_start(request);
    if (small && mutant("small-overtakes")) {
        list_remove(&request->queue);
        list_append(remote_of(request->context, request->peer)->messages.sends.next,
                    &request->queue);
    }
}

static void orphan_siblings(const ry_request *request)
{
    list_for_each_safe (sibling, &request->parent->children, ry_request, siblings) {
        if (sibling != request) {
            list_remove(&sibling->siblings);
            sibling->parent = NULL;
        }
    }
}

WRAP(request_finish);
void __wrap_request_finish(ry_request *request, ry_result result)
{
    if (request->kind == REQUEST_RECEIVE && mutant("tag-as-posted"))
        request->status.tag = request->tag;
    if (result == RY_TRUNCATED && mutant("silent-truncation"))
        result = RY_OK;
    if (request->kind == REQUEST_SEND && request->parent && mutant("first-destination-completes"))
        orphan_siblings(request);
    __real_request_finish(request, result);
}

WRAP(extent_store);
bool __wrap_extent_store(ry_context *context, const struct extent *extent, size_t offset,
                         const void *bytes, size_t length)
{
    if (length == 1 && mutant("whole-words"))
        length = sizeof(uint64_t);
    return __real_extent_store(context, extent, offset, bytes, length);
}

WRAP(join);
ry_result __wrap_join(ry_context *context, const ry_context_options *options,
                      struct patience *patience)
{
    if (mutant("boundless-room"))
        context->messages.room = (struct allowance){UINT32_MAX, UINT32_MAX};
    ry_result result = __real_join(context, options, patience);
    if (mutant("not-local-to-itself"))
        context->remotes.local[0] = 0;
    if (result == RY_TIMED_OUT && mutant("set-up-leaks"))
        context->endpoint = NULL;
    return result;
}

WRAP(messages_fail);
void __wrap_messages_fail(struct remote *remote)
{
    if (remote->gone != RY_PEER_LOST || !mutant("receives-outlive-peer"))
        __real_messages_fail(remote);
}
