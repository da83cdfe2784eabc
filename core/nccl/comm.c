/* Listening, connecting and closing. */
#include "core/nccl/comm.h"

#include "core/base/clock.h"
#include "core/base/tracepoints.h"
#include "core/endpoint/handshake.h"

#include <stdlib.h>
#include <string.h>

/* The end of a full-size handle is where connect remembers its connection between calls. */
enum {
    HANDLE_CONTENTS_MAX = NCCL_NET_HANDLE_MAXSIZE - sizeof(uint64_t)
};

struct listen_comm {
    struct holding holding;
    struct listener *listener;
};

static void hold(struct holding *holding, struct adapter *adapter,
                 const struct net_context *context, void (*close)(struct holding *holding))
{
    *holding = (struct holding){.adapter = adapter, .context = context, .close = close};
    list_append(&adapter->holdings, &holding->of_adapter);
}

static ncclResult_t close_holding(struct holding *holding)
{
    struct endpoint *endpoint = holding->adapter->endpoint;
    endpoint_lock(endpoint);
    holding->close(holding);
    endpoint_submit(endpoint);
    endpoint_unlock(endpoint);
    return ncclSuccess;
}

static void destroy_listener(struct holding *holding)
{
    struct listen_comm *listen = owner_of(holding, struct listen_comm, holding);
    listener_close(listen->listener);
    list_remove(&holding->of_adapter);
    free(listen);
}

ncclResult_t net_listen(struct net_context *context, int device, void *handle, size_t handle_size,
                        void **listen_comm)
{
    *listen_comm = NULL;
    struct cause cause;
    struct adapter *adapter;
    int error = plugin_adapter(device, &adapter, &cause);
    if (error)
        return report_failure(error, &cause);
    struct listen_comm *listen = malloc(sizeof *listen);
    if (!listen)
        return report_failure(cause_no_memory(&cause), &cause);

    memset(handle, 0, handle_size);
    endpoint_lock(adapter->endpoint);
    error = listener_open(adapter->endpoint, handle, smaller(handle_size, HANDLE_CONTENTS_MAX),
                          &listen->listener, &cause);
    if (!error)
        hold(&listen->holding, adapter, context, destroy_listener);
    endpoint_unlock(adapter->endpoint);
    if (error) {
        free(listen);
        return report_failure(error, &cause);
    }
    *listen_comm = listen;
    return ncclSuccess;
}

ncclResult_t net_close_listener(void *listen_comm)
{
    struct listen_comm *listen = listen_comm;
    return listen ? close_holding(&listen->holding) : ncclSuccess;
}

static void destroy_comm(struct holding *holding)
{
    struct comm *comm = owner_of(holding, struct comm, holding);
    requests_abandon(comm, NULL);
    connection_close(comm->connection);
    if (comm->sends)
        sender_destroy(comm);
    else
        receiver_destroy(comm);
    list_for_each_safe (request, &comm->requests, struct request, of_comm)
        request_destroy(request);
    comm->connection = NULL;
    registrations_release(comm);
}

ncclResult_t net_close(void *opaque)
{
    struct comm *comm = opaque;
    return comm ? close_holding(&comm->holding) : ncclSuccess;
}

/* `comm` is zeroed, and is already the connection's client. */
static void start_comm(struct comm *comm, struct adapter *adapter,
                       const struct net_context *context, struct connection *connection, bool sends)
{
    hold(&comm->holding, adapter, context, destroy_comm);
    comm->endpoint = adapter->endpoint;
    comm->connection = connection;
    comm->sends = sends;
    list_init(&comm->requests);
    list_init(&comm->registrations);
    if (sends)
        sender_init(comm);
    else
        receiver_init(comm);
    TRACE(connect, connection, sends ? connection->id : connection->remote_id, sends,
          adapter->device);
    endpoint_submit(comm->endpoint);
}

ncclResult_t comm_failure(struct comm *comm)
{
    const struct connection *connection = comm->connection;
    if (!comm->has_warned)
        report_failure(connection->error, &connection->cause);
    comm->has_warned = comm->holding.adapter->job_failed = true;
    ncclResult_t result = result_of(connection->error);
    return result == ncclRemoteError && comm->before_remote_error ? ncclSystemError : result;
}

