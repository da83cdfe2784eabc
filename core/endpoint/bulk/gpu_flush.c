#include "core/endpoint/bulk/gpu_flush.h"

enum {
    READ_SIZE = 4,
    FAILING_TIMEOUTS_MAX = 7, /* past the next try to revive a NIC */
    SILENT_TIMEOUTS_MAX = 30,
    LOSSES_MAX = 2,
};

#define RETRY_TIME (20 * MILLISECOND)
#define CANCEL_TIME (20 * MILLISECOND)

static void read_back(struct operation *operation, int error, size_t size)
{
    (void)size;
    struct gpu_flush_read *read = owner_of(operation, struct gpu_flush_read, read.operation);
    struct gpu_flush *flush = read->flush;
    struct connection *connection = flush->connection;
    const struct endpoint *endpoint = connection->endpoint;
    list_remove(&read->read.of_lane);
    buffer_release(read->sink);
    read->sink = NULL;
    read->error = error == -ECANCELED ? 0 : error;
    /* A read that is still posted may be merely slow, so its time counts once it has failed. */
    if (read->error)
        flush->failing_for += read->waited;
    read->losses += read->lost;
    read->lost = false;
    read->stamp = endpoint->now;
    if (error)
        return;
    flush->unread &= ~(1U << read->nic);
    for (unsigned rail = read->nic; rail < RAILS_MAX; rail += endpoint->domain.nic_count) {
        if (sequence_before(connection->flushed_stripes[rail], flush->covers[rail]))
            connection->flushed_stripes[rail] = flush->covers[rail];
    }
}

/* On the inbound lane, whose queue is otherwise idle and which can be closed to stop the read. */
static int post_read(struct gpu_flush *flush, struct gpu_flush_read *read)
{
    struct endpoint *endpoint = flush->connection->endpoint;
    struct lane *lane = &endpoint->inbound[read->nic];
    struct port *port = &lane->rx.port;
    struct cause ignored;
    if (lane->reset_due)
        return -EAGAIN;
    if (lane_ensure_open(lane, endpoint, read->nic, true, &ignored) != 0 ||
        (!lane->self &&
         address_vector_acquire(&port->vector, &port->address, &lane->self, &ignored)))
        return -ENODEV;
    struct buffer *sink = buffer_take(&endpoint->buffers, READ_SIZE);
    if (!sink)
        return -ENOMEM;
    struct region *region = flush->buffer.region;
    int error = -ENODEV;
    if (region_rails(&endpoint->domain, region) & region_rails(&endpoint->domain, sink->region) &
        1U << read->nic) {
        struct span into = {sink->data, smaller(READ_SIZE, flush->buffer.size), sink->region};
        struct remote_span source = {region_remote_address(region, flush->buffer.start),
                                     region->keys[read->nic]};
        error = port_read(port, lane->self, into, source, &read->read.operation);
    }
    if (error) {
        buffer_release(sink);
        return error;
    }
    read->sink = sink;
    list_append(&lane->reads, &read->read.of_lane);
    return 0;
}

static void try_read(struct gpu_flush *flush, struct gpu_flush_read *read)
{
    int error = post_read(flush, read);
    if (error == -EAGAIN)
        return;
    if (error)
        read->error = error;
    read->stamp = flush->connection->endpoint->now;
    read->waited = 0;
}

void gpu_flush_start(struct gpu_flush *flush, struct connection *connection, struct span buffer)
{
    const struct endpoint *endpoint = connection->endpoint;
    flush->connection = connection;
    flush->buffer = buffer;
    flush->unread = 0;
    flush->checked_at = endpoint->now;
    flush->failing_for = 0;
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        flush->covers[rail] = connection->device_stripes[rail];
        if (connection->device_stripes[rail] != connection->flushed_stripes[rail])
            flush->unread |= 1U << rail % endpoint->domain.nic_count;
    }
    /* For bytes that came another way, such as a copy. */
    if (!flush->unread)
        flush->unread = 1U << rail_among(endpoint->rails_up & buffer.region->rails, 0);
    for (unsigned nic = 0; nic < endpoint->domain.nic_count; nic++) {
        struct gpu_flush_read *read = &flush->reads[nic];
        *read = (struct gpu_flush_read){.read.operation.complete = read_back,
                                        .flush = flush,
                                        .nic = nic,
                                        .stamp = endpoint->now};
        if (flush->unread & 1U << nic)
            try_read(flush, read);
    }
}

