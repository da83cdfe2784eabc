#include "core/endpoint/lane.h"

#include "core/endpoint/endpoint.h"
#include "core/endpoint/probe.h"

enum {
    /* Where each write consumes a receive, the receive gets no bytes. */
    WRITE_RECEIVES = 256,
    WRITE_RECEIVE_SIZE = 8,
};

void lane_init(struct lane *lane)
{
    *lane = (struct lane){0};
    list_init(&lane->users);
}

static void answer_stray_ping(struct endpoint *endpoint, unsigned rail, const void *frame,
                              size_t size)
{
    const struct frame_header *header = wire_header(frame, size);
    if (header && header->kind == FRAME_PING)
        probe_take_frame(endpoint, rail, frame, size);
}

static int supply_receives(struct lane *lane, struct endpoint *endpoint, bool inbound,
                           struct cause *cause)
{
    const struct provider *provider = &endpoint->network->provider;
    if (inbound && provider->feature == FEATURE_WRITES && provider->writes_consume_receives)
        return rx_pool_open(&lane->rx, endpoint, &lane->port, WRITE_RECEIVES, WRITE_RECEIVE_SIZE,
                            NULL, cause);
    /* A lane may get the tcp port of a process that has just died. Left unanswered, that one's
     * peers would take it for paused. An EFA address has a random part. */
    if (provider->is_efa)
        return 0;
    return rx_pool_open(&lane->rx, endpoint, &lane->port, 1, sizeof(struct probe_frame),
                        answer_stray_ping, cause);
}

int lane_ensure_open(struct lane *lane, struct endpoint *endpoint, unsigned rail, bool inbound,
                     struct cause *cause)
{
    if (lane->port.handle)
        return 0;
    int error = port_open(&lane->port, domain_nic(&endpoint->domain, rail), rail, cause);
    if (error)
        return error;
    error = supply_receives(lane, endpoint, inbound, cause);
    if (error)
        port_close(&lane->port);
    return error;
}

void lane_close(struct lane *lane)
{
    if (!lane->port.handle)
        return;
    port_close(&lane->port);
    nic_drain(lane->port.nic);
    rx_pool_close(&lane->rx);
    lane->fence_due = false;
}
