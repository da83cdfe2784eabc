#include "core/native/driving/drive.h"

#include "core/native/context.h"
#include "core/native/driving/linger.h"
#include "core/native/onesided/sequencer.h"

#include <stdlib.h>

/* On the stack of a thread while it runs the context's callbacks. */
struct calling_thread {
    struct list node;
    pthread_t thread;
};

void comm_init(ry_comm *comm, ry_context *context)
{
    *comm = (ry_comm){
        .context = context, .id = ++context->comms.made, .team = &context->comms.everyone};
    list_init(&comm->live);
    list_init(&comm->finished);
    list_init(&comm->held);
    list_init(&comm->gates);
    list_init(&comm->used_sequencers);
    list_append(&context->comms.all, &comm->of_context);
}

void comm_forget(ry_comm *comm)
{
    sequencers_free(comm);
    if (comm->team->id)
        team_free(comm->team);
    comm->team = &comm->context->comms.everyone;
    list_remove(&comm->of_context);
}

void comms_init(ry_context *context)
{
    struct comms *comms = &context->comms;
    comms->everyone = (struct team){.rank = context->rank, .ranks = context->ranks};
    list_init(&comms->all);
    list_init(&comms->in_callback);
    pool_init(&comms->pool, sizeof(ry_comm));
    comm_init(&comms->shared, context);
}

void comms_free(ry_context *context)
{
    list_for_each_safe (comm, &context->comms.all, ry_comm, of_context)
        comm_forget(comm);
    pool_destroy(&context->comms.pool);
}

void comm_abort_all(ry_comm *comm)
{
    struct list unseen;
    list_init(&unseen);
    list_move_all(&unseen, &comm->live);
    while (!list_empty(&unseen)) {
        ry_request *request = owner_of(unseen.next, ry_request, of_comm);
        list_remove(&request->of_comm);
        list_append(&comm->live, &request->of_comm);
        if (request->parent)
            continue;
        request->heard |= !request_must_finish(request);
        request_abort(request, RY_CLOSED);
    }
    gates_drop(comm->context, &comm->gates);
}

/* Returns one of them, or -1. */
static int cut_off_peers(ry_comm *comm)
{
    int any = -1;
    list_for_each (request, &comm->live, ry_request, of_comm) {
        int peer = request->status.peer;
        if (peer < 0 || peer == comm->context->rank || !remote_of(comm->context, peer))
            continue;
        remote_abort(remote_of(comm->context, peer),
                     "data was still moving when its communicator closed");
        any = peer;
    }
    return any;
}

/* Eager sends that nothing waits for need their buffers no more, so the context sees them through.
 */
static void hand_over_sends(ry_comm *comm)
{
    ry_comm *shared = &comm->context->comms.shared;
    list_for_each_safe (request, &comm->live, ry_request, of_comm) {
        if (!send_is_undelivered(request) || !request_is_unwatched(request) || request->callback)
            continue;
        list_remove(&request->of_comm);
        list_append(&shared->live, &request->of_comm);
        request->comm = shared;
    }
}

ry_result comm_close(ry_comm *comm, int64_t timeout_ns)
{
    ry_context *context = comm->context;
    struct patience patience = patience_start(timeout_ns);
    ry_result result = RY_OK;
    comm->closing = true;
    chores_run(context);
    hand_over_sends(comm);
    linger(context, comm, &patience, RY_MILLISECONDS(context->network.settings.linger_ms));
    comm_abort_all(comm);
    while (!list_empty(&comm->live)) {
        bool busy = progress_poll(context);
        comm_abort_all(comm); /* a barrier whose flush has ended would now wait for every rank */
        if (list_empty(&comm->live) || patience_pause(&patience, context, busy))
            continue;
        int peer = cut_off_peers(comm);
        patience = patience_start(RY_FOREVER);
        if (peer >= 0)
            result = report(RY_TIMED_OUT,
                            "the communicator is closed, but data was still moving, so rank %d and "
                            "any other peer concerned were disconnected",
                            peer);
    }
    progress_submit(context);
    return result;
}

void comm_start_held(ry_comm *comm)
{
    while (!list_empty(&comm->held))
        request_start(owner_of(comm->held.next, ry_request, queue));
}

