#include "core/endpoint/lane.h"

#include "core/endpoint/endpoint.h"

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

int lane_ensure_open(struct lane *lane, struct endpoint *endpoint, unsigned rail, bool inbound,
                     struct cause *cause)
{
    if (lane->port.handle)
        return 0;
    const struct provider *provider = &endpoint->network->provider;
    int error = port_open(&lane->port, domain_nic(&endpoint->domain, rail), rail, cause);
    if (error || !inbound || provider->feature != FEATURE_WRITES ||
        !provider->writes_consume_receives)
        return error;
    error = rx_pool_open(&lane->rx, endpoint, &lane->port, WRITE_RECEIVES, WRITE_RECEIVE_SIZE, NULL,
                         cause);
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
