#include "core/endpoint/bulk/lane.h"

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
    list_init(&lane->reads);
}

int lane_ensure_open(struct lane *lane, struct endpoint *endpoint, unsigned rail, bool inbound,
                     struct cause *cause)
{
    const struct provider *provider = &endpoint->network->provider;
    if (rx_port_is_open(&lane->rx))
        return 0;
    if (!(endpoint->rails_up & 1U << rail))
        return cause_set(cause, -EIO, "%s has failed",
                         device_nic_name(endpoint->domain.device, rail));
    struct rx_supply supply = {0};
    if (inbound && provider->feature == FEATURE_WRITES && provider->writes_consume_receives)
        supply = (struct rx_supply){WRITE_RECEIVES, WRITE_RECEIVE_SIZE, NULL};
    /* Without a worker the lane is only slower. */
    if (2 * rail + inbound < endpoint->workers.count)
        supply.own_nic = worker_open(domain_nic(&endpoint->domain, rail), &endpoint->workers.cpus);
    supply.for_bulk = true;
    supply.in_annex = !inbound && provider->keeps_closed_sends;
    int error = rx_port_open(&lane->rx, endpoint, rail, supply, cause);
    if (error || !inbound)
        return error;
    error = port_serve_regions(&lane->rx.port, &endpoint->domain, cause);
    if (error)
        rx_port_abandon(&lane->rx); /* nobody knows its address, so nothing has completed on it */
    return error;
}

void lanes_expect(struct endpoint *endpoint)
{
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        struct worker *worker = lane_worker(&endpoint->inbound[rail]);
        if (worker)
            worker_wake(worker);
    }
}