/* A read waits behind all that the NIC has to send, and pings may pass it, so nothing proves it
 * lost. Only a broken NIC gives no answer at all, and taking the read back makes peers repeat data.
 */
static bool is_lost(const struct gpu_flush *flush, const struct gpu_flush_read *read)
{
    const struct endpoint *endpoint = flush->connection->endpoint;
    uint64_t timeout = endpoint->network->settings.rail_timeout_ms * MILLISECOND;
    return read->waited >= (endpoint->broken ? 1 : SILENT_TIMEOUTS_MAX) * timeout;
}

static void advance(struct gpu_flush *flush, struct gpu_flush_read *read)
{
    struct endpoint *endpoint = flush->connection->endpoint;
    if (read->sink && is_lost(flush, read))
        read->lost = endpoint->inbound[read->nic].reset_due = endpoint->chores = true;
    else if (!read->sink && (!read->error || endpoint->now - read->stamp >= RETRY_TIME))
        try_read(flush, read);
}

static bool holds_reads(const struct gpu_flush *flush)
{
    for (unsigned nic = 0; nic < flush->connection->endpoint->domain.nic_count; nic++) {
        if (flush->reads[nic].sink)
            return true;
    }
    return false;
}

/* The answer has to wait until no read is posted, since its storage is the client's. */
static int give_up(struct gpu_flush *flush, const struct gpu_flush_read *failed)
{
    struct endpoint *endpoint = flush->connection->endpoint;
    connection_fail(flush->connection, -EIO, "cannot flush GPU memory through %s: %s",
                    device_nic_name(endpoint->domain.device, failed->nic),
                    failed->error ? nic_error_text(failed->error) : "no answer");
    for (unsigned nic = 0; nic < endpoint->domain.nic_count; nic++) {
        if (flush->reads[nic].sink)
            endpoint->inbound[nic].reset_due = endpoint->chores = true;
    }
    return holds_reads(flush) ? -EINPROGRESS : -EIO;
}

int gpu_flush_poll(struct gpu_flush *flush)
{
    const struct endpoint *endpoint = flush->connection->endpoint;
    uint64_t limit =
        endpoint->network->settings.rail_timeout_ms * MILLISECOND * FAILING_TIMEOUTS_MAX;
    uint64_t elapsed = smaller(endpoint->now - flush->checked_at, PROBE_PERIOD);
    flush->checked_at = endpoint->now;
    bool failing = false;
    for (unsigned nic = 0; flush->unread >> nic; nic++) {
        struct gpu_flush_read *read = &flush->reads[nic];
        if (!(flush->unread & 1U << nic))
            continue;
        if (read->losses >= (endpoint->broken ? 1 : LOSSES_MAX) ||
            (read->error && (flush->failing_for >= limit || endpoint->broken)))
            return give_up(flush, read);
        read->waited += elapsed;
        failing |= !read->sink && read->error;
        advance(flush, read);
    }
    flush->failing_for += failing ? elapsed : 0;
    return flush->unread ? -EINPROGRESS : 0;
}

void gpu_flush_cancel(struct gpu_flush *flush)
{
    struct endpoint *endpoint = flush->connection->endpoint;
    uint64_t deadline = clock_now() + CANCEL_TIME;
    for (unsigned nic = 0; nic < endpoint->domain.nic_count; nic++) {
        while (flush->reads[nic].sink && clock_now() < deadline &&
               nic_poll(&endpoint->domain.nics[nic]) >= 0)
            continue;
        if (flush->reads[nic].sink)
            inlets_reset_lane(endpoint, nic);
    }
}
