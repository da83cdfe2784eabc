#include "core/endpoint/direct.h"

#include "core/base/tracepoints.h"
#include "core/endpoint/liveness/rails.h"

#include <string.h>

enum {
    STRIPE_LEAST = 32 * 1024,
    STRIPE_MOST = 256 * 1024,
    STRIPE_ALIGNMENT = 128,
    PATH_BYTES_MAX = 2 << 20, /* in flight: a round trip's worth at 400 Gbit/s, and some */
    POSTED_MAX = 1024,
    FLUSH_SIZE = 4,
    BAR_DOUBLINGS_MAX = 6,
    FAILURES_TO_WARN = 3,
};

struct direct_stripe {
    struct operation operation;
    struct list of_rail, of_path;
    struct direct_access *access;
    struct destination *to;
    unsigned rail;
    size_t size; /* 0 for a flush */
    uint64_t stamp;
    uint32_t round; /* the last round of pings in which it was merely queued */
};

void direct_open(struct direct *direct, struct endpoint *endpoint, void (*changed)(struct direct *))
{
    *direct = (struct direct){.endpoint = endpoint, .changed = changed};
    for (unsigned rail = 0; rail < RAILS_MAX; rail++)
        list_init(&direct->rails[rail].flying);
    list_init(&direct->pending);
    list_init(&direct->busy);
    pool_init(&direct->stripes, sizeof(struct direct_stripe));
    endpoint->direct = direct;
}

void direct_route_init(struct direct_route *route, struct direct *direct,
                       struct connection *connection)
{
    *route = (struct direct_route){.direct = direct, .connection = connection};
    list_init(&route->of_pending);
    list_init(&route->of_busy);
    list_init(&route->queued);
    for (unsigned rail = 0; rail < RAILS_MAX; rail++)
        list_init(&route->paths[rail].flying);
}

static void schedule(struct direct_route *route)
{
    if (!list_linked(&route->of_pending))
        list_append(&route->direct->pending, &route->of_pending);
    route->connection->endpoint->chores = true;
}

static void enqueue(struct direct_access *access)
{
    list_append(&access->route->queued, &access->of_queue);
    schedule(access->route);
}

void direct_start(struct direct_access *access)
{
    struct direct_route *route = access->route;
    access->error = 0;
    access->moved = access->started = 0;
    access->unsealed = access->posted = access->unflushed = 0;
    if (!list_linked(&route->of_busy))
        list_append(&route->direct->busy, &route->of_busy);
    enqueue(access);
}

unsigned direct_rails(const struct direct_route *route, const struct exposure *remote)
{
    const struct endpoint *endpoint = route->direct->endpoint;
    if (!endpoint || endpoint->broken || route->connection->state != CONNECTION_OPEN)
        return 0;
    unsigned rails = route->connection->peer->usable & endpoint->rails_up;
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        if (remote->keys[rail] == REGION_NO_KEY || endpoint->now < route->paths[rail].barred_until)
            rails &= ~(1U << rail);
    }
    return rails;
}

static void bar(struct direct_route *route, unsigned rail, const char *why)
{
    struct endpoint *endpoint = route->connection->endpoint;
    struct direct_path *path = &route->paths[rail];
    if (endpoint->now < path->barred_until)
        return;
    uint64_t time = REVIVAL_PERIOD << smaller(path->failures++, BAR_DOUBLINGS_MAX);
    path->barred_until = endpoint->now + time;
    /* Pings find most faults, and warn of them. */
    peer_note_stall(route->connection->peer);
    bool warns = path->failures == FAILURES_TO_WARN && !endpoint->health[rail].warned;
    endpoint->health[rail].warned |= warns;
    log_line(&endpoint->network->logger, warns ? LOG_WARNING : LOG_INFO,
             "direct access to %s leaves out rail %u (%s) for %u s: %s",
             route->connection->peer->name, rail, device_nic_name(endpoint->domain.device, rail),
             (unsigned)(time / SECOND), why);
}

/* After each change to an access that is in no queue, or has failed. */
static void conclude(struct direct_access *access)
{
    if (access->error)
        list_remove(&access->of_queue);
    if (access->posted || list_linked(&access->of_queue))
        return;
    if (access->unflushed && !access->error)
        enqueue(access);
    else
        access->finished(access);
}

