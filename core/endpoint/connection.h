/* A two-way connection. It carries its client's records reliably and in order, over any rail, and
 * bulk data between registered buffers (bulk/landing.h, bulk/transfer.h). Records are handed over
 * as they arrive, so a client that may have to keep them needs credits of its own. */
#ifndef RAILYARD_CORE_ENDPOINT_CONNECTION_H
#define RAILYARD_CORE_ENDPOINT_CONNECTION_H

#include "core/endpoint/peer.h"

struct connection;

struct connection_handlers {
    /* `type` is RECORD_CLIENT or above. `body` is 8-byte aligned, comes from the peer unchecked,
     * and lasts only for the call. Returning false fails the connection as malformed. */
    bool (*record)(struct connection *connection, unsigned type, const void *body, size_t size);
    /* Called once, after every landing and transfer has finished; not after connection_close. */
    void (*ended)(struct connection *connection);
    /* On the connecting side, once it has been accepted. May be NULL. */
    void (*opened)(struct connection *connection);
};

enum connection_state {
    CONNECTION_CONNECTING, /* until the listener's owner accepts */
    CONNECTION_OPEN,
    CONNECTION_ENDING, /* failed, but the fabric may still touch the client's buffers */
    CONNECTION_ENDED,
};

struct connection {
    struct endpoint *endpoint;
    struct peer *peer;
    const struct connection_handlers *handlers;
    void *client;
    enum connection_state state;
    /* Why it ended: -ESHUTDOWN, the peer closed; -ECONNRESET, it aborted or refused;
     * -EHOSTUNREACH, it is lost; -EPROTO, it sent nonsense; or a local error. */
    int error;
    unsigned expected; /* see connection_expect */
    uint64_t id, remote_id;
    uint64_t listener; /* on the connecting side: the peer's */
    struct list of_peer, of_endings, in_backlog;
    bool accepted;   /* on the connecting side: it has been open, whatever it is now */
    bool peer_quiet; /* it has closed, with no stripe on its way */
    uint64_t ending_since;

    struct list landings, transfers;
    unsigned posted; /* stripes that the provider holds */
    /* By rail: stripes that have landed in device memory, and how many of them are flushed. */
    uint32_t device_stripes[RAILS_MAX], flushed_stripes[RAILS_MAX];
    struct cause cause; /* names the peer */
};

/* For connection_append. */
void connection_fail_to_append(struct connection *connection);

/* Queues a record and returns its body, to be filled before the next call on this endpoint.
 * `size` is at most `record_max`. Records share frames until a submit. NULL: the connection has
 * ended, or has just failed for lack of memory. */
static inline void *connection_append(struct connection *connection, unsigned type, size_t size)
{
    if (connection->state >= CONNECTION_ENDING)
        return NULL;
    void *body = link_append(connection->peer, connection->remote_id, type, size);
    if (!body)
        connection_fail_to_append(connection);
    return body;
}

/* The same, for a body that is ready. */
bool connection_send(struct connection *connection, unsigned type, const void *body, size_t size);

/* Clients stop adding data while this holds. All connections to one peer share the limit. */
static inline bool connection_backlogged(const struct connection *connection)
{
    return link_backlogged(&connection->peer->link);
}

/* Marks the record just appended, for the two questions below. */
static inline uint32_t connection_mark(struct connection *connection)
{
    struct link *link = &connection->peer->link;
    return link->after_last_awaited = link->next_sequence;
}

/* Whether the provider has the record, so that it needs no further submit. */
static inline bool connection_has_sent(const struct connection *connection, uint32_t mark)
{
    return !sequence_before(connection->peer->link.first_unsent, mark);
}

/* True once the record will reach the peer even if we close now, so that its message may be
 * reported done. Each true answer counts as one such message. Marks become true in order; one that
 * is false when the connection has ended stays so. */
static inline bool connection_claim_delivery(struct connection *connection, uint32_t mark)
{
    struct link *link = &connection->peer->link;
    if (!sequence_before(link->first_unarrived, mark))
        return true;
    if (sequence_before(link->first_unsafe, mark)) {
        if (link_has_arrived(connection->peer, mark)) /* which may also make room in the will */
            return true;
        if (!link_fits_will(connection->peer, mark))
            return false;
    }
    link->promises[(mark - 1) % LINK_SAFE_FRAMES]++;
    return true;
}

/* When the peer last acknowledged or confirmed anything of ours. */
static inline uint64_t connection_moved_at(const struct connection *connection)
{
    return connection->peer->moved_at;
}

/* Counts what the client waits for from the peer. While it waits, a silent peer is probed, so that
 * its death ends the connection. Queued records and transfers count by themselves. */
static inline void connection_expect(struct connection *connection, int change)
{
    struct peer *peer = connection->peer;
    if (connection->state >= CONNECTION_ENDING)
        return;
    if (peer->expected == 0) {
        peer->heard_at = connection->endpoint->now;
        peer_watch(peer);
    }
    connection->expected += (unsigned)change;
    peer->expected += (unsigned)change;
}

/* Starts ending the connection, and tells the peer why. Allowed in handlers. */
void connection_fail(struct connection *connection, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Ends it at once: on return the fabric touches none of the client's buffers. */
void connection_abort(struct connection *connection, const char *reason);
/* Frees the connection without waiting. Queued records are still delivered; unfinished landings and
 * transfers finish with an error before it returns. */
void connection_close(struct connection *connection);

/* The rest is for core/endpoint. */

int connection_create(struct peer *peer, struct connection **connection, struct cause *cause);
void connection_destroy(struct connection *connection);
/* For one that is still connecting, whose session has ended. */
void connection_move(struct connection *connection, struct peer *peer);
/* Starts ending it without a word to the peer. The cause is "connection with PEER `what`". */
void connection_start_ending(struct connection *connection, int error, const char *what,
                             const char *reason);
/* Tells the peer's connection `remote_id` to end. */
void connection_send_close(struct peer *peer, uint64_t remote_id, bool transferring,
                           const char *reason);
bool connection_take_close(struct connection *connection, const void *body, size_t size);

static inline struct connection *connection_find(const struct endpoint *endpoint, uint64_t id)
{
    struct connection *connection = slots_find(&endpoint->connections, wire_id_index(id));
    return connection && connection->id == id ? connection : NULL;
}

#endif
