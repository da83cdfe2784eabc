#include "core/nccl/gin/ring.h"

#include "core/native/base/patience.h"

#include <string.h>

struct gathering {
    struct ring *ring;
    struct patience patience;
    void *sent, *received; /* registrations */
};

/* RY_PENDING after a rest, if there is time for another round. The net plugin has logged why it
 * failed. */
static ry_result go_on(struct patience *patience, ncclResult_t result, bool done)
{
    if (result != ncclSuccess)
        return result == ncclRemoteError ? RY_PEER_LOST : RY_SYSTEM_ERROR;
    if (done)
        return RY_OK;
    patience_rest(patience, false);
    return patience_left(patience) ? RY_PENDING : RY_TIMED_OUT;
}

static ry_result link_up(struct ring *ring, struct patience *patience)
{
    char handle[NCCL_NET_HANDLE_MAXSIZE];
    memcpy(handle, ring->next_handle, sizeof handle);
    ry_result state;
    do {
        ncclResult_t result = ncclSuccess;
        if (!ring->to_next)
            result = net_connect(ring->net, ring->device, handle, &ring->to_next);
        if (!result && !ring->from_previous)
            result = net_accept(ring->listen_comm, &ring->from_previous);
        state = go_on(patience, result, ring->to_next && ring->from_previous);
    } while (state == RY_PENDING);
    return state;
}

static ry_result pass_on(struct gathering *gathering, void *out, void *in, size_t length)
{
    const struct ring *ring = gathering->ring;
    void *send = NULL, *receive = NULL;
    int tag = 0, sent = 0, received = 0, size;
    ry_result state;
    do {
        ncclResult_t result = ncclSuccess;
        if (!receive)
            result = net_receive(ring->from_previous, 1, &in, &length, &tag, &gathering->received,
                                 &receive);
        if (!result && !send)
            result =
                net_send(ring->to_next, out, length, tag, gathering->sent, OVERSIZE_FAILS, &send);
        if (!result && send && !sent)
            result = net_test(send, &sent, &size);
        if (!result && receive && !received)
            result = net_test(receive, &received, &size);
        state = go_on(&gathering->patience, result, sent && received);
    } while (state == RY_PENDING);
    return state;
}

ry_result ring_all_gather(void *argument, const void *mine, void *all, size_t length,
                          int64_t timeout_ns)
{
    struct ring *ring = argument;
    char *parts = all;
    int ranks = ring->ranks;
    memcpy(parts + ring->rank * length, mine, length);
    if (ranks == 1)
        return RY_OK;
    struct gathering gathering = {ring, patience_start(timeout_ns)};
    ry_result result = link_up(ring, &gathering.patience);
    if (!result &&
        (net_register(ring->to_next, all, ranks * length, NCCL_PTR_HOST, &gathering.sent) ||
         net_register(ring->from_previous, all, ranks * length, NCCL_PTR_HOST,
                      &gathering.received)))
        result = RY_NO_MEMORY;
    for (int step = 0, out = ring->rank; !result && step < ranks - 1; step++) {
        int in = (out + ranks - 1) % ranks;
        gathering.patience.idle_rounds = 0;
        result = pass_on(&gathering, parts + out * length, parts + in * length, length);
        out = in;
    }
    net_deregister(ring->to_next, gathering.sent);
    net_deregister(ring->from_previous, gathering.received);
    return result;
}

void ring_close(struct ring *ring)
{
    net_close(ring->to_next);
    net_close(ring->from_previous);
    ring->to_next = ring->from_previous = NULL;
}
