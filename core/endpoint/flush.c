#include "core/endpoint/flush.h"

#include "core/base/clock.h"

enum {
    READ_SIZE = 4,
    TRIES_MAX = 30,
};

#define CANCEL_TIME (20 * MILLISECOND)

struct flush_read {
    struct operation operation;
    struct endpoint *endpoint;
    struct flush *flush; /* NULL once that has stopped waiting */
    struct buffer *sink;
    unsigned nic;
};

size_t flush_read_size(void)
{
    return sizeof(struct flush_read);
}

static void note_result(struct flush *flush, int error)
{
    if (error)
        flush->error = error;
    else
        flush->succeeded = true;
}

static void read_back(struct operation *operation, int error, size_t size)
{
    (void)size;
    struct flush_read *read = owner_of(operation, struct flush_read, operation);
    struct endpoint *endpoint = read->endpoint;
    if (read->flush) {
        read->flush->reads[read->nic] = NULL;
        note_result(read->flush, error);
    }
    endpoint->unflushable &= ~(1U << read->nic);
    buffer_release(read->sink);
    pool_return(&endpoint->flush_reads, read);
}

/* A NIC's number is also that of its first rail. */
static int post_read(struct flush *flush, unsigned nic)
{
    struct endpoint *endpoint = flush->connection->endpoint;
    struct control_rail *control = &endpoint->control.rails[nic];
    if (!control->port.handle)
        return -ENOTCONN;
    struct buffer *sink = buffer_take(&endpoint->buffers, READ_SIZE);
    struct flush_read *read = sink ? pool_take(&endpoint->flush_reads) : NULL;
    int error = -ENOMEM;
    if (read) {
        *read = (struct flush_read){{.complete = read_back}, endpoint, flush, sink, nic};
        const struct region *region = flush->buffer.region;
        struct span into = {sink->data, smaller(READ_SIZE, flush->buffer.size), sink->region};
        struct remote_span source = {region_remote_address(region, flush->buffer.start),
                                     region->keys[nic]};
        error = port_read(&control->port, control->self, into, source, &read->operation);
    }
    if (!error) {
        flush->reads[nic] = read;
        return 0;
    }
    if (read)
        pool_return(&endpoint->flush_reads, read);
    if (sink)
        buffer_release(sink);
    return error;
}

/* Returns the NICs that have not answered yet. */
static unsigned advance(struct flush *flush)
{
    unsigned waiting = 0;
    for (unsigned nic = 0; nic < flush->connection->endpoint->domain.nic_count; nic++) {
        unsigned bit = 1U << nic;
        int error = flush->unposted & bit ? post_read(flush, nic) : 0;
        if (error != -EAGAIN)
            flush->unposted &= ~bit;
        if (error && error != -EAGAIN)
            note_result(flush, error);
        if (flush->reads[nic])
            waiting |= bit;
    }
    return waiting | flush->unposted;
}

static void stop_waiting(struct flush *flush)
{
    for (unsigned nic = 0; nic < RAILS_MAX; nic++) {
        if (flush->reads[nic])
            flush->reads[nic]->flush = NULL;
        flush->reads[nic] = NULL;
    }
}

void flush_start(struct flush *flush, struct connection *connection, struct span buffer)
{
    const struct endpoint *endpoint = connection->endpoint;
    unsigned all = (1U << endpoint->domain.nic_count) - 1, alive = all & ~endpoint->unflushable;
    *flush = (struct flush){.connection = connection,
                            .buffer = buffer,
                            .started_at = endpoint->now,
                            .unposted = alive ? alive : all};
    advance(flush);
}

int flush_poll(struct flush *flush)
{
    struct endpoint *endpoint = flush->connection->endpoint;
    unsigned waiting = advance(flush);
    if (!waiting)
        return flush->succeeded ? 0 : flush->error;
    /* As between peers, silence condemns a NIC only if another has answered. */
    uint64_t deadline =
        flush->started_at + endpoint->network->settings.rail_timeout_ms * MILLISECOND;
    if (endpoint->now < deadline)
        return -EINPROGRESS;
    stop_waiting(flush);
    if (flush->succeeded) {
        endpoint->unflushable |= waiting & ~flush->unposted;
        return 0;
    }
    unsigned tries = flush->tries + 1;
    if (tries == TRIES_MAX)
        return -ETIMEDOUT;
    endpoint->unflushable = 0;
    flush_start(flush, flush->connection, flush->buffer);
    flush->tries = tries;
    return -EINPROGRESS;
}

void flush_cancel(struct flush *flush)
{
    struct domain *domain = &flush->connection->endpoint->domain;
    flush->unposted = 0;
    for (uint64_t deadline = clock_now() + CANCEL_TIME; advance(flush) && clock_now() < deadline;) {
        for (unsigned nic = 0; nic < domain->nic_count; nic++)
            nic_poll(&domain->nics[nic]);
    }
    stop_waiting(flush);
}
