/* A two-way connection. It carries its client's records reliably and in order, over any rail, and
 * bulk data between registered buffers (landing.h, transfer.h). Records are handed over as they
 * arrive, so a client that may have to keep them needs credits of its own. */
#ifndef RAILYARD_CORE_ENDPOINT_CONNECTION_H
#define RAILYARD_CORE_ENDPOINT_CONNECTION_H

#include "core/endpoint/endpoint.h"
#include "core/endpoint/link.h"
#include "core/endpoint/wire.h"

struct connection_handlers {
    /* `type` is RECORD_CLIENT or above. `body` is 8-byte aligned, comes from the peer unchecked,
     * and lasts only for the call. Returning false fails the connection as malformed. */
    bool (*record)(struct connection *connection, unsigned type, const void *body, size_t size);
    /* Called once, after every landing and transfer has finished; not after connection_close. */
    void (*ended)(struct connection *connection);
};

enum connection_state {
    CONNECTION_CONNECTING, /* until the listener's owner accepts */
    CONNECTION_OPEN,
    CONNECTION_ENDING, /* failed, but the fabric may still touch the client's buffers */
    CONNECTION_ENDED,
};

struct connection {
    struct endpoint *endpoint;
    const struct connection_handlers *handlers;
    void *client;
    enum connection_state state;
    /* Why it ended: -ESHUTDOWN, the peer closed; -ECONNRESET, it aborted or refused;
     * -EHOSTUNREACH, it is lost; -EPROTO, it sent nonsense; or a local error. */
    int error;
    unsigned expected; /* see connection_expect */
    struct peer *peer;
    uint64_t id, remote_id;
    struct link link;
    struct list pending, watched, of_peer, in_backlog;
    bool accepted; /* on the connecting side: it has been open, whatever it is now */
    bool released; /* by its client: it only lingers now */
    bool peer_gone;
    uint64_t ending_since;

    bool uses_lanes;
    struct list landings, transfers;
    uint64_t transfers_moved_at;
    unsigned fences_in_a_row;
    struct inlet inlets[RAILS_MAX];
    struct outlet outlets[RAILS_MAX];
    struct cause cause; /* names the peer */
    _Alignas(8) char transport_state[];
};

/* Queues a record and returns its body, to be filled before the next call on this endpoint.
 * `size` is at most `record_max`. Records share frames until a submit. NULL: the connection has
 * ended, or has just failed for lack of memory. */
void *connection_append(struct connection *connection, unsigned type, size_t size);
/* The same, for a body that is ready. */
bool connection_send(struct connection *connection, unsigned type, const void *body, size_t size);

/* The queue has no limit of its own: clients stop adding data while this holds. */
static inline bool connection_backlogged(const struct connection *connection)
{
    return link_backlogged(&connection->link);
}

/* Marks the record just appended. Once it has left, it needs nothing more of the client. */
static inline uint32_t connection_mark(const struct connection *connection)
{
    return connection->link.next_sequence;
}

static inline bool connection_has_sent(const struct connection *connection, uint32_t mark)
{
    return !sequence_before(connection->link.first_unsent, mark);
}

static inline void connection_watch(struct connection *connection)
{
    if (!list_linked(&connection->watched))
        list_append(&connection->endpoint->watched, &connection->watched);
}

/* Counts what the client waits for from the peer. While it waits, a silent peer is probed, so that
 * its death ends the connection. Queued records and transfers count by themselves. */
static inline void connection_expect(struct connection *connection, int change)
{
    if (connection->expected == 0)
        connection->link.heard_at = connection->endpoint->now;
    connection->expected += (unsigned)change;
    connection_watch(connection);
}

/* Starts ending the connection, and tells the peer why. Allowed in handlers. */
void connection_fail(struct connection *connection, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Ends it at once: on return the fabric touches none of the client's buffers. */
void connection_abort(struct connection *connection, const char *reason);
/* Gives the connection up without waiting. Queued records are still delivered; unfinished landings
 * and transfers finish with an error before it returns. */
void connection_close(struct connection *connection);

/* The rest is for core/endpoint and the transports. */

int connection_create(struct endpoint *endpoint, struct peer *peer, struct connection **connection,
                      struct cause *cause);
void connection_destroy(struct connection *connection);
struct connection *connection_find(const struct endpoint *endpoint, uint64_t id);
/* Fails it without a word to the peer, which is lost or has closed. */
void connection_lose(struct connection *connection, int error, const char *reason);
bool connection_take_record(struct connection *connection, unsigned type, const void *body,
                            size_t size);
/* Does what is due, and may destroy a released connection. */
void connection_serve(struct connection *connection);
void connection_tick(struct connection *connection);

static inline void connection_schedule(struct connection *connection)
{
    if (!list_linked(&connection->pending))
        list_append(&connection->endpoint->pending, &connection->pending);
}

#endif
