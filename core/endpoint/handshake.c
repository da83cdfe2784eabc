/*   connecting side                         listening side
 *   RECORD_CONNECT -----------------------> joins the listener's backlog
 *   open                            <------ RECORD_ACCEPT, once the owner has taken it
 *                                           or RECORD_CLOSE, to refuse
 */
#include "core/endpoint/handshake.h"

#include "core/base/secret.h"
#include "core/endpoint/handle.h"
#include "core/endpoint/session.h"

#include <stdlib.h>
#include <string.h>

enum {
    BACKLOG_MAX = 65536
};

struct listener {
    struct endpoint *endpoint;
    uint64_t id;
    struct list backlog;
    unsigned waiting;
    void (*called)(void *argument);
    void *argument;
};

int listener_open(struct endpoint *endpoint, void *handle, size_t handle_size,
                  struct listener **opened, struct cause *cause)
{
    struct listener *listener = malloc(sizeof *listener);
    int index = listener ? slots_add(&endpoint->listeners, listener) : -ENOMEM;
    if (index < 0) {
        free(listener);
        return cause_set(cause, index, "cannot make another listener: %s", strerror(-index));
    }
    *listener = (struct listener){.endpoint = endpoint, .id = wire_id(secret_draw(), index)};
    list_init(&listener->backlog);
    int error = handle_write(endpoint, listener->id, handle, handle_size, cause);
    if (error)
        listener_close(listener);
    else
        *opened = listener;
    return error;
}

void listener_notify(struct listener *listener, void (*called)(void *), void *argument)
{
    listener->called = called;
    listener->argument = argument;
}

static struct connection *take_from_backlog(struct listener *listener)
{
    struct connection *connection = list_first(&listener->backlog, struct connection, in_backlog);
    if (connection) {
        list_remove(&connection->in_backlog);
        listener->waiting--;
    }
    return connection;
}

struct connection *listener_accept(struct listener *listener,
                                   const struct connection_handlers *handlers, void *client)
{
    struct connection *connection = take_from_backlog(listener);
    if (!connection)
        return NULL;
    connection->handlers = handlers;
    connection->client = client;
    if (connection->state == CONNECTION_CONNECTING) {
        connection->state = CONNECTION_OPEN;
        connection_send(connection, RECORD_ACCEPT, &connection->id, sizeof connection->id);
    } else if (connection->state == CONNECTION_ENDED) {
        /* It ends once more, so that its new owner is told. */
        connection->state = CONNECTION_ENDING;
        list_append(&connection->peer->endings, &connection->of_endings);
        peer_assign(connection->peer, DUTY_ENDINGS);
    }
    return connection;
}

void listener_close(struct listener *listener)
{
    for (struct connection *connection; (connection = take_from_backlog(listener));) {
        connection_fail(connection, -ECONNREFUSED, "the listener closed without accepting it");
        connection_close(connection);
    }
    slots_remove(&listener->endpoint->listeners, wire_id_index(listener->id));
    free(listener);
}

int handshake_connect(struct endpoint *endpoint, const void *handle, size_t handle_size,
                      const struct connection_handlers *handlers, void *client,
                      struct connection **started, struct cause *cause)
{
    struct handle_contents contents;
    struct peer *peer;
    struct connection *connection;
    int error = handle_read(endpoint, handle, handle_size, &contents, cause);
    if (!error)
        error = endpoint_check(endpoint, cause);
    if (!error)
        error = session_find_or_start(endpoint, contents.identity, contents.rails, &peer, cause);
    if (!error)
        error = connection_create(peer, &connection, cause);
    if (error)
        return error;
    connection->handlers = handlers;
    connection->client = client;
    connection->listener = contents.listener;
    connection_expect(connection, 1);
    session_request_connection(connection);
    *started = connection;
    return 0;
}

static int admit(struct peer *peer, const struct connect_request *request, struct cause *cause)
{
    struct listener *listener =
        slots_find(&peer->endpoint->listeners, wire_id_index(request->listener));
    if (!listener || listener->id != request->listener)
        return cause_set(cause, -ECONNREFUSED, "the handle is stale: its listener has closed");
    if (listener->waiting == BACKLOG_MAX)
        return cause_set(cause, -ECONNREFUSED, "%d connections already wait there", BACKLOG_MAX);
    struct connection *connection;
    int error = connection_create(peer, &connection, cause);
    if (error)
        return error;
    connection->remote_id = request->connection;
    list_append(&listener->backlog, &connection->in_backlog);
    listener->waiting++;
    if (listener->called)
        listener->called(listener->argument);
    return 0;
}

bool handshake_take_request(struct peer *peer, const void *body, size_t size)
{
    const struct connect_request *request = body;
    struct cause cause;
    if (size != sizeof *request || request->connection == 0)
        return false;
    if (admit(peer, request, &cause) != 0)
        connection_send_close(peer, request->connection, false, cause.text);
    return true;
}

bool handshake_take_accept(struct peer *peer, struct connection *connection, const void *body,
                           size_t size)
{
    const uint64_t *remote_id = body;
    if (size != sizeof *remote_id || *remote_id == 0 ||
        (connection && (!connection->listener || connection->remote_id)))
        return false;
    if (!connection || connection->state != CONNECTION_CONNECTING) {
        connection_send_close(peer, *remote_id, false, "it had stopped connecting");
        return true;
    }
    connection->remote_id = *remote_id;
    connection->state = CONNECTION_OPEN;
    connection->accepted = true;
    connection_expect(connection, -1);
    if (connection->handlers->opened)
        connection->handlers->opened(connection);
    return true;
}