static ncclResult_t start_connecting(struct adapter *adapter, const struct net_context *context,
                                     const void *handle, size_t handle_size, struct comm **started)
{
    struct cause cause;
    struct connection *connection;
    struct comm *comm = calloc(1, sizeof *comm);
    int error = comm ? handshake_connect(adapter->endpoint, handle, handle_size, &sender_handlers,
                                         comm, &connection, &cause)
                     : cause_no_memory(&cause);
    if (error) {
        free(comm);
        return report_failure(error, &cause);
    }
    start_comm(comm, adapter, context, connection, true);
    *started = comm;
    return ncclSuccess;
}

/* The handle has been through NCCL's hands, so it holds an id to look up, not a pointer. */
static ncclResult_t continue_connecting(struct adapter *adapter, const struct net_context *context,
                                        char *handle, void **send_comm)
{
    uint64_t id;
    memcpy(&id, handle + HANDLE_CONTENTS_MAX, sizeof id);
    struct connection *known = connection_find(adapter->endpoint, id);
    struct comm *comm = known && known->handlers == &sender_handlers ? known->client : NULL;
    ncclResult_t result =
        comm ? ncclSuccess : start_connecting(adapter, context, handle, HANDLE_CONTENTS_MAX, &comm);
    if (!comm)
        return result;

    endpoint_progress(adapter->endpoint);
    struct connection *connection = comm->connection;
    id = connection->state == CONNECTION_CONNECTING ? connection->id : 0;
    memcpy(handle + HANDLE_CONTENTS_MAX, &id, sizeof id);
    if (connection->accepted) {
        *send_comm = comm; /* even if the peer has closed since */
    } else if (connection->state != CONNECTION_CONNECTING) {
        result = comm_failure(comm);
        destroy_comm(&comm->holding);
    }
    return result;
}

ncclResult_t net_connect(struct net_context *context, int device, void *handle, void **send_comm)
{
    *send_comm = NULL;
    struct cause cause;
    struct adapter *adapter;
    int error = plugin_adapter(device, &adapter, &cause);
    if (error)
        return report_failure(error, &cause);
    endpoint_lock(adapter->endpoint);
    ncclResult_t result = continue_connecting(adapter, context, handle, send_comm);
    endpoint_unlock(adapter->endpoint);
    return result;
}

ncclResult_t net_connect_at_once(int device, const void *handle, void **send_comm)
{
    *send_comm = NULL;
    struct cause cause;
    struct adapter *adapter;
    int error = plugin_adapter(device, &adapter, &cause);
    if (error)
        return report_failure(error, &cause);
    struct comm *comm = NULL;
    endpoint_lock(adapter->endpoint);
    ncclResult_t result =
        start_connecting(adapter, NULL, handle, NCCL_NET_HANDLE_MAXSIZE_V2, &comm);
    if (comm)
        comm->before_remote_error = true;
    endpoint_unlock(adapter->endpoint);
    *send_comm = comm;
    return result;
}

ncclResult_t net_accept(void *listen_comm, void **receive_comm)
{
    *receive_comm = NULL;
    struct listen_comm *listen = listen_comm;
    if (!listen)
        return net_misuse("accept was given no listener");
    struct cause cause;
    struct comm *comm = calloc(1, sizeof *comm);
    if (!comm)
        return report_failure(cause_no_memory(&cause), &cause);

    struct adapter *adapter = listen->holding.adapter;
    endpoint_lock(adapter->endpoint);
    endpoint_progress(adapter->endpoint);
    struct connection *connection = listener_accept(listen->listener, &receiver_handlers, comm);
    if (connection)
        start_comm(comm, adapter, listen->holding.context, connection, false);
    int error = connection ? 0 : endpoint_check(adapter->endpoint, &cause);
    endpoint_unlock(adapter->endpoint);
    if (connection)
        *receive_comm = comm;
    else
        free(comm);
    return error ? report_failure(error, &cause) : ncclSuccess;
}

ncclResult_t net_accept_waiting(void *listen_comm, void **receive_comm)
{
    for (uint64_t pause = MICROSECOND;; pause = smaller(2 * pause, MILLISECOND)) {
        ncclResult_t result = net_accept(listen_comm, receive_comm);
        struct comm *comm = *receive_comm;
        if (comm)
            comm->before_remote_error = true;
        if (comm || result != ncclSuccess)
            return result;
        clock_sleep(pause);
    }
}
