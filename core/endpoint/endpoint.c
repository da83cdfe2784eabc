#include "core/endpoint/endpoint.h"

#include "core/base/clock.h"
#include "core/base/secret.h"
#include "core/endpoint/flush.h"
#include "core/endpoint/transport.h"

#include <stdio.h>
#include <unistd.h>

/* A peer that misses only our goodbye finds out by probing, so it is not worth a long wait. */
#define GOODBYE_TIME (200 * MILLISECOND)

static void name_endpoint(struct endpoint *endpoint)
{
    char host[PEER_NAME_SIZE] = "";
    gethostname(host, sizeof host - 1);
    snprintf(endpoint->name, sizeof endpoint->name, "%.45s (pid %d)", host, (int)getpid());
    endpoint->identity = secret_draw();
}

int endpoint_base_init(struct endpoint *endpoint, const struct network *network, unsigned device,
                       struct cause *cause)
{
    size_t frame_max = control_frame_max(&network->provider);
    size_t transfer_max = smaller(TRANSFER_MAX, network->provider.message_max);
    *endpoint = (struct endpoint){
        .lock = FAIR_LOCK_INITIALIZER,
        .network = network,
        .transport = network->transport,
        .now = clock_now(),
        .rail_count = network->devices.items[device].rail_count,
        .record_max = frame_max - sizeof(struct frame_header) - sizeof(struct record_header),
        .stripe_max = transfer_max,
        .transfer_max = transfer_max,
    };
    name_endpoint(endpoint);
    list_init(&endpoint->pending);
    list_init(&endpoint->unhurried);
    list_init(&endpoint->watched);
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        lane_init(&endpoint->inbound[rail]);
        lane_init(&endpoint->outbound[rail]);
    }
    slots_init(&endpoint->connections, 1U << ID_INDEX_BITS);
    slots_init(&endpoint->listeners, 1U << ID_INDEX_BITS);
    slots_init(&endpoint->landings, 1U << LANDING_INDEX_BITS);
    pool_init(&endpoint->stripes, sizeof(struct stripe));
    pool_init(&endpoint->flush_reads, flush_read_size());
    peers_init(&endpoint->peers);
    buffers_init(&endpoint->buffers, &endpoint->domain, frame_max);

    int error = domain_open(&endpoint->domain, &network->devices.items[device],
                            network->transport->written, endpoint, cause);
    if (error)
        return error;
    error = control_open(endpoint, cause);
    if (error)
        domain_close(&endpoint->domain);
    return error;
}

void endpoint_base_destroy(struct endpoint *endpoint)
{
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        port_close(&endpoint->inbound[rail].port);
        rx_pool_close(&endpoint->inbound[rail].rx);
        port_close(&endpoint->outbound[rail].port);
        rx_pool_close(&endpoint->outbound[rail].rx);
    }
    control_close(endpoint);
    for (uint32_t index = 0; index < endpoint->connections.size; index++) {
        struct connection *lingering = slots_find(&endpoint->connections, index);
        if (lingering)
            connection_destroy(lingering);
    }
    peers_destroy(&endpoint->peers);
    buffers_destroy(&endpoint->buffers);
    pool_destroy(&endpoint->flush_reads);
    pool_destroy(&endpoint->stripes);
    slots_destroy(&endpoint->landings);
    slots_destroy(&endpoint->listeners);
    slots_destroy(&endpoint->connections);
    domain_close(&endpoint->domain);
    fair_lock_destroy(&endpoint->lock);
}

int endpoint_open(const struct network *network, unsigned device, struct endpoint **opened,
                  struct cause *cause)
{
    if (device >= network->devices.count)
        return cause_set(cause, -EINVAL, "there is no device %u, only %u", device,
                         network->devices.count);
    struct endpoint *endpoint;
    int error = network->transport->open(network, device, &endpoint, cause);
    if (error)
        return error;
    error = housekeeper_start(endpoint, cause);
    if (error)
        network->transport->close(endpoint);
    else
        *opened = endpoint;
    return error;
}

/* How long what is still unacknowledged is worth waiting for. */
static uint64_t linger_time(const struct endpoint *endpoint)
{
    uint64_t longest = endpoint->network->settings.linger_ms * MILLISECOND, time = 0;
    list_for_each (connection, &endpoint->watched, struct connection, watched) {
        const struct link *link = &connection->link;
        if (link_delivered(link))
            continue;
        if (sequence_before(link->first_unacknowledged, link->after_last_data))
            return longest;
        time = smaller(GOODBYE_TIME, longest);
    }
    return time;
}

void endpoint_shut_down(struct endpoint *endpoint)
{
    housekeeper_stop(endpoint);
    uint64_t started = clock_now();
    for (uint64_t pause = 10 * MICROSECOND;; pause = smaller(2 * pause, MILLISECOND)) {
        endpoint_lock(endpoint);
        bool busy = endpoint_keep_house(endpoint);
        uint64_t worth = linger_time(endpoint);
        endpoint_unlock(endpoint);
        if (clock_now() - started >= worth)
            return;
        if (!busy)
            clock_sleep(pause);
    }
}

void endpoint_close(struct endpoint *endpoint)
{
    endpoint_shut_down(endpoint);
    endpoint->transport->close(endpoint);
}
