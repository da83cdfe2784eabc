/* The entry points that take a request's handle. */
#include "core/native/context.h"
#include "core/native/driving/post.h"

struct awaited {
    ry_request *const *handles;
    size_t count;
    size_t index; /* the first that is not ready; or, for any, one that is */
};

static ry_result enter(ry_request *handle, ry_request **request)
{
    if (!handle)
        return report_null("request");
    *request = request_behind(handle);
    ry_context *context = (*request)->context;
    context_lock(context);
    ry_result result = request_check_handle(handle);
    return result ? context_leave(context, result) : RY_OK;
}

static ry_result check_drivable(const ry_comm *comm, const ry_request *handle)
{
    const ry_request *request = request_behind(handle);
    if (request->context != comm->context)
        return report(RY_INVALID, "the request belongs to another context");
    ry_result result = request_check_handle(handle);
    if (!result && request->state != REQUEST_READY && request->comm != comm &&
        request->comm != &comm->context->comms.shared)
        return report(RY_MISUSE, "the request belongs to another communicator");
    return result;
}

/* A callback may release a handle that is being waited for. */
static bool is_over(const ry_request *handle)
{
    return request_behind(handle)->state == REQUEST_READY || request_check_handle(handle);
}

static ry_result outcome(const ry_request *handle, ry_status *status)
{
    ry_result result = request_check_handle(handle);
    return result ? result : request_outcome(request_behind(handle), status);
}

static ry_result all_ready(void *argument)
{
    struct awaited *awaited = argument;
    for (; awaited->index < awaited->count; awaited->index++)
        if (awaited->handles[awaited->index] && !is_over(awaited->handles[awaited->index]))
            return RY_PENDING;
    return RY_OK;
}

static ry_result any_ready(void *argument)
{
    struct awaited *awaited = argument;
    for (awaited->index = 0; awaited->index < awaited->count; awaited->index++)
        if (awaited->handles[awaited->index] && is_over(awaited->handles[awaited->index]))
            return RY_OK;
    return RY_PENDING;
}

static int describe(void *argument, struct cause *text)
{
    const struct awaited *awaited = argument;
    size_t index = awaited->index < awaited->count ? awaited->index : 0;
    while (!awaited->handles[index])
        index++;
    return request_describe(request_behind(awaited->handles[index]), text);
}

static const struct wait_kind for_all = {all_ready, describe}, for_any = {any_ready, describe};

static ry_result await(ry_comm *comm, struct awaited *awaited, int64_t timeout_ns,
                       const struct wait_kind *kind)
{
    for (size_t i = 0; i < awaited->count; i++) {
        const ry_request *handle = awaited->handles[i];
        ry_result result = handle ? check_drivable(comm, handle) : RY_OK;
        if (!result && handle)
            result = post_check_wait_in_group(comm, request_behind(handle));
        if (result)
            return result;
    }
    return comm_wait(comm, timeout_ns, kind, awaited);
}

static ry_result wait_all(ry_comm *comm, ry_request *const *handles, size_t count,
                          int64_t timeout_ns, ry_status *statuses)
{
    if (!comm || (count && !handles))
        return report_null(comm ? "requests" : "comm");
    struct awaited awaited = {handles, count, 0};
    context_lock(comm->context);
    ry_result waited = await(comm, &awaited, timeout_ns, &for_all), first_failure = RY_OK;
    if (waited && waited != RY_TIMED_OUT)
        return context_leave(comm->context, waited);
    struct cause timeout;
    if (waited)
        cause_write(&timeout, "%s", report_last());
    /* Backwards, so that the last error is the first failure's. */
    for (size_t i = count; i-- > 0;) {
        ry_status status = {RY_OK, -1, RY_ANY_TAG, 0};
        ry_result result = handles[i] ? outcome(handles[i], &status) : RY_OK;
        if (statuses)
            statuses[i] = status;
        if (result)
            first_failure = result;
    }
    return context_leave(comm->context,
                         waited ? report(waited, "%s", timeout.text) : first_failure ?: comm_take_unheard(comm));
}

ry_result ry_wait_all(ry_comm *comm, ry_request *const *requests, size_t count, int64_t timeout_ns,
                      ry_status *statuses)
{
    return wait_all(comm, requests, count, timeout_ns, statuses);
}

ry_result ry_wait(ry_comm *comm, ry_request *request, int64_t timeout_ns, ry_status *status)
{
    return request ? wait_all(comm, &request, 1, timeout_ns, status) : report_null("request");
}

ry_result ry_wait_any(ry_comm *comm, ry_request *const *requests, size_t count, int64_t timeout_ns,
                      size_t *index, ry_status *status)
{
    if (!comm || !index)
        return report_null(comm ? "index" : "comm");
    *index = count;
    size_t first = 0;
    while (requests && first < count && !requests[first])
        first++;
    if (!requests || first == count)
        return report(RY_INVALID, "there is no request to wait for");
    struct awaited awaited = {requests, count, 0};
    context_lock(comm->context);
    ry_result result = await(comm, &awaited, timeout_ns, &for_any);
    if (!result) {
        *index = awaited.index;
        result = outcome(requests[*index], status) ?: comm_take_unheard(comm);
    }
    return context_leave(comm->context, result);
}

ry_result ry_test(ry_comm *comm, ry_request *request, ry_status *status)
{
    if (!comm || !request)
        return report_null(comm ? "request" : "comm");
    context_lock(comm->context);
    ry_result result = check_drivable(comm, request);
    if (!result) {
        comm_poll(comm, request_behind(request));
        result = outcome(request, status) ?: comm_take_unheard(comm);
    }
    return context_leave(comm->context, result);
}

ry_result ry_request_status(ry_request *handle, ry_status *status)
{
    ry_request *request;
    ry_result result = enter(handle, &request);
    if (result)
        return result;
    if (send_is_undelivered(request))
        chore_schedule(request->context,
                       &remote_of(request->context, request->peer)->messages.confirmer);
    progress_submit(request->context); /* a send that is reported done is not left waiting */
    return context_leave(request->context, request_outcome(request, status));
}

ry_result ry_cancel(ry_request *handle)
{
    ry_request *request;
    ry_result result = enter(handle, &request);
    if (result)
        return result;
    result = request_cancel(request);
    progress_submit(request->context);
    return context_leave(request->context, result);
}

ry_result ry_request_release(ry_request *handle)
{
    ry_request *request;
    ry_result result = handle ? enter(handle, &request) : RY_OK;
    if (result || !handle)
        return result;
    ry_context *context = request->context;
    request_release(request);
    return context_leave(context, RY_OK);
}
