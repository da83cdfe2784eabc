/* Puts, signals and gets. NCCL's request is the native one. */
#include "core/native/base/report.h"
#include "core/nccl/gin/group.h"
#include "core/nccl/net.h"

static ry_result check(const struct gin_access *access, struct gin_place local,
                       struct gin_place remote)
{
    if (access->context < 0 || access->context >= access->contexts->count)
        return report(RY_INVALID, "there is no context %d among %d", access->context,
                      access->contexts->count);
    if (access->size == 0)
        return RY_OK;
    if (!local.window || !remote.window)
        return report_null("a memory handle");
    size_t room = local.window->size;
    if (local.offset > room || access->size > room - local.offset)
        return report(RY_OUT_OF_RANGE, "%zu B at offset %llu leave this rank's window of %zu B",
                      access->size, (unsigned long long)local.offset, room);
    return RY_OK;
}

static ry_result describe_signal(const struct gin_signal *signal, ry_options *options)
{
    if (signal->operation != NCCL_NET_SIGNAL_OP_INC && signal->operation != NCCL_NET_SIGNAL_OP_ADD)
        return report(RY_INVALID, "there is no signal operation %u", signal->operation);
    if (!signal->word.window)
        return report_null("the signal's memory handle");
    options->signal_window = signal->word.window->window;
    options->signal_offset = signal->word.offset;
    options->signal_add = signal->operation == NCCL_NET_SIGNAL_OP_INC ? 1 : signal->value;
    return RY_OK;
}

static ry_result put_bytes(const struct gin_access *access, ry_options *options,
                           ry_request **request)
{
    ry_comm *comm = access->contexts->comms[access->context];
    struct gin_window *from = access->from.window, *to = access->to.window;
    int peer = (int)access->rank;
    /* NCCL flushes by an ordered put to itself, so that one is done only when it has landed. */
    bool flushes = to->keeps_order && peer == ry_comm_rank(comm);
    options->counter = from->finished;
    ry_result result = to->keeps_order ? ry_fence(comm, peer) : RY_OK;
    if (!result)
        result = ry_put(comm, from->start + access->from.offset, access->size, to->window, peer,
                        access->to.offset, options, flushes ? NULL : request);
    if (result)
        return result;
    atomic_fetch_add_explicit(&from->started, 1, memory_order_relaxed);
    return flushes ? ry_flush(comm, peer, NULL, request) : RY_OK;
}

static ry_result put(const struct gin_access *access, const struct gin_signal *signal,
                     ry_request **request)
{
    ry_options options = {.size = sizeof options};
    ry_result result = check(access, access->from, access->to);
    if (!result && signal)
        result = describe_signal(signal, &options);
    if (result || access->size)
        return result ? result : put_bytes(access, &options, request);
    ry_comm *comm = access->contexts->comms[access->context];
    return signal ? ry_signal(comm, options.signal_window, (int)access->rank, options.signal_offset,
                              options.signal_add, NULL, request)
                  : ry_flush(comm, (int)access->rank, NULL, request);
}

static ry_result get(const struct gin_access *access, ry_request **request)
{
    ry_result result = check(access, access->to, access->from);
    if (result)
        return result;
    ry_comm *comm = access->contexts->comms[access->context];
    struct gin_window *to = access->to.window;
    if (access->size == 0)
        return ry_flush(comm, (int)access->rank, NULL, request);
    result = ry_get(comm, to->start + access->to.offset, access->size, access->from.window->window,
                    (int)access->rank, access->from.offset, RY_OPTIONS(.counter = to->finished),
                    request);
    if (!result)
        atomic_fetch_add_explicit(&to->started, 1, memory_order_relaxed);
    return result;
}

/* Before 2.30 NCCL drops what test returns, and hears of a failure only from a later access. */
static ncclResult_t begin(const struct gin_access *access, void **request)
{
    *request = NULL;
    if (!access->contexts || access->rank > INT32_MAX)
        return net_misuse("GIN: an access to rank %u on context %p", access->rank,
                          (void *)access->contexts);
    return atomic_load(&access->contexts->group->failure);
}

ncclResult_t gin_put(const struct gin_access *access, const struct gin_signal *signal,
                     void **request)
{
    return begin(access, request)
               ?: gin_access_result(access->contexts->group,
                                    put(access, signal, (ry_request **)request));
}

ncclResult_t gin_get(const struct gin_access *access, void **request)
{
    return begin(access, request)
               ?: gin_access_result(access->contexts->group, get(access, (ry_request **)request));
}

/* A failed request is kept, since those releases go on testing it. */
ncclResult_t gin_test(void *opaque, void *request, int *done)
{
    struct gin_group *group = opaque;
    *done = 0;
    if (!group)
        return net_misuse("GIN: test was given no collComm");
    ry_result result = ry_request_status(request, NULL);
    if (result == RY_PENDING)
        result = ry_progress(group->testing) ?: ry_request_status(request, NULL);
    if (result == RY_PENDING)
        return ncclSuccess;
    *done = result == RY_OK;
    return gin_access_result(group, result ? result : ry_request_release(request));
}
