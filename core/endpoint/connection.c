#include "core/endpoint/connection.h"

#include "core/base/secret.h"
#include "core/endpoint/handshake.h"
#include "core/endpoint/inlet.h"
#include "core/endpoint/landing.h"
#include "core/endpoint/outlet.h"
#include "core/endpoint/probe.h"
#include "core/endpoint/transport.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long a peer that has closed is still owed its last acknowledgement. */
#define FAREWELL_TIME SECOND
#define REMINDER_PERIOD (2 * SECOND)

int connection_create(struct endpoint *endpoint, struct peer *peer, struct connection **created,
                      struct cause *cause)
{
    int error = endpoint_check(endpoint, cause);
    if (error)
        return error;
    struct connection *connection =
        calloc(1, sizeof *connection + endpoint->transport->connection_state_size);
    int index = connection ? slots_add(&endpoint->connections, connection) : -ENOMEM;
    if (index < 0) {
        free(connection);
        return cause_set(cause, index, "cannot make another connection: %s", strerror(-index));
    }

    connection->endpoint = endpoint;
    connection->peer = peer;
    connection->id = wire_id(secret_draw(), (uint32_t)index);
    /* Spread over NICs, not rails: on one socket, tcp's own acknowledgements ride on the answers.
     */
    link_init(&connection->link,
              peer_choose_rail(peer, endpoint->connections_made++ % endpoint->domain.nic_count));
    list_init(&connection->pending);
    list_init(&connection->watched);
    list_init(&connection->in_backlog);
    list_init(&connection->landings);
    list_init(&connection->transfers);
    inlets_init(connection);
    outlets_init(connection);
    list_append(&peer->connections, &connection->of_peer);
    peer_hold(peer);
    *created = connection;
    return 0;
}

void connection_destroy(struct connection *connection)
{
    link_discard(&connection->link);
    list_remove(&connection->pending);
    list_remove(&connection->watched);
    list_remove(&connection->of_peer);
    peer_release(connection->peer);
    slots_remove(&connection->endpoint->connections, wire_id_index(connection->id));
    free(connection);
}

struct connection *connection_find(const struct endpoint *endpoint, uint64_t id)
{
    struct connection *connection = slots_find(&endpoint->connections, wire_id_index(id));
    return connection && connection->id == id ? connection : NULL;
}

void *connection_append(struct connection *connection, unsigned type, size_t size)
{
    if (connection->state >= CONNECTION_ENDING)
        return NULL;
    void *body = link_append(connection, type, size);
    if (!body)
        connection_fail(connection, -ENOMEM, "%s", connection->endpoint->buffers.failure.text);
    return body;
}

bool connection_send(struct connection *connection, unsigned type, const void *body, size_t size)
{
    void *space = connection_append(connection, type, size);
    if (space && size > 0)
        memcpy(space, body, size);
    return space != NULL;
}

static void start_ending(struct connection *connection, int error, const char *verb,
                         const char *reason)
{
    connection->state = CONNECTION_ENDING;
    connection->error = error;
    connection->ending_since = connection->endpoint->now;
    cause_write(&connection->cause, "connection with %s %s%s%s", connection->peer->name, verb,
                *reason ? ": " : "", reason);
    connection_schedule(connection);
    connection_watch(connection);
}

static void say_goodbye(struct connection *connection, const char *reason)
{
    size_t length = strlen(reason);
    void *body = link_append(connection, RECORD_CLOSE, length);
    if (body)
        memcpy(body, reason, length); // NOLINT(bugprone-not-null-terminated-result): sized
}