static void stripe_ended(struct operation *operation, int error, size_t size)
{
    (void)size;
    struct direct_stripe *stripe = owner_of(operation, struct direct_stripe, operation);
    struct direct_access *access = stripe->access;
    struct direct_route *route = access->route;
    struct direct_rail *rail = &route->direct->rails[stripe->rail];
    struct direct_path *path = &route->paths[stripe->rail];
    if (rail->origin.port.vector.handle)
        address_vector_release(&rail->origin.port.vector, stripe->to);
    list_remove(&stripe->of_rail);
    list_remove(&stripe->of_path);
    rail->posted--;
    access->posted--;
    path->bytes -= stripe->size;
    if (error) {
        access->error = access->error ?: error;
        access->unsealed |= access->writes && stripe->size ? 1U << stripe->rail : 0;
        /* A key that has been withdrawn, or a port that we closed, is no fault of the rail. */
        if (error != -EINVAL && rx_port_is_open(&rail->origin))
            bar(route, stripe->rail, nic_error_text(error));
    } else {
        access->moved += stripe->size;
        path->failures = stripe->size >= STRIPE_LEAST ? 0 : path->failures;
        endpoint_note_arrival(route->connection->endpoint, stripe->rail, stripe->stamp);
    }
    pool_return(&route->direct->stripes, stripe);
    if (!list_empty(&route->queued))
        schedule(route);
    conclude(access);
}

static int open_port(struct direct *direct, struct rx_port *rx, unsigned rail, struct cause *cause)
{
    if (rx_port_is_open(rx))
        return 0;
    return rx_port_open(rx, direct->endpoint, rail, (struct rx_supply){0}, cause);
}

/* What a NIC has written to a GPU shows once that NIC has read from there. */
static int post_flush(struct direct_stripe *stripe, struct port *port)
{
    const struct direct_access *access = stripe->access;
    struct direct *direct = access->route->direct;
    const struct region *region = access->local.region;
    if (!direct->sink && !(direct->sink = buffer_take(&direct->endpoint->buffers, FLUSH_SIZE)))
        return -ENOMEM;
    if (!(region_rails(&direct->endpoint->domain, direct->sink->region) & 1U << port->rail))
        return -ENODEV;
    struct span into = {direct->sink->data, smaller(FLUSH_SIZE, access->local.size),
                        direct->sink->region};
    struct remote_span from = {access->remote.address, access->remote.keys[port->rail]};
    if (!access->writes)
        from = (struct remote_span){region_remote_address(region, access->local.start),
                                    region->keys[port->rail]};
    return port_read(port, stripe->to, into, from, &stripe->operation);
}

static int post_bytes(struct direct_stripe *stripe, struct port *port)
{
    const struct direct_access *access = stripe->access;
    const struct span local = {(char *)access->local.start + access->started, stripe->size,
                               access->local.region};
    const struct remote_span remote = {access->remote.address + access->started,
                                       access->remote.keys[port->rail]};
    return access->writes ? port_write_plain(port, stripe->to, local, remote, &stripe->operation)
                          : port_read(port, stripe->to, local, remote, &stripe->operation);
}

/* A `size` of 0 flushes. */
static int post(struct direct_access *access, unsigned index, size_t size)
{
    struct direct_route *route = access->route;
    struct direct *direct = route->direct;
    struct direct_rail *rail = &direct->rails[index];
    struct port *port = &rail->origin.port;
    struct destination *to;
    struct cause cause;
    if (rail->posted == POSTED_MAX || direct->to_reset & 1U << index)
        return -EAGAIN;
    const struct address *address =
        size || access->writes ? &access->remote.ports[index] : &port->address;
    if (open_port(direct, &rail->origin, index, &cause) ||
        address_vector_acquire(&port->vector, address, &to, &cause)) {
        bar(route, index, cause.text);
        return -EIO;
    }
    struct direct_stripe *stripe = pool_take(&direct->stripes);
    int error = -ENOMEM;
    if (stripe) {
        *stripe = (struct direct_stripe){.operation.complete = stripe_ended,
                                         .access = access,
                                         .to = to,
                                         .rail = index,
                                         .size = size,
                                         .stamp = direct->endpoint->now,
                                         .round = route->connection->peer->evidence.round};
        error = size ? post_bytes(stripe, port) : post_flush(stripe, port);
    }
    if (error) {
        if (stripe)
            pool_return(&direct->stripes, stripe);
        address_vector_release(&port->vector, to);
        if (error != -EAGAIN)
            bar(route, index, nic_error_text(error));
        return error;
    }
    if (access->writes && size)
        TRACE(write, route->connection, 0, size, index);
    list_append(&rail->flying, &stripe->of_rail);
    list_append(&route->paths[index].flying, &stripe->of_path);
    route->paths[index].bytes += size;
    rail->posted++;
    access->posted++;
    return 0;
}

