#include "core/endpoint/bulk/landing.h"

#include "core/base/tracepoints.h"

#include <string.h>

enum {
    INDEX_MASK = (1U << LANDING_INDEX_BITS) - 1,
    GENERATION_MASK = (1U << LANDING_GENERATION_BITS) - 1,
};

/* A slot is reused only once no write can still come for it, so the generation is a guard against
 * a faulty peer, and its wrapping harms nothing. */
int landing_open(struct landing *landing, struct connection *connection, struct span buffer,
                 landing_callback *finished, struct ticket *ticket)
{
    struct endpoint *endpoint = connection->endpoint;
    if (connection->state != CONNECTION_OPEN)
        return connection->error;
    int index = slots_add(&endpoint->landings, landing);
    if (index < 0) {
        connection_fail(connection, index, "cannot offer more than %u buffers at once: %s",
                        endpoint->landings.size, strerror(-index));
        return index;
    }
    uint32_t generation = endpoint->landings.table[index].generation & GENERATION_MASK;
    buffer.size = smaller(buffer.size, endpoint->transfer_max);
    *landing = (struct landing){
        .connection = connection,
        .finished = finished,
        .buffer = buffer,
        .id = generation << LANDING_INDEX_BITS | (uint32_t)index,
    };
    list_append(&connection->landings, &landing->of_connection);
    if (endpoint->workers.count && buffer.size >= WORKER_BYTES_LEAST)
        lanes_expect(endpoint);

    *ticket = (struct ticket){
        .landing = landing->id,
        .era = endpoint->era,
        .size = (uint32_t)buffer.size,
        .address = region_remote_address(buffer.region, buffer.start),
    };
    region_rails(&endpoint->domain, buffer.region); /* a NIC may be back */
    memcpy(ticket->keys, buffer.region->keys, sizeof ticket->keys);
    return 0;
}

static void close_landing(struct landing *landing)
{
    slots_remove(&landing->connection->endpoint->landings, landing->id & INDEX_MASK);
    list_remove(&landing->of_connection);
}

bool landing_cancel(struct landing *landing)
{
    if (landing->stripe_count > 0)
        return false;
    close_landing(landing);
    return true;
}

struct landing *landing_find(const struct endpoint *endpoint, uint32_t id)
{
    struct landing *landing = slots_find(&endpoint->landings, id & INDEX_MASK);
    return landing && landing->id == id ? landing : NULL;
}

/* A client with more landings open will call again, most often with a new ticket that can share
 * the frame. */
static void confirm(struct connection *connection, uint32_t id)
{
    bool unhurried = !connection->peer->scheduled && !list_empty(&connection->landings);
    if (connection_send(connection, RECORD_LANDED, &id, sizeof id) && unhurried)
        peer_defer(connection->peer);
}

static bool takes_count(struct landing *landing, unsigned count)
{
    if (landing->stripe_count == 0)
        landing->stripe_count = count;
    return count == landing->stripe_count && count <= STRIPES_MAX;
}

bool landing_claim(struct landing *landing, unsigned index, unsigned count)
{
    if (!takes_count(landing, count) || index >= count || landing->claimed >> index & 1)
        return false;
    landing->claimed |= UINT64_C(1) << index;
    return true;
}

void landing_take_stripe(struct landing *landing, unsigned rail, unsigned count, size_t size)
{
    struct connection *connection = landing->connection;
    TRACE(landed, connection, landing->id, size, rail);
    size_t total = landing->arrived.bytes + size;
    if (!connection->peer->inlets[rail].sender || !takes_count(landing, count) || size == 0 ||
        total > landing->buffer.size) {
        connection_fail(connection, -EPROTO, "a stripe of %zu bytes does not fit its buffer", size);
        return;
    }
    peer_hear(connection->peer, rail);
    if (connection->endpoint->workers.count && size >= WORKER_BYTES_LEAST)
        lanes_expect(connection->endpoint);
    connection->device_stripes[rail] += landing->buffer.region->range.on_device;
    landing->arrived.bytes = (uint32_t)total;
    landing->by_rail[rail].stripes++;
    landing->by_rail[rail].bytes += (uint32_t)size;
    if (++landing->arrived.stripes < count)
        return;
    close_landing(landing);
    confirm(connection, landing->id);
    landing->finished(landing, 0, total);
}

void landings_forget_rail(struct connection *connection, unsigned rail)
{
    list_for_each (landing, &connection->landings, struct landing, of_connection) {
        landing->arrived.stripes -= landing->by_rail[rail].stripes;
        landing->arrived.bytes -= landing->by_rail[rail].bytes;
        landing->by_rail[rail] = (struct arrivals){0};
        landing->claimed = 0;
    }
}

void landings_fail(struct connection *connection)
{
    while (!list_empty(&connection->landings)) {
        struct landing *landing =
            owner_of(connection->landings.next, struct landing, of_connection);
        close_landing(landing);
        landing->finished(landing, connection->error, 0);
    }
}
