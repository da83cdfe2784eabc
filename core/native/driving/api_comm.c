/* The entry points for communicators and groups. */
#include "core/native/context.h"
#include "core/native/driving/drive.h"

static ry_result create(ry_context *context, struct team *team, ry_comm **created)
{
    ry_result result = context_check_open(context);
    if (result)
        return result;
    if (team)
        list_for_each (comm, &context->comms.all, const ry_comm, of_context)
            if (comm->team->id == team->id)
                return report(RY_INVALID, "this rank already has a team with id %u", team->id);
    *created = pool_take(&context->comms.pool);
    if (!*created)
        return report_no_memory();
    comm_init(*created, context);
    if (team)
        (*created)->team = team;
    return RY_OK;
}

ry_result ry_comm_create(ry_context *context, ry_comm **created)
{
    if (!context || !created)
        return report_null(context ? "comm" : "context");
    *created = NULL;
    context_lock(context);
    return context_leave(context, create(context, NULL, created));
}

ry_result ry_comm_create_team(ry_context *context, uint32_t id, const int *ranks, size_t count,
                              ry_comm **created)
{
    if (!context || !created)
        return report_null(context ? "comm" : "context");
    *created = NULL;
    struct team *team;
    ry_result result = team_create(context, id, ranks, count, &team);
    if (result)
        return result;
    context_lock(context);
    result = context_leave(context, create(context, team, created));
    if (result)
        team_free(team);
    return result;
}

int ry_comm_rank(const ry_comm *comm)
{
    return comm ? comm->team->rank : -1;
}

int ry_comm_ranks(const ry_comm *comm)
{
    return comm ? comm->team->ranks : 0;
}

int ry_comm_context_rank(const ry_comm *comm, int rank)
{
    return comm && rank >= 0 && rank < comm->team->ranks ? team_to_context(comm->team, rank) : -1;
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
