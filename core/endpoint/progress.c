/* The endpoint's pending queue, completions and timers. */
#include "core/endpoint/inlet.h"
#include "core/endpoint/probe.h"
#include "core/endpoint/transport.h"

#define SWEEP_PERIOD (5 * SECOND)
#define TICK_PERIOD (5 * MILLISECOND)

static void do_chores(struct endpoint *endpoint)
{
    endpoint->chores = false;
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        if (endpoint->inbound[rail].fence_due)
            inlets_fence(endpoint, rail);
        rx_pool_refill(&endpoint->control.rails[rail].rx);
        rx_pool_refill(&endpoint->inbound[rail].rx);
        rx_pool_refill(&endpoint->outbound[rail].rx);
    }
    if (endpoint->transport->chore)
        endpoint->transport->chore(endpoint);
}

static void serve_pending(struct endpoint *endpoint)
{
    if (endpoint->chores)
        do_chores(endpoint);
    if (list_empty(&endpoint->pending))
        return;
    /* Each is served once: one that the provider refuses goes to the back and holds up no other. */
    struct list due;
    list_init(&due);
    list_move_all(&due, &endpoint->pending);
    do {
        struct connection *connection = owner_of(due.next, struct connection, pending);
        list_remove(&connection->pending);
        connection_serve(connection);
    } while (!list_empty(&due));
}

static bool has_work(const struct endpoint *endpoint)
{
    return endpoint->chores || !list_empty(&endpoint->pending) || !list_empty(&endpoint->unhurried);
}

void endpoint_submit(struct endpoint *endpoint)
{
    if (!has_work(endpoint))
        return;
    list_move_all(&endpoint->pending, &endpoint->unhurried);
    serve_pending(endpoint);
}

static void break_endpoint(struct endpoint *endpoint, const struct nic *nic, int error)
{
    endpoint->broken = true;
    endpoint->broken_at = endpoint->now;
    for (uint32_t index = 0; index < endpoint->connections.size; index++) {
        struct connection *connection = slots_find(&endpoint->connections, index);
        if (connection)
            connection_fail(connection, -EIO, "the completion queue of %s is broken: %s",
                            nic->info->domain_attr->name, nic_error_text(error));
    }
}

int endpoint_check(const struct endpoint *endpoint, struct cause *cause)
{
    return endpoint->broken ? cause_set(cause, -EIO, "a completion queue of %s is broken",
                                        endpoint->domain.device->name)
                            : 0;
}

static void sweep(struct endpoint *endpoint)
{
    endpoint->peers.swept_at = endpoint->now;
    peers_sweep(endpoint);
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        struct port *ports[] = {&endpoint->control.rails[rail].port, &endpoint->inbound[rail].port,
                                &endpoint->outbound[rail].port};
        for (size_t i = 0; i < COUNT_OF(ports); i++) {
            if (ports[i]->handle)
                address_book_sweep(&ports[i]->book);
        }
    }
}

static void tick(struct endpoint *endpoint)
{
    atomic_store_explicit(&endpoint->housekeeper.tick_due, false, memory_order_relaxed);
    uint64_t now = clock_now();
    if (now - endpoint->now < TICK_PERIOD)
        return;
    endpoint->now = now;
    list_for_each_safe (connection, &endpoint->watched, struct connection, watched)
        connection_tick(connection);
    /* Our goodbyes may be stuck behind sends that will never complete, and pings go unread. Peers
     * would take that for a pause, and wait. */
    if (endpoint->broken && now - endpoint->broken_at >= PROBE_PERIOD)
        control_stop(endpoint);
    control_retry_replies(endpoint);
    probe_tick(endpoint);
    if (now - endpoint->peers.swept_at >= SWEEP_PERIOD)
        sweep(endpoint);
}

static inline bool turn(struct endpoint *endpoint)
{
    if (has_work(endpoint))
        endpoint_submit(endpoint);
    bool completed = false;
    struct nic *nics = endpoint->domain.nics, *end = nics + endpoint->domain.nic_count;
    for (struct nic *nic = nics; nic != end; nic++) {
        int count = nic_poll(nic);
        if (count > 0)
            completed = true;
        else if (count < 0 && !endpoint->broken)
            break_endpoint(endpoint, nic, count);
    }
    /* After the poll, so that nothing is called silent whose answer was waiting to be read. */
    if (atomic_load_explicit(&endpoint->housekeeper.tick_due, memory_order_relaxed))
        tick(endpoint);
    else if (!completed)
        return false;
    serve_pending(endpoint);
    return completed;
}

bool endpoint_progress(struct endpoint *endpoint)
{
    atomic_store_explicit(&endpoint->housekeeper.client_polled, true, memory_order_relaxed);
    return turn(endpoint);
}

bool endpoint_keep_house(struct endpoint *endpoint)
{
    atomic_store_explicit(&endpoint->housekeeper.tick_due, true, memory_order_relaxed);
    return turn(endpoint);
}
