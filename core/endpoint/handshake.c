/*   connecting side                         listening side
 *   FRAME_CONNECT with RECORD_HELLO ------> joins the listener's backlog
 *                                   <------ RECORD_HELLO, at once; or FRAME_REFUSE
 *   open                            <------ RECORD_ACCEPT, once the owner has taken it
 */
#include "core/endpoint/handshake.h"

#include "core/base/secret.h"
#include "core/endpoint/handle.h"
#include "core/endpoint/transport.h"

#include <stdio.h>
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
};

struct connect_frame {
    struct frame_header header;
    struct record_header record;
    struct hello hello;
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
        connection_append(connection, RECORD_ACCEPT, 0);
    } else {
        /* It ends once more, so that its new owner is told. */
        connection->state = CONNECTION_ENDING;
        connection_schedule(connection);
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

static bool send_hello(struct connection *connection)
{
    const struct endpoint *endpoint = connection->endpoint;
    struct hello hello = {
        .identity = endpoint->identity,
        .connection = connection->id,
        .transport = endpoint->transport->wire_id,
        .rail_count = endpoint->rail_count,
    };
    memcpy(hello.name, endpoint->name, sizeof hello.name);
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++)
        hello.rails[rail] = endpoint->control.rails[rail].port.address;
    connection->link.heard_at = endpoint->now;
    return connection_send(connection, RECORD_HELLO, &hello, sizeof hello);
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
        error = peer_learn(endpoint, contents.identity, contents.rails, &peer, cause);
    if (!error)
        error = connection_create(endpoint, peer, &connection, cause);
    if (error)
        return error;
    if (!send_hello(connection)) {
        *cause = connection->cause;
        connection_destroy(connection);
        return -ENOMEM;
    }
    link_address_listener(&connection->link, contents.listener);
    connection->handlers = handlers;
    connection->client = client;
    *started = connection;
    return 0;
}

static int learn_hello(struct endpoint *endpoint, const struct hello *hello, struct peer **peer,
                       struct cause *cause)
{
    if (hello->connection == 0)
        return cause_set(cause, -EPROTO, "the greeting names no connection");
    int error = handle_check_match(endpoint, hello->transport, hello->rail_count, cause);
    if (!error)
        error = peer_learn(endpoint, hello->identity, hello->rails, peer, cause);
    if (!error) {
        wire_text((*peer)->name, sizeof(*peer)->name, hello->name, sizeof hello->name);
        (*peer)->reached = true;
    }
    return error;
}

static struct connection *find_earlier(const struct endpoint *endpoint, const struct hello *hello)
{
    const struct peer *peer = peer_find(endpoint, hello->identity);
    if (!peer)
        return NULL;
    list_for_each (connection, &peer->connections, struct connection, of_peer) {
        if (connection->remote_id == hello->connection && connection->link.listener == 0)
            return connection;
    }
    return NULL;
}

static int admit(struct endpoint *endpoint, unsigned rail, const struct connect_frame *request,
                 struct cause *cause)
{
    uint64_t id = request->header.target;
    struct listener *listener = slots_find(&endpoint->listeners, wire_id_index(id));
    if (!listener || listener->id != id)
        return cause_set(cause, -ECONNREFUSED, "the handle is stale: its listener has closed");
    if (listener->waiting == BACKLOG_MAX)
        return cause_set(cause, -ECONNREFUSED, "%d connections already wait there", BACKLOG_MAX);

    struct peer *peer;
    struct connection *connection;
    int error = learn_hello(endpoint, &request->hello, &peer, cause);
    if (!error)
        error = connection_create(endpoint, peer, &connection, cause);
    if (error)
        return error;
    connection->remote_id = request->hello.connection;
    connection->link.rail = peer_choose_rail(peer, rail);
    connection->link.next_expected++;
    list_append(&listener->backlog, &connection->in_backlog);
    listener->waiting++;
    send_hello(connection);
    return 0;
}

void handshake_take_request(struct endpoint *endpoint, unsigned rail, const void *frame,
                            size_t size)
{
    const struct connect_frame *request = frame;
    if (size != sizeof *request || request->header.sequence != SEQUENCE_START)
        return;
    struct connection *earlier = find_earlier(endpoint, &request->hello);
    if (earlier) {
        link_take_frame(earlier, rail, frame, size); /* as the duplicate that it is */
        return;
    }
    struct cause cause;
    if (admit(endpoint, rail, request, &cause) == 0)
        return;
    struct refusal_frame refusal = {.header = {.version = WIRE_VERSION,
                                               .kind = FRAME_REFUSE,
                                               .target = request->hello.connection}};
    snprintf(refusal.reason, sizeof refusal.reason, "%s refused it: %.110s", endpoint->name,
             cause.text);
    control_reply(endpoint, rail, &request->hello.rails[rail], &refusal, sizeof refusal);
}

void handshake_take_refusal(struct endpoint *endpoint, const void *frame, size_t size)
{
    const struct refusal_frame *refusal = frame;
    struct connection *connection = connection_find(endpoint, refusal->header.target);
    if (size != sizeof *refusal || !connection || connection->remote_id)
        return;
    char reason[REASON_SIZE];
    wire_text(reason, sizeof reason, refusal->reason, sizeof refusal->reason);
    connection_lose(connection, -ECONNRESET, reason);
}

bool handshake_take_record(struct connection *connection, unsigned type, const void *body,
                           size_t size)
{
    if (connection->link.listener == 0)
        return false;
    if (type == RECORD_ACCEPT) {
        if (!connection->remote_id)
            return false;
        connection->accepted = true;
        if (connection->state == CONNECTION_CONNECTING)
            connection->state = CONNECTION_OPEN;
        return true;
    }

    const struct hello *hello = body;
    if (size != sizeof *hello || connection->remote_id ||
        hello->identity != connection->peer->identity)
        return false;
    connection->remote_id = hello->connection;
    connection_schedule(connection);
    struct peer *peer;
    struct cause cause;
    int error = learn_hello(connection->endpoint, hello, &peer, &cause);
    if (error)
        connection_fail(connection, error, "%s", cause.text);
    return true;
}
