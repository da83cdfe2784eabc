#include "core/endpoint/landing.h"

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

    *ticket = (struct ticket){
        .landing = landing->id,
        .size = (uint32_t)buffer.size,
        .address = region_remote_address(buffer.region, buffer.start),
    };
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
    if (landing->claimed)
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
    if (list_empty(&connection->landings)) {
        list_remove(&connection->pending);
        connection_schedule(connection);
    } else if (!list_linked(&connection->pending)) {
        list_append(&connection->endpoint->unhurried, &connection->pending);
    }
    connection_send(connection, RECORD_LANDED, &id, sizeof id);
}

void landing_take_stripe(struct landing *landing, unsigned rail, unsigned index, unsigned count,
                         size_t size)
{
    struct connection *connection = landing->connection;
    struct endpoint *endpoint = connection->endpoint;
    TRACE(landed, connection, landing->id, size, rail);
    unsigned stripes = landing->arrived.stripes, all = (1U << count) - 1;
    size_t total = landing->arrived.bytes + size;
    if (!connection->inlets[rail].sender || index >= count || (stripes & (1U << index | ~all)) ||
        size == 0 || total > landing->buffer.size) {
        connection_fail(connection, -EPROTO, "a stripe of %zu bytes does not fit its buffer", size);
        return;
    }
    /* A NIC that delivers is back, though its last flush may be lost for good. */
    if (endpoint->unflushable)
        endpoint->unflushable &= ~(1U << rail % endpoint->domain.nic_count);
    landing->claimed = true;
    landing->arrived = (struct arrivals){stripes | 1U << index, (uint32_t)total};
    landing->by_rail[rail].stripes |= 1U << index;
    landing->by_rail[rail].bytes += (uint32_t)size;
    connection->link.heard_at = endpoint->now;
    if (landing->arrived.stripes != all)
        return;
    close_landing(landing);
    confirm(connection, landing->id);
    landing->finished(landing, 0, total);
}

void landings_forget_rail(struct connection *connection, unsigned rail)
{
    list_for_each (landing, &connection->landings, struct landing, of_connection) {
        landing->arrived.stripes &= ~landing->by_rail[rail].stripes;
        landing->arrived.bytes -= landing->by_rail[rail].bytes;
        landing->by_rail[rail] = (struct arrivals){0};
        landing->claimed = false;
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
