#include "core/endpoint/endpoint.h"

#include "core/base/secret.h"
#include "core/endpoint/dispatch.h"
#include "core/endpoint/nics.h"
#include "core/endpoint/transport.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void name_endpoint(struct endpoint *endpoint)
{
    char host[PEER_NAME_SIZE] = "";
    gethostname(host, sizeof host - 1);
    snprintf(endpoint->name, sizeof endpoint->name, "%.45s (pid %d)", host, (int)getpid());
    endpoint->identity = secret_draw();
}

static void init(struct endpoint *endpoint, const struct network *network, unsigned device)
{
    size_t frame_max = control_frame_max(&network->provider);
    size_t stripe_max = smaller(TRANSFER_MAX, network->provider.message_max) & ~(size_t)4095;
    *endpoint = (struct endpoint){
        .lock = FAIR_LOCK_INITIALIZER,
        .network = network,
        .transport = network->transport,
        .now = clock_now(),
        .rail_count = network->devices.items[device].rail_count,
        .workers = worker_plan_for(&network->devices.items[device], &network->settings),
        .record_max = frame_max - sizeof(struct frame_header) - sizeof(struct addressed_record),
        .stripe_max = stripe_max,
        /* Each rail's share may end in a short stripe. */
        .transfer_max = smaller(TRANSFER_MAX, (STRIPES_MAX - RAILS_MAX) * stripe_max),
    };
    endpoint->swept_at = endpoint->now;
    name_endpoint(endpoint);
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        lane_init(&endpoint->inbound[rail]);
        lane_init(&endpoint->outbound[rail]);
    }
    slots_init(&endpoint->connections, 1U << ID_INDEX_BITS);
    slots_init(&endpoint->listeners, 1U << ID_INDEX_BITS);
    slots_init(&endpoint->landings, 1U << LANDING_INDEX_BITS);
    pool_init(&endpoint->stripes, sizeof(struct stripe));
    peers_init(&endpoint->peers);
    domain_init(&endpoint->domain, &network->devices.items[device]);
    buffers_init(&endpoint->buffers, &endpoint->domain, frame_max);
    control_init(endpoint, dispatch_frame);
    if (endpoint->transport->init)
        endpoint->transport->init(endpoint);
}

static void destroy(struct endpoint *endpoint)
{
    nics_close(endpoint);
    if (endpoint->transport->destroy)
        endpoint->transport->destroy(endpoint);
    control_destroy(endpoint);
    peers_destroy(&endpoint->peers);
    buffers_destroy(&endpoint->buffers);
    pool_destroy(&endpoint->stripes);
    slots_destroy(&endpoint->landings);
    slots_destroy(&endpoint->listeners);
    slots_destroy(&endpoint->connections);
    fair_lock_destroy(&endpoint->lock);
    free(endpoint);
}

int endpoint_open(const struct network *network, unsigned device, struct endpoint **opened,
                  struct cause *cause)
{
    if (device >= network->devices.with_spares)
        return cause_set(cause, -EINVAL, "there is no device %u, only %u", device,
                         network->devices.count);
    struct endpoint *endpoint = malloc(sizeof *endpoint + network->transport->state_size);
    if (!endpoint)
        return cause_no_memory(cause);
    init(endpoint, network, device);
    int error = nics_open(endpoint, cause) ?: endpoint_thread_start(endpoint, cause);
    if (error)
        destroy(endpoint);
    else
        *opened = endpoint;
    return error;
}

void endpoint_close(struct endpoint *endpoint)
{
    struct cause logged;
    endpoint_shut_down(endpoint, endpoint->network->settings.linger_ms * MILLISECOND, &logged);
    destroy(endpoint);
}
