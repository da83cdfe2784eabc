/* A connection's life, up to the start of its end. ending.c has the rest. */
#include "core/endpoint/connection.h"

#include "core/base/secret.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void join(struct connection *connection, struct peer *peer)
{
    connection->peer = peer;
    list_append(&peer->connections, &connection->of_peer);
    peer->connection_count++;
    peer->expected += connection->expected;
    peer->holders++;
    peer->aged = false;
    peer_watch(peer);
}

static void leave(struct connection *connection)
{
    struct peer *peer = connection->peer;
    list_remove(&connection->of_peer);
    peer->connection_count--;
    peer->expected -= connection->expected;
    peer->holders--;
}

int connection_create(struct peer *peer, struct connection **created, struct cause *cause)
{
    struct endpoint *endpoint = peer->endpoint;
    int error = endpoint_check(endpoint, cause);
    if (error)
        return error;
    struct connection *connection = calloc(1, sizeof *connection);
    int index = connection ? slots_add(&endpoint->connections, connection) : -ENOMEM;
    if (index < 0) {
        free(connection);
        return cause_set(cause, index, "cannot make another connection: %s", strerror(-index));
    }

    connection->endpoint = endpoint;
    connection->id = wire_id(secret_draw(), (uint32_t)index);
    list_init(&connection->of_endings);
    list_init(&connection->in_backlog);
    list_init(&connection->landings);
    list_init(&connection->transfers);
    join(connection, peer);
    *created = connection;
    return 0;
}

void connection_destroy(struct connection *connection)
{
    leave(connection);
    list_remove(&connection->of_endings);
    slots_remove(&connection->endpoint->connections, wire_id_index(connection->id));
    free(connection);
}

void connection_move(struct connection *connection, struct peer *peer)
{
    leave(connection);
    join(connection, peer);
}

void connection_fail_to_append(struct connection *connection)
{
    if (connection->peer->link.held >= LINK_HELD_MAX)
        connection_fail(connection, -ENOBUFS, "it has left %d MiB unacknowledged",
                        LINK_HELD_MAX >> 20);
    else
        connection_fail(connection, -ENOMEM, "%s", connection->endpoint->buffers.failure.text);
}

bool connection_send(struct connection *connection, unsigned type, const void *body, size_t size)
{
    void *space = connection_append(connection, type, size);
    if (space && size > 0)
        memcpy(space, body, size);
    return space != NULL;
}

void connection_start_ending(struct connection *connection, int error, const char *what,
                             const char *reason)
{
    struct peer *peer = connection->peer;
    if (connection->state >= CONNECTION_ENDING)
        return;
    peer->expected -= connection->expected;
    connection->expected = 0;
    connection->state = CONNECTION_ENDING;
    connection->error = error;
    connection->ending_since = connection->endpoint->now;
    cause_write(&connection->cause, "connection with %s %s%s%s", peer->name, what,
                *reason ? ": " : "", reason);
    list_append(&peer->endings, &connection->of_endings);
    peer_assign(peer, DUTY_ENDINGS);
    peer_watch(peer);
}

void connection_send_close(struct peer *peer, uint64_t remote_id, bool transferring,
                           const char *reason)
{
    struct close_notice notice = {.transferring = transferring};
    snprintf(notice.reason, sizeof notice.reason, "%s", reason);
    if (remote_id)
        link_send(peer, remote_id, RECORD_CLOSE, &notice,
                  offsetof(struct close_notice, reason) + strlen(notice.reason));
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
    connection_start_ending(connection, error, "failed", reason);
    connection_send_close(connection->peer, connection->remote_id,
                          !list_empty(&connection->transfers), reason);
}

bool connection_take_close(struct connection *connection, const void *body, size_t size)
{
    const struct close_notice *notice = body;
    if (size < offsetof(struct close_notice, reason))
        return false;
    size -= offsetof(struct close_notice, reason);
    char reason[REASON_SIZE];
    wire_text(reason, sizeof reason, notice->reason, size);
    connection->peer_quiet = !notice->transferring;
    connection_start_ending(connection, size ? -ECONNRESET : -ESHUTDOWN,
                            size ? "was aborted by the peer" : "was closed by the peer", reason);
    return true;
}