ry_result comm_end_group(ry_comm *comm)
{
    if (comm->depth == 0)
        return report(RY_MISUSE, "ry_group_end without an open group on this communicator");
    if (--comm->depth)
        return RY_OK;
    comm->stream_blocks_accesses = false;
    ry_result result = list_empty(&comm->gates) ? RY_OK : gates_arm(comm->context, &comm->gates);
    comm_start_held(comm);
    progress_submit(comm->context);
    return result;
}

/* Whether this thread is inside one of the context's callbacks. */
static bool comm_in_callback(const ry_comm *comm)
{
    list_for_each (calling, &comm->context->comms.in_callback, struct calling_thread, node)
        if (pthread_equal(calling->thread, pthread_self()))
            return true;
    return false;
}

bool comm_run_callbacks(ry_comm *driven, ry_comm *owner)
{
    if (list_empty(&owner->finished) || comm_in_callback(driven))
        return false;
    ry_context *context = owner->context;
    struct calling_thread calling = {.thread = pthread_self()};
    list_append(&context->comms.in_callback, &calling.node);
    /* What these callbacks finish waits for the next drive, so that reposting cannot hold us. */
    struct list due;
    list_init(&due);
    list_move_all(&due, &owner->finished);
    while (!list_empty(&due)) {
        ry_request *request = owner_of(due.next, ry_request, queue);
        list_remove(&request->queue);
        context_unlock(context);
        request->callback(&request->status, request->argument);
        context_lock(context);
        request_make_ready(request);
    }
    list_remove(&calling.node);
    progress_submit(context);
    return true;
}

bool comm_drive(ry_comm *comm)
{
    ry_context *context = comm->context;
    context->comms.drives++;
    comm_start_held(comm);
    chores_run(context);
    bool busy = progress_poll(context);
    busy |= comm_run_callbacks(comm, comm);
    busy |= comm_run_callbacks(comm, &context->comms.shared);
    return busy;
}

ry_result comm_take_unheard(ry_comm *comm)
{
    ry_comm *shared = &comm->context->comms.shared;
    if (comm->unheard.result)
        return unheard_take(comm);
    return shared->unheard.result ? unheard_take(shared) : RY_OK;
}

void comm_poll(ry_comm *comm, const ry_request *awaited)
{
    ry_context *context = comm->context;
    if (comm_drive(comm) || !context->observer || context->requests.observer_told)
        return;
    if (!awaited)
        awaited = list_first(&comm->live, ry_request, of_comm);
    if (!awaited || awaited->state >= REQUEST_FINISHED)
        return;
    struct cause text;
    int peer = request_describe(awaited, &text);
    context->observer(peer, text.text);
    context->requests.observer_told = true;
}

ry_result comm_check_may_wait(const ry_comm *comm)
{
    if (comm_in_callback(comm))
        return report(RY_MISUSE, "a callback may not wait");
    return comm->closing ? report(RY_MISUSE, "the communicator has been destroyed") : RY_OK;
}

static void tell_observer(const ry_context *context, const struct wait_kind *kind, void *argument)
{
    struct cause awaited;
    int peer = kind->describe(argument, &awaited);
    context->observer(peer, awaited.text);
}

static ry_result report_timeout(int64_t timeout_ns, const struct wait_kind *kind, void *argument)
{
    struct cause awaited;
    int peer = kind->describe(argument, &awaited);
    if (peer >= 0)
        cause_write(&awaited, "rank %d: %s", peer, awaited.text);
    return report(RY_TIMED_OUT, "after %.3g s, still waiting for %s", (double)timeout_ns / 1e9,
                  awaited.text);
}

ry_result comm_wait(ry_comm *comm, int64_t timeout_ns, const struct wait_kind *kind, void *argument)
{
    ry_context *context = comm->context;
    ry_result result = comm_check_may_wait(comm);
    if (result)
        return result;
    /* A wait that is over at once spares the poll, which is most of a small message's cost. */
    context->comms.drives++;
    comm_start_held(comm);
    progress_submit(context);
    comm_run_callbacks(comm, comm);
    result = kind->check(argument);
    if (result != RY_PENDING)
        return result;
    struct patience patience = patience_start(timeout_ns);
    bool busy;
    do {
        if (context->observer && patience.idle_rounds <= 1)
            tell_observer(context, kind, argument);
        busy = comm_drive(comm);
        result = kind->check(argument);
    } while (result == RY_PENDING && patience_pause(&patience, context, busy));
    return result == RY_PENDING ? report_timeout(timeout_ns, kind, argument) : result;
}
