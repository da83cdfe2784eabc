/* The entry points for communicators and groups. */
#include "core/native/context.h"
#include "core/native/driving/drive.h"

ry_result ry_comm_create(ry_context *context, ry_comm **created)
{
    if (!context || !created)
        return report_null(context ? "comm" : "context");
    *created = NULL;
    context_lock(context);
    ry_result result = context_check_open(context);
    if (result)
        return context_leave(context, result);
    *created = pool_take(&context->comms.pool);
    if (!*created)
        return context_leave(context, report_no_memory());
    comm_init(*created, context);
    return context_leave(context, RY_OK);
}

ry_result ry_comm_destroy(ry_comm *comm, int64_t timeout_ns)
{
    if (!comm)
        return RY_OK;
    ry_context *context = comm->context;
    context_lock(context);
    ry_result result = comm_check_may_wait(comm);
    if (result)
        return context_leave(context, result);
    result = comm_close(comm, timeout_ns);
    comm_run_callbacks(comm, comm);
    result = unheard_take(comm) ?: result;
    comm_forget(comm);
    pool_return(&context->comms.pool, comm);
    return context_leave(context, result);
}

ry_result ry_progress(ry_comm *comm)
{
    if (!comm)
        return report_null("comm");
    context_lock(comm->context);
    comm_poll(comm, NULL);
    return context_leave(comm->context, comm_take_unheard(comm));
}

ry_result ry_group_start(ry_comm *comm)
{
    if (!comm)
        return report_null("comm");
    comm->depth++;
    return RY_OK;
}

ry_result ry_group_end(ry_comm *comm)
{
    if (!comm)
        return report_null("comm");
    context_lock(comm->context);
    return context_leave(comm->context, comm_end_group(comm));
}