void connection_fail(struct connection *connection, int error, const char *format, ...)
{
    if (connection->state >= CONNECTION_ENDING)
        return;
    char reason[REASON_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    start_ending(connection, error, "failed", reason);
    say_goodbye(connection, reason);
}

static void part(struct connection *connection, int error, const char *verb, const char *reason)
{
    if (connection->state < CONNECTION_ENDING)
        start_ending(connection, error, verb, reason);
    connection->peer_gone = true;
    connection->ending_since = connection->endpoint->now;
    link_discard(&connection->link);
    connection_schedule(connection);
}

static void forget_ack(struct connection *connection)
{
    connection->link.ack_due = false;
    connection->link.unacknowledged_cost = 0;
}

void connection_lose(struct connection *connection, int error, const char *reason)
{
    part(connection, error, "is lost", reason);
    connection->link.deaf = true;
    forget_ack(connection);
}

static void take_goodbye(struct connection *connection, const void *body, size_t size)
{
    char reason[REASON_SIZE];
    wire_text(reason, sizeof reason, body, size);
    part(connection, size ? -ECONNRESET : -ESHUTDOWN,
         size ? "was aborted by the peer" : "was closed by the peer", reason);
}

static void finish_ending(struct connection *connection)
{
    outlets_stop(connection);
    inlets_stop(connection);
    connection->state = CONNECTION_ENDED;
    transfers_fail(connection);
    landings_fail(connection);
    if (connection->handlers)
        connection->handlers->ended(connection);
}

void connection_abort(struct connection *connection, const char *reason)
{
    connection_fail(connection, -ECANCELED, "%s", reason);
    if (connection->state == CONNECTION_ENDING)
        finish_ending(connection);
}

void connection_close(struct connection *connection)
{
    connection->handlers = NULL;
    connection->expected = 0;
    if (connection->state < CONNECTION_ENDING) {
        start_ending(connection, -ECANCELED, "was closed", "");
        say_goodbye(connection, "");
    }
    if (connection->state == CONNECTION_ENDING)
        finish_ending(connection);
    connection->released = true;
    connection_schedule(connection);
}

bool connection_take_record(struct connection *connection, unsigned type, const void *body,
                            size_t size)
{
    if (type >= RECORD_CLIENT && connection->state == CONNECTION_OPEN)
        return connection->handlers->record(connection, type, body, size);
    if (type == RECORD_CLOSE) {
        take_goodbye(connection, body, size);
        return true;
    }
    if (type == RECORD_HELLO || type == RECORD_ACCEPT)
        return handshake_take_record(connection, type, body, size);
    if (type == RECORD_REMINDER)
        return true;
    if (connection->state != CONNECTION_OPEN)
        return connection->state != CONNECTION_CONNECTING;

    switch (type) {
    case RECORD_LANDED:
        return transfers_take_confirmation(connection, body, size);
    case RECORD_LANE_OPEN:
    case RECORD_LANE_FENCE:
        return inlet_take_record(connection, type, body, size);
    case RECORD_LANE_READY:
    case RECORD_LANE_FENCED:
        return outlet_take_record(connection, type, body, size);
    default: {
        const struct transport *transport = connection->endpoint->transport;
        return type >= RECORD_TRANSPORT && transport->record &&
               transport->record(connection, type, body, size);
    }
    }
}

/* Writes that are about to complete get a moment, which spares the lane a fence. */
static bool may_finish_ending(const struct connection *connection)
{
    return !outlets_busy(connection) ||
           connection->endpoint->now - connection->ending_since >= SETTLE_TIME;
}

void connection_serve(struct connection *connection)
{
    bool served = link_submit(connection);
    if (connection->state == CONNECTION_OPEN && connection->uses_lanes) {
        inlets_serve(connection);
        served &= outlets_serve(connection);
        served = served && link_submit(connection);
    }
    if (connection->state == CONNECTION_ENDING && may_finish_ending(connection))
        finish_ending(connection);

    if (!served)
        connection_schedule(connection);
    else if (connection->released && link_delivered(&connection->link))
        connection_destroy(connection);
}

/* A peer that answers pings may have given this connection up during an outage, when it could not
 * say so. Then a frame goes unacknowledged, and the link finds out. */
static void remind_peer(struct connection *connection)
{
    const struct link *link = &connection->link;
    if (connection->remote_id && link_delivered(link) &&
        connection->peer->rails[link->rail].answered_at > link->heard_at + REMINDER_PERIOD)
        connection_append(connection, RECORD_REMINDER, 0);
}

void connection_tick(struct connection *connection)
{
    uint64_t now = connection->endpoint->now;
    if (connection->peer_gone && now - connection->ending_since >= FAREWELL_TIME)
        forget_ack(connection);
    bool waiting = link_tick(connection);

    if (connection->state == CONNECTION_ENDING) {
        connection_schedule(connection);
        waiting = true;
    } else if (connection->state != CONNECTION_ENDED) {
        waiting |= outlets_tick(connection);
        if (connection->expected > 0 || connection->state == CONNECTION_CONNECTING) {
            probe_want(connection->peer, now - connection->link.heard_at >= PROBE_PERIOD);
            waiting = true;
        }
        if (waiting)
            remind_peer(connection);
    }
    if (!waiting)
        list_remove(&connection->watched);
}