/* So a slow rail gets less. Among equals each has its turn. */
static unsigned least_loaded(struct direct_route *route, unsigned rails)
{
    unsigned best = rail_among(rails, route->next_rail);
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        if (rails & 1U << rail && route->paths[rail].bytes < route->paths[best].bytes)
            best = rail;
    }
    route->next_rail = best + 1;
    return best;
}

/* Equal stripes, as many for each rail. */
static size_t stripe_size(const struct direct_access *access, unsigned rails)
{
    size_t count = __builtin_popcount(rails), size = access->local.size;
    count *= round_up(size, count * STRIPE_MOST) / (count * STRIPE_MOST);
    return smaller(larger(round_up((size + count - 1) / count, STRIPE_ALIGNMENT), STRIPE_LEAST),
                   size - access->started);
}

/* -EBUSY until a stripe of its route has ended. */
static int post_next(struct direct_access *access)
{
    struct direct_route *route = access->route;
    unsigned rails = direct_rails(route, &access->remote);
    if (rails)
        rails &= region_rails(&route->direct->endpoint->domain, access->local.region);
    bool flushes = access->started == access->local.size;
    if (flushes ? access->unflushed & ~rails : !rails)
        return -ENETUNREACH;
    unsigned rail = flushes ? rail_among(access->unflushed, 0) : least_loaded(route, rails);
    if (!flushes && route->paths[rail].bytes >= PATH_BYTES_MAX)
        return -EBUSY;
    size_t size = flushes ? 0 : stripe_size(access, rails);
    int error = post(access, rail, size);
    if (error)
        return error;
    access->started += size;
    if (flushes)
        access->unflushed &= ~(1U << rail);
    else if (access->writes ? access->remote.on_device : access->local.region->range.on_device)
        access->unflushed |= 1U << rail;
    if (flushes ? !access->unflushed : access->started == access->local.size)
        list_remove(&access->of_queue);
    return 0;
}

static void serve_route(struct direct_route *route)
{
    for (struct direct_access *access;
         (access = list_first(&route->queued, struct direct_access, of_queue));) {
        int error = post_next(access);
        if (error == -EAGAIN)
            schedule(route);
        if (error == -EAGAIN || error == -EBUSY)
            return;
        access->error = error;
        conclude(access);
    }
}

static void close_port(struct rx_port *rx)
{
    if (!rx_port_is_open(rx))
        return;
    rx_port_close(rx);
    clock_sleep(PLACEMENT_TIME);
}

static void cancel_stripes(struct direct_rail *rail)
{
    for (struct direct_stripe *stripe;
         (stripe = list_first(&rail->flying, struct direct_stripe, of_rail));)
        stripe_ended(&stripe->operation, -ECANCELED, 0);
}

static void open_targets(struct direct *direct)
{
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        struct cause cause;
        if (direct->to_expose & direct->endpoint->rails_up & 1U << rail &&
            open_port(direct, &direct->rails[rail].target, rail, &cause) != 0)
            log_line(&direct->endpoint->network->logger, LOG_INFO, "%s", cause.text);
    }
    direct->to_expose = 0;
}

static void reset_ports(struct direct *direct)
{
    while (direct->to_reset) {
        unsigned rail = rail_among(direct->to_reset, 0);
        close_port(&direct->rails[rail].origin);
        direct->to_reset &= ~(1U << rail);
        cancel_stripes(&direct->rails[rail]);
    }
    if (!(direct->to_seal | direct->to_expose))
        return;
    while (direct->to_seal) {
        unsigned rail = rail_among(direct->to_seal, 0);
        close_port(&direct->rails[rail].target);
        direct->to_seal &= ~(1U << rail);
        direct->to_expose |= 1U << rail;
    }
    open_targets(direct);
    direct->changed(direct);
}

void direct_serve(struct direct *direct)
{
    if (direct->to_reset | direct->to_seal | direct->to_expose)
        reset_ports(direct);
    struct list due;
    list_init(&due);
    list_move_all(&due, &direct->pending);
    for (struct direct_route *route; (route = list_first(&due, struct direct_route, of_pending));) {
        list_remove(&route->of_pending);
        serve_route(route);
    }
}

