/* A request's life: made by a post, finished by a handler, reported and freed by test. */
#include "core/base/tracepoints.h"
#include "core/nccl/comm.h"

static bool uses(const struct request *request, const struct registration *registration)
{
    if (request->state != REQUEST_WAITING || request->kind == REQUEST_EAGER)
        return false;
    if (!registration || request->registration == registration)
        return true;
    for (int i = 0; request->kind == REQUEST_RECEIVE && i < request->count; i++) {
        const struct slot_to_fill *slot = &request->slots[i];
        if (slot->registration == registration && (list_linked(&slot->unfilled) || slot->staged))
            return true;
    }
    return false;
}

void requests_abandon(struct comm *comm, const struct registration *registration)
{
    bool in_use = false;
    list_for_each (request, &comm->requests, struct request, of_comm) {
        if (!uses(request, registration))
            continue;
        in_use = true;
        if (request->kind == REQUEST_FLUSH)
            gpu_flush_cancel(&request->flush);
        if (request->kind == REQUEST_FLUSH || (request->kind == REQUEST_RECEIVE && request->staged))
            request->state = REQUEST_FAILED;
    }
    comm->holding.adapter->job_failed |= in_use;
    if (in_use)
        connection_abort(comm->connection, registration
                                               ? "memory was deregistered with requests outstanding"
                                               : "the comm was closed with requests outstanding");
}

ncclResult_t net_flush(void *receive_comm, int count, void **data, int *sizes, void **mhandles,
                       void **posted)
{
    struct comm *comm = receive_comm;
    *posted = NULL;
    int last = count - 1;
    while (last >= 0 && (sizes[last] <= 0 || !mhandles[last] || !is_on_device(mhandles[last], 1)))
        last--;
    if (last < 0)
        return ncclSuccess;
    const struct registration *registration = mhandles[last];
    struct span buffer = {data[last], (size_t)sizes[last], registration->region};
    if (!registration_covers(registration, buffer.start, buffer.size))
        return net_misuse("iflush of %zu bytes lies outside its registration", buffer.size);

    endpoint_lock(comm->endpoint);
    struct request *request = request_create(comm, REQUEST_FLUSH);
    if (request) {
        request->registration = registration;
        TRACE(post_flush, comm->connection, request, buffer.size, count);
        gpu_flush_start(&request->flush, comm->connection, buffer);
    }
    ncclResult_t result = request ? ncclSuccess : comm_failure(comm);
    endpoint_unlock(comm->endpoint);
    *posted = request;
    return result;
}

/* Eager sends and flushes have no callback: they are looked at when somebody asks. */
static inline bool has_finished(struct request *request)
{
    struct connection *connection = request->comm->connection;
    if (request->state != REQUEST_WAITING)
        return true;
    if (request->kind == REQUEST_EAGER) {
        if (connection_has_sent(connection, request->mark) &&
            connection_claim_delivery(connection, request->mark))
            request->state = REQUEST_DONE;
        else if (connection->state == CONNECTION_ENDED)
            request->state = REQUEST_FAILED;
    } else if (request->kind == REQUEST_FLUSH) {
        int error = gpu_flush_poll(&request->flush);
        if (error != -EINPROGRESS)
            request->state = error ? REQUEST_FAILED : REQUEST_DONE;
    }
    return request->state != REQUEST_WAITING;
}

/* Makes no more progress than the request needs. A send that is done touches nothing, so that the
 * sends posted after it go on sharing a frame; a receive lets its adverts and credits go. */
static void drive(struct request *request)
{
    struct comm *comm = request->comm;
    if (comm->sends && has_finished(request))
        return;
    endpoint_submit(comm->endpoint);
    if (has_finished(request))
        return;
    endpoint_progress(comm->endpoint);
    has_finished(request);
}

/* Sizes fit: a send larger than INT_MAX is refused. */
static void report_sizes(const struct request *request, int *sizes)
{
    if (request->kind == REQUEST_RECEIVE) {
        for (int i = 0; i < request->count; i++)
            sizes[i] = (int)request->slots[i].size;
    } else if (request->kind != REQUEST_FLUSH) {
        *sizes = (int)request->size;
    }
}

static ncclResult_t conclude(struct request *request, int *done, int *sizes)
{
    struct comm *comm = request->comm;
    if (request->state == REQUEST_FAILED) {
        ncclResult_t result = comm_failure(comm);
        TRACE(complete, comm->connection, request, 0, result);
        return result;
    }
    *done = 1;
    if (sizes)
        report_sizes(request, sizes);
    TRACE(complete, comm->connection, request, request->size, 0);
    request_destroy(request);
    return ncclSuccess;
}

static bool waits_for_callback(const struct request *request)
{
    return request->state == REQUEST_WAITING &&
           (request->kind == REQUEST_TRANSFER || request->kind == REQUEST_RECEIVE);
}

ncclResult_t net_test(void *opaque, int *done, int *sizes)
{
    struct request *request = opaque;
    *done = 0;
    if (!request)
        return net_misuse("test was given no request");
    struct endpoint *endpoint = request->comm->endpoint;
    endpoint_lock(endpoint);
    if (waits_for_callback(request))
        endpoint_progress(endpoint);
    else
        drive(request);
    if (request->kind == REQUEST_RECEIVE && request->staged > 0)
        receiver_copy_staged(request);
    ncclResult_t result =
        request->state == REQUEST_WAITING ? ncclSuccess : conclude(request, done, sizes);
    endpoint_unlock(endpoint);
    return result;
}
