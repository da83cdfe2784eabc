/* Listening, connecting and closing. */
#include "core/nccl/comm.h"

#include "core/base/clock.h"
#include "core/base/tracepoints.h"
#include "core/endpoint/handshake.h"
#include "core/nccl/detour.h"

#include <stdlib.h>
#include <string.h>

/* The end of a full-size handle is where connect remembers its connection between calls. */
enum {
    HANDLE_CONTENTS_MAX = NCCL_NET_HANDLE_MAXSIZE - sizeof(uint64_t)
};

struct listen_comm {
    struct holding holding;
    struct listener *listener;
    struct detour_offer offer;
    struct listen_comm *next; /* the same listener on the devices that peers have asked for */
    char answer[DETOUR_ENDPOINT_BYTES]; /* the handle of such a one */
};

_Static_assert((int)DETOUR_HANDLE_BYTES == HANDLE_CONTENTS_MAX, "a beacon ends the contents");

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
    detour_withdraw(&listen->offer);
    listener_close(listen->listener);
    list_remove(&holding->of_adapter);
    free(listen);
}

static int listen_on(struct listen_comm *listen, struct adapter *adapter,
                     const struct net_context *context, void *handle, size_t handle_size,
                     struct cause *cause)
{
    endpoint_lock(adapter->endpoint);
    int error = listener_open(adapter->endpoint, handle, handle_size, &listen->listener, cause);
    if (!error)
        hold(&listen->holding, adapter, context, destroy_listener);
    endpoint_unlock(adapter->endpoint);
    return error;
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
    struct listen_comm *listen = calloc(1, sizeof *listen);
    if (!listen)
        return report_failure(cause_no_memory(&cause), &cause);

    memset(handle, 0, handle_size);
    const struct network *network = adapter->endpoint->network;
    size_t size = smaller(handle_size, HANDLE_CONTENTS_MAX);
    if (detour_is_possible(network, size)) {
        error = detour_offer(&listen->offer, network, device, handle, &cause);
        size = DETOUR_ENDPOINT_BYTES;
    }
    if (!error)
        error = listen_on(listen, adapter, context, handle, size, &cause);
    if (error) {
        detour_withdraw(&listen->offer);
        free(listen);
        return report_failure(error, &cause);
    }
    *listen_comm = listen;
    return ncclSuccess;
}

/* NULL if that device will not open. */
static struct listen_comm *listen_also(struct listen_comm *first, unsigned interface)
{
    const struct network *network = first->holding.adapter->endpoint->network;
    unsigned device = device_of_interface(&network->devices, interface);
    struct listen_comm **place = &first->next;
    for (; *place; place = &(*place)->next)
        if ((*place)->holding.adapter->device == (int)device)
            return *place;
    struct cause cause;
    struct adapter *adapter;
    struct listen_comm *listen = calloc(1, sizeof *listen);
    int error = listen ? plugin_detour_adapter(device, &adapter, &cause) : cause_no_memory(&cause);
    if (!error)
        error = listen_on(listen, adapter, first->holding.context, listen->answer,
                          sizeof listen->answer, &cause);
    if (!error)
        return *place = listen;
    free(listen);
    report_failure(error, &cause);
    return NULL;
}

ncclResult_t net_close_listener(void *listen_comm)
{
    for (struct listen_comm *listen = listen_comm, *next; listen; listen = next) {
        next = listen->next;
        close_holding(&listen->holding);
    }
    return ncclSuccess;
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
                                        const struct detour *way, char *handle, uint64_t id,
                                        struct net_wishes wishes, void **send_comm)
{
    struct connection *known = connection_find(adapter->endpoint, id);
    struct comm *comm = known && known->handlers == &sender_handlers ? known->client : NULL;
    ncclResult_t result =
        comm ? ncclSuccess
             : start_connecting(adapter, context, way->handle, way->handle_size, &comm);
    if (!comm)
        return result;

    endpoint_progress(adapter->endpoint);
    struct connection *connection = comm->connection;
    bool connecting = connection->state == CONNECTION_CONNECTING;
    bool early = connecting && wishes.before_accept;
    id = connecting && !early ? connection->id : 0;
    memcpy(handle + HANDLE_CONTENTS_MAX, &id, sizeof id);
    if (connection->accepted || early) {
        *send_comm = comm; /* even if the peer has closed since */
    } else if (!connecting) {
        result = comm_failure(comm);
        destroy_comm(&comm->holding);
    }
    return result;
}

ncclResult_t net_connect_as(struct net_context *context, struct net_wishes wishes, int device,
                            void *handle, void **send_comm)
{
    *send_comm = NULL;
    struct cause cause;
    struct adapter *adapter;
    int error = plugin_adapter(device, &adapter, &cause);
    uint64_t id;
    struct detour way;
    memcpy(&id, (char *)handle + HANDLE_CONTENTS_MAX, sizeof id);
    if (!error)
        error = detour_find(adapter->endpoint->network, device, handle, id != 0, &way, &cause);
    if (!error && way.device != (unsigned)device)
        error = plugin_detour_adapter(way.device, &adapter, &cause);
    if (!error)
        error = plugin_adapter_in_class(wishes.traffic_class, &adapter, &cause);
    if (error)
        return error == -EINPROGRESS ? ncclSuccess : report_failure(error, &cause);
    endpoint_lock(adapter->endpoint);
    ncclResult_t result =
        continue_connecting(adapter, context, &way, handle, id, wishes, send_comm);
    endpoint_unlock(adapter->endpoint);
    return result;
}

ncclResult_t net_connect(struct net_context *context, int device, void *handle, void **send_comm)
{
    return net_connect_as(context, (struct net_wishes){plugin_traffic_class(context)}, device,
                          handle, send_comm);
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

static ncclResult_t accept_on(struct listen_comm *listen, void **receive_comm)
{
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

ncclResult_t net_accept(void *listen_comm, void **receive_comm)
{
    *receive_comm = NULL;
    struct listen_comm *listen = listen_comm;
    if (!listen)
        return net_misuse("accept was given no listener");
    for (struct beacon_question question; detour_take_request(&listen->offer, &question);) {
        const struct listen_comm *other = listen_also(listen, question.interface);
        detour_answer(&question, other ? other->answer : NULL);
    }
    ncclResult_t result = ncclSuccess;
    for (; listen && !*receive_comm && result == ncclSuccess; listen = listen->next)
        result = accept_on(listen, receive_comm);
    return result;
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