struct exposure direct_expose(struct direct *direct, struct region *region)
{
    if (!direct->exposes) {
        direct->exposes = true;
        direct->to_expose = direct->endpoint->rails_up;
        open_targets(direct);
    }
    struct exposure exposure = {region_remote_address(region, region->range.start),
                                region->range.on_device};
    unsigned rails = region_rails(&direct->endpoint->domain, region);
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        const struct rx_port *target = &direct->rails[rail].target;
        bool reaches = rails & 1U << rail && rx_port_is_open(target);
        exposure.keys[rail] = reaches ? region->keys[rail] : REGION_NO_KEY;
        if (reaches)
            exposure.ports[rail] = target->port.address;
    }
    return exposure;
}

void direct_seal(struct direct *direct, unsigned rail, const struct address *port)
{
    const struct rx_port *target = &direct->rails[rail].target;
    if (!direct->endpoint || !rx_port_is_open(target) ||
        memcmp(port, &target->port.address, sizeof *port) != 0)
        return;
    direct->to_seal |= 1U << rail;
    direct->endpoint->chores = true;
}

/* It is lost once pings that left later have come through for a rail time-out. */
static bool is_lost(const struct direct_route *route, struct direct_stripe *stripe)
{
    const struct connection *connection = route->connection;
    struct peer *peer = connection->peer;
    const struct endpoint *endpoint = peer->endpoint;
    unsigned rounds = rail_timeout_rounds(&endpoint->network->settings);
    if (connection->state != CONNECTION_OPEN)
        return endpoint->now - connection->ending_since >= SETTLE_TIME;
    if (endpoint->now - stripe->stamp < PROBE_PERIOD)
        return false;
    peer_note_stall(peer);
    if (rail_is_draining(endpoint, stripe->rail, stripe->stamp, endpoint->now - PROBE_PERIOD))
        stripe->round = peer->evidence.round;
    const struct path_evidence *path = &peer->paths[stripe->rail].evidence;
    return !(peer->usable & 1U << stripe->rail) ||
           sequence_before(stripe->round + 2 * (rounds + path->lateness), path->answered_round);
}

static void watch_route(struct direct_route *route)
{
    bool busy = !list_empty(&route->queued);
    if (busy)
        schedule(route);
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        struct direct_stripe *oldest =
            list_first(&route->paths[rail].flying, struct direct_stripe, of_path);
        busy |= oldest != NULL;
        if (oldest && is_lost(route, oldest)) {
            bar(route, rail, "no answer");
            route->direct->to_reset |= 1U << rail;
        }
    }
    if (!busy)
        list_remove(&route->of_busy);
}

void direct_tick(struct direct *direct)
{
    struct endpoint *endpoint = direct->endpoint;
    list_for_each_safe (route, &direct->busy, struct direct_route, of_busy)
        watch_route(route);
    bool swept = direct->swept_at != endpoint->swept_at;
    direct->swept_at = endpoint->swept_at;
    for (unsigned rail = 0; swept && rail < endpoint->rail_count; rail++) {
        if (rx_port_is_open(&direct->rails[rail].origin))
            address_vector_sweep(&direct->rails[rail].origin.port.vector);
        if (direct->exposes && endpoint->rails_up & 1U << rail &&
            !rx_port_is_open(&direct->rails[rail].target))
            direct->to_expose |= 1U << rail;
    }
    endpoint->chores |= direct->to_reset || direct->to_expose;
}

void direct_close_rail(struct direct *direct, unsigned index)
{
    struct direct_rail *rail = &direct->rails[index];
    close_port(&rail->origin);
    close_port(&rail->target);
    cancel_stripes(rail);
}

void direct_close(struct direct *direct)
{
    struct endpoint *endpoint = direct->endpoint;
    if (!endpoint)
        return;
    direct->endpoint = NULL;
    endpoint->direct = NULL;
    bool touched = direct->exposes;
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        touched |= direct->rails[rail].posted > 0;
        rx_port_close(&direct->rails[rail].origin);
        rx_port_close(&direct->rails[rail].target);
    }
    if (touched)
        clock_sleep(PLACEMENT_TIME);
    direct->to_seal = 0;
    for (unsigned rail = 0; rail < RAILS_MAX; rail++)
        cancel_stripes(&direct->rails[rail]);
    list_for_each (route, &direct->busy, struct direct_route, of_busy)
        serve_route(route);
    if (direct->sink)
        buffer_release(direct->sink);
    pool_destroy(&direct->stripes);
}
