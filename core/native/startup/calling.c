#include "core/native/startup/calling.h"

#include "core/native/base/tree.h"
#include "core/native/context.h"
#include "core/native/driving/dispatch.h"
#include "core/native/onesided/exposure.h"

#include <stdlib.h>
#include <string.h>

enum {
    LOOK_GROWTH = 8
};

struct stranger {
    struct list node;
    ry_context *context;
    struct connection *connection;
};

static struct remote *create(ry_context *context, int rank)
{
    struct remote *remote = remote_create(context, rank);
    if (!remote)
        return NULL;
    remote->neighbour =
        !remote->own && (!context->remotes.sparse || tree_joins(rank, context->rank));
    messages_init_peer(remote);
    return remote;
}

static void send_join(struct connection *connection, const ry_context *context)
{
    const struct join_record record = {context->rank, context->messages.room.messages,
                                       context->messages.room.bytes};
    connection_send(connection, NATIVE_JOIN, &record, sizeof record);
}

static void finish_joining(struct remote *remote, const struct join_record *record)
{
    ry_context *context = remote->context;
    remote->connection->client = remote;
    remote->connection->handlers = &remote_handlers;
    remote->joined = true;
    remote->messages.credit =
        message_allowance((struct allowance){record->messages, record->bytes});
    exposures_tell(remote);
    remote_watch(remote);
    chore_schedule(context, &remote->messages.sender);
    list_move_all(&context->chores.due, &context->chores.polled);
    chores_run(context);
}

static void introduce(struct connection *connection)
{
    send_join(connection, ((struct remote *)connection->client)->context);
    connection_expect(connection, 1);
}

static bool take_answer(struct connection *connection, unsigned type, const void *body, size_t size)
{
    struct remote *remote = connection->client;
    const struct join_record *record = body;
    if (type != NATIVE_JOIN || size != sizeof *record || record->rank != (uint64_t)remote->rank)
        return false;
    connection_expect(connection, -1);
    if (!remote->gone)
        finish_joining(remote, record);
    return true;
}

/* Unless it still answers, one that has closed looks just like one that has died. */
static void call_failed(struct connection *connection)
{
    struct remote *remote = connection->client;
    bool closed = connection->error == -ESHUTDOWN || connection->error == -ECONNRESET ||
                  connection->peer->unwelcome || connection->peer->error == -ESHUTDOWN ||
                  remote->context->relay.heard_of_close;
    remote_end(remote, closed && !remote->suspected ? RY_CLOSED : RY_PEER_LOST,
               connection->cause.text);
}

static struct remote *call(ry_context *context, int rank)
{
    static const struct connection_handlers handlers = {take_answer, call_failed, introduce};
    const struct calling *calling = &context->calling;
    struct remote *remote = create(context, rank);
    if (!remote)
        return NULL;
    if (context->closed) {
        remote->gone = RY_CLOSED;
    } else {
        char handle[HANDLE_SIZE_FULL] = {0};
        memcpy(handle, calling->handles + rank * calling->handle_size, calling->handle_size);
        if (handshake_connect(context->endpoint, handle, sizeof handle, &handlers, remote,
                              &remote->connection, &remote->why) != 0)
            remote->gone = RY_PEER_LOST;
    }
    context->remotes.gone += remote->gone != RY_OK;
    context->remotes.unsubmitted = context->remotes.urgent = true;
    return remote;
}

static bool refuse_record(struct connection *connection, unsigned type, const void *body,
                          size_t size)
{
    (void)connection;
    (void)type;
    (void)body;
    (void)size;
    return false;
}

static void ignore_end(struct connection *connection)
{
    (void)connection;
}

static bool take_call(struct connection *connection, unsigned type, const void *body, size_t size)
{
    static const struct connection_handlers unused = {refuse_record, ignore_end};
    struct stranger *stranger = connection->client;
    ry_context *context = stranger->context;
    const struct join_record *record = body;
    if (type != NATIVE_JOIN || size != sizeof *record || record->rank >= (uint64_t)context->ranks ||
        context->closed)
        return false;
    struct remote *remote =
        remote_of(context, (int)record->rank) ?: create(context, (int)record->rank);
    if (!remote || remote->gone)
        return false;
    if (remote->joined || (remote->connection && remote->rank < context->rank))
        return true;
    /* Our own call, if there is one, takes the stranger's place. */
    stranger->connection = remote->connection;
    if (stranger->connection) {
        stranger->connection->handlers = &unused;
        if (stranger->connection->accepted)
            connection_expect(stranger->connection, -1);
    } else {
        list_remove(&stranger->node);
        free(stranger);
    }
    remote->connection = connection;
    send_join(connection, context);
    finish_joining(remote, record);
    return true;
}

static void accept_calls(void *argument)
{
    static const struct connection_handlers handlers = {take_call, ignore_end};
    ry_context *context = argument;
    for (struct stranger *stranger; (stranger = malloc(sizeof *stranger));) {
        stranger->context = context;
        stranger->connection = listener_accept(context->calling.listener, &handlers, stranger);
        if (!stranger->connection) {
            free(stranger);
            return;
        }
        list_append(&context->calling.strangers, &stranger->node);
    }
}

bool calling_init(ry_context *context)
{
    list_init(&context->calling.strangers);
    context->remotes.call = call;
    return create(context, context->rank);
}

bool calling_keep_handles(ry_context *context, const struct card *cards)
{
    static const char zeroes[HANDLE_SIZE_FULL];
    struct calling *calling = &context->calling;
    size_t size = 1;
    for (int rank = 0; rank < context->ranks; rank++)
        while (memcmp(cards[rank].handle + size, zeroes, HANDLE_SIZE_FULL - size) != 0)
            size++;
    calling->handle_size = size;
    calling->handles = malloc(context->ranks * size);
    for (int rank = 0; calling->handles && rank < context->ranks; rank++)
        memcpy(calling->handles + rank * size, cards[rank].handle, size);
    return calling->handles;
}

void calling_start(ry_context *context)
{
    listener_notify(context->calling.listener, accept_calls, context);
    accept_calls(context);
}

void calling_look_further(ry_context *context)
{
    const struct remotes *remotes = &context->remotes;
    if (!remotes->waiting_for_anyone || remotes->gone < remotes->known - 1 ||
        remotes->lost_rank >= 0 || context->closed)
        return;
    for (int step = 1, more = LOOK_GROWTH * remotes->known; step < context->ranks && more; step++) {
        int rank = (context->rank + step) % context->ranks;
        more -= !remote_of(context, rank) && call(context, rank);
    }
}

void calling_stop(ry_context *context)
{
    struct calling *calling = &context->calling;
    if (calling->listener)
        listener_close(calling->listener);
    calling->listener = NULL;
    list_for_each_safe (stranger, &calling->strangers, struct stranger, node) {
        connection_close(stranger->connection);
        free(stranger);
    }
    list_init(&calling->strangers);
}
