#include "core/native/driving/linger.h"

#include "core/base/clock.h"
#include "core/native/context.h"
#include "core/native/driving/progress.h"
#include "core/native/onesided/origin.h"
#include "core/native/onesided/sequencer.h"

#define LOOK_PERIOD (10 * MILLISECOND)

static bool is_owed(const ry_request *request)
{
    bool begun = request->state != REQUEST_HELD && !(request->gate && request->gate->in_group);
    return send_is_undelivered(request) ||
           (begun && request_is_unwatched(request) && request_must_finish(request));
}

static bool any_owed(const ry_context *context, const ry_comm *only)
{
    list_for_each (comm, &context->comms.all, const ry_comm, of_context)
        if (!only || comm == only)
            list_for_each (request, &comm->live, const ry_request, of_comm)
                if (is_owed(request))
                    return true;
    remotes_for_each (remote, context)
        if (!only && puts_undelivered(remote))
            return true;
    return false;
}

static uint64_t progress_of(const ry_request *request)
{
    if (request->direct)
        return origin_progress(request);
    if (request->pipeline)
        return pipeline_progress(request->pipeline);
    return send_is_undelivered(request)
               ? remote_progress(remote_of(request->context, request->peer))
               : 0;
}

/* Changes whenever something that is owed moves. Other traffic does not count. */
static uint64_t state_of_debts(const ry_context *context, const ry_comm *only)
{
    uint64_t state = 0;
    list_for_each (comm, &context->comms.all, const ry_comm, of_context) {
        if (only && comm != only)
            continue;
        list_for_each (request, &comm->live, const ry_request, of_comm)
            if (is_owed(request) || (request->parent && is_owed(request->parent)))
                state = state * 31 + 1 + request->state + progress_of(request);
    }
    remotes_for_each (remote, context)
        if (!only && puts_undelivered(remote))
            state = state * 31 + remote_progress(remote);
    return state;
}

/* A handle or callback tells how its request ended, but not once its context has gone. */
static void write_off(ry_comm *comm, bool watched_too, uint64_t waited_ns)
{
    size_t count = 0, with_first_peer = 0;
    int first_peer = -1;
    struct cause first;
    list_for_each (request, &comm->live, ry_request, of_comm) {
        if (!is_owed(request) || !(watched_too || request_is_unwatched(request)))
            continue;
        struct cause text;
        int peer = request_describe(request, &text);
        if (count++ == 0) {
            first = text;
            first_peer = peer;
        }
        with_first_peer += peer == first_peer;
        request->heard = true;
    }
    if (!count)
        return;
    struct cause whom = {""};
    if (first_peer >= 0)
        cause_write(&whom, ", %zu of them with rank %d", with_first_peer, first_peer);
    unheard_keep(comm, RY_TIMED_OUT, false,
                 "closing gave up after %.3g s on %zu unfinished operation%s%s; the first is %s",
                 (double)waited_ns / 1e9, count, count == 1 ? "" : "s", whom.text, first.text);
}

bool linger(ry_context *context, ry_comm *only, struct patience *deadline, int64_t quiet_ns)
{
    if (!any_owed(context, only))
        return true;
    uint64_t started = clock_now(), moved_at = started, looked_at = started, now;
    uint64_t state = state_of_debts(context, only);
    bool busy;
    do {
        busy = progress_poll(context);
        if (!any_owed(context, only))
            return true;
        now = clock_now();
        if (now - looked_at >= LOOK_PERIOD) {
            uint64_t before = state;
            state = state_of_debts(context, only);
            looked_at = now;
            moved_at = state == before ? moved_at : now;
        }
    } while (looked_at - moved_at <= (uint64_t)quiet_ns && patience_pause(deadline, context, busy));
    list_for_each (comm, &context->comms.all, ry_comm, of_context)
        if (!only || comm == only)
            write_off(comm, !only, now - started);
    return false;
}
