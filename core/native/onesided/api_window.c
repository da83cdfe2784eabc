#include "core/native/onesided/api_window.h"

#include "core/native/context.h"
#include "core/native/driving/default_stream.h"
#include "core/native/driving/drive.h"
#include "core/native/onesided/exposure.h"
#include "core/native/pipeline/pipeline.h"

#include <stdlib.h>

/* Returns one of them, or -1. */
static int cut_off_users(ry_window *window)
{
    ry_context *context = window->context;
    int any = -1;
    remotes_for_each (remote, context) {
        list_for_each (pipeline, &remote->pipelines, struct pipeline, of_remote) {
            if (pipeline->window == window && !remote->own) {
                remote_abort(pipeline->remote, "data was still moving when its window closed");
                any = remote->rank;
            }
        }
    }
    return any;
}

/* So that an access which has begun is whole. */
static void await_withdrawals(ry_context *context, struct patience *patience)
{
    uint64_t since = clock_now();
    bool busy = false;
    while (!exposures_are_withdrawn(context, since) && patience_pause(patience, context, busy))
        busy = progress_poll(context);
}

void windows_withdraw(ry_context *context, int64_t timeout_ns)
{
    struct patience patience = patience_start(timeout_ns);
    list_for_each_safe (window, &context->windows.exposed, ry_window, of_exposed)
        exposure_withdraw(window);
    progress_submit(context);
    await_withdrawals(context, &patience);
}

static ry_result close_window(ry_window *window, int64_t timeout_ns)
{
    ry_context *context = window->context;
    struct patience patience = patience_start(timeout_ns);
    ry_result result = RY_OK;
    window->closing = true;
    if (window->exposed) {
        exposure_withdraw(window);
        progress_submit(context);
        await_withdrawals(context, &patience);
        exposure_remove(window);
    }
    free(window->lengths);
    window->lengths = NULL;
    while (window->pipelines) {
        bool busy = progress_poll(context);
        if (!window->pipelines || patience_pause(&patience, context, busy))
            continue;
        patience = patience_start(RY_FOREVER);
        int peer = cut_off_users(window);
        if (peer >= 0)
            result = report(RY_TIMED_OUT,
                            "the window is closed, but data was still moving, so rank %d and any "
                            "other peer concerned were disconnected",
                            peer);
    }
    if (window->memory)
        heap_remove(window->memory);
    window_forget(window);
    return result;
}

void windows_free(ry_context *context)
{
    while (context->windows.by_id.root)
        close_window(owner_of(context->windows.by_id.root, ry_window, by_id), 0);
}

static int first_missing(const ry_window *window, bool only_gone)
{
    const ry_context *context = window->context;
    for (int rank = 0; rank < context->ranks; rank++) {
        const struct remote *remote = remote_of(context, rank);
        if (window->lengths[rank] == LENGTH_UNKNOWN && (!only_gone || remote->gone))
            return rank;
    }
    return -1;
}

static ry_result all_announced(void *argument)
{
    const ry_window *window = argument;
    const ry_context *context = window->context;
    if (window->announced == context->ranks)
        return RY_OK;
    const struct gone_record *broken = &context->relay.broken;
    if (broken->result && window->id > broken->windows)
        return remote_report(context, (int)broken->rank, broken->result);
    int gone = context->remotes.gone && !context->remotes.sparse ? first_missing(window, true) : -1;
    return gone < 0 ? RY_PENDING : remote_report(context, gone, remote_of(context, gone)->gone);
}

static int describe(void *argument, struct cause *awaited)
{
    const ry_window *window = argument;
    cause_write(awaited, "the creation of window %u", window->id);
    return first_missing(window, false);
}

static const struct wait_kind for_window = {all_announced, describe};

static ry_result create(ry_comm *comm, void *base, size_t length, int64_t timeout_ns,
                        ry_window **created)
{
    ry_context *context = comm->context;
    if (length)
        default_stream_await(context, base);
    ry_window *window = window_entry(context, context->windows.created + 1);
    if (!window)
        return report_no_memory();
    ry_result result = heap_add(context, base, length, true, &window->memory);
    if (result)
        return result;
    context->windows.created++;
    exposure_add(window);
    const struct window_record record = {window->id, context->rank, length};
    struct remote *own = remote_of(context, context->rank);
    remote_send(own, NATIVE_WINDOW, &record, sizeof record);
    relay_send(own, NATIVE_WINDOW, &record, sizeof record);

    context->remotes.waiting_for_anyone++;
    result = comm_wait(comm, timeout_ns, &for_window, window);
    context->remotes.waiting_for_anyone--;
    if (result)
        close_window(window, 0);
    else
        *created = window;
    return result;
}

ry_result ry_window_create(ry_comm *comm, void *base, size_t length, int64_t timeout_ns,
                           ry_window **window)
{
    if (!comm || !window)
        return report_null(comm ? "window" : "comm");
    *window = NULL;
    if (comm->team->id)
        return report(
            RY_INVALID,
            "a window is the whole context's; create it on a communicator that is no team's");
    context_lock(comm->context);
    ry_result result = context_check_open(comm->context);
    if (!result)
        result = comm_check_may_wait(comm);
    return context_leave(comm->context,
                         result ? result : create(comm, base, length, timeout_ns, window));
}

ry_result ry_window_destroy(ry_window *window, int64_t timeout_ns)
{
    if (!window)
        return RY_OK;
    ry_context *context = window->context;
    context_lock(context);
    if (!window_is_open(window) || window->closing)
        return context_leave(context, report(RY_MISUSE, "the window has been destroyed"));
    return context_leave(context, close_window(window, timeout_ns));
}

size_t ry_window_length(const ry_window *window, int peer)
{
    bool known = window && window_is_open(window) && peer >= 0 && peer < window->context->ranks;
    return known ? window->lengths[peer] : 0;
}

uint32_t ry_window_id(const ry_window *window)
{
    return window ? window->id : 0;
}
