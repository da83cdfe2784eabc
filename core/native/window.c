#include "core/native/window.h"

#include "core/native/context.h"
#include "core/native/flow.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_AHEAD = 1024 /* a peer gets ahead only by creations that timed out */
};

static ry_window *entry(const ry_context *context, uint64_t id)
{
    return id < context->windows.capacity ? context->windows.by_id[id] : NULL;
}

/* A peer may announce a window before this rank creates it. */
static ry_window *entry_or_new(ry_context *context, uint32_t id)
{
    struct windows *windows = &context->windows;
    if (id >= windows->capacity) {
        size_t capacity = 2 * (size_t)id;
        ry_window **table = realloc(windows->by_id, capacity * sizeof *table);
        if (!table)
            return NULL;
        memset(table + windows->capacity, 0, (capacity - windows->capacity) * sizeof *table);
        windows->by_id = table;
        windows->capacity = capacity;
    }
    if (!windows->by_id[id]) {
        ry_window *window = malloc(sizeof *window);
        size_t *lengths = window ? calloc(context->ranks, sizeof *lengths) : NULL;
        if (!lengths) {
            free(window);
            return NULL;
        }
        *window = (ry_window){.context = context, .id = id, .lengths = lengths};
        windows->by_id[id] = window;
    }
    return windows->by_id[id];
}

ry_window *window_find(const ry_context *context, uint64_t id)
{
    ry_window *window = entry(context, id);
    return window && window->memory && window->lengths ? window : NULL;
}

ry_result window_check_range(const ry_context *context, const ry_window *window, int peer,
                             size_t offset, size_t length)
{
    if (!window)
        return report_null("window");
    if (window->context != context)
        return report(RY_INVALID, "the window belongs to another context");
    if (!window->lengths)
        return report(RY_CLOSED, "the window has been destroyed");
    ry_result result = context_check_rank(context, peer);
    if (!result && (offset > window->lengths[peer] || length > window->lengths[peer] - offset))
        return report(RY_OUT_OF_RANGE, "%zu B at offset %zu leave the window of %zu B on rank %d",
                      length, offset, window->lengths[peer], peer);
    return result;
}

ry_result window_check_signal(const ry_context *context, const ry_window *window, int peer,
                              size_t offset)
{
    if (offset % sizeof(uint64_t))
        return report(RY_INVALID, "the signal's offset %zu is not a multiple of 8", offset);
    return window_check_range(context, window, peer, offset, sizeof(uint64_t));
}

bool window_take_announcement(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    ry_context *context = remote->context;
    uint32_t id = ++remote->windows;
    if (id > (uint64_t)context->windows.created + MOST_AHEAD)
        return false;
    ry_window *window = entry_or_new(context, id);
    if (!window) {
        remote_abort(remote, "out of memory for a window");
        return true;
    }
    if (window->lengths)
        window->lengths[remote->rank] = ((const struct window_record *)body)->length;
    window->announced++;
    return true;
}

static bool cut_off_users(ry_window *window)
{
    ry_context *context = window->context;
    bool any = false;
    for (int rank = 0; rank < context->ranks; rank++) {
        list_for_each (flow, &context->remotes[rank].flows, struct flow, of_remote) {
            if (flow->window == window && rank != context->rank) {
                remote_abort(flow->remote, "data was still moving when its window closed");
                any = true;
            }
        }
    }
    return any;
}

static ry_result close_window(ry_window *window, int64_t timeout_ns)
{
    ry_context *context = window->context;
    struct patience patience = patience_start(timeout_ns);
    ry_result result = RY_OK;
    if (!window->lengths)
        return report(RY_MISUSE, "the window has been destroyed");
    free(window->lengths);
    window->lengths = NULL;
    while (window->flows) {
        bool busy = engine_progress(context);
        if (!window->flows || patience_pause(&patience, context, busy))
            continue;
        patience = patience_start(RY_FOREVER);
        if (cut_off_users(window))
            result = report(RY_TIMED_OUT, "the window is closed, but data was still moving, and "
                                          "the peers concerned were disconnected");
    }
    if (window->memory)
        heap_remove(window->memory);
    return result;
}

void windows_free(ry_context *context)
{
    for (size_t id = 0; id < context->windows.capacity; id++) {
        ry_window *window = context->windows.by_id[id];
        if (window && window->lengths)
            close_window(window, 0);
        free(window);
    }
    free(context->windows.by_id);
}

static int first_missing(const ry_window *window, bool only_gone)
{
    const ry_context *context = window->context;
    for (int rank = 0; rank < context->ranks; rank++) {
        const struct remote *remote = &context->remotes[rank];
        if (remote->windows < window->id && (remote->gone || !only_gone))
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
    int gone = context->peers_gone ? first_missing(window, true) : -1;
    return gone < 0 ? RY_PENDING : remote_report(context, gone, context->remotes[gone].gone);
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
    ry_window *window = entry_or_new(context, context->windows.created + 1);
    if (!window)
        return report_no_memory();
    ry_result result = heap_add(context, base, length, true, &window->memory);
    if (result)
        return result;
    context->windows.created++;
    const struct window_record record = {length};
    for (int rank = 0; rank < context->ranks; rank++)
        remote_send(&context->remotes[rank], NATIVE_WINDOW, &record, sizeof record);

    context->waiting_for_anyone++;
    result = comm_wait(comm, timeout_ns, &for_window, window);
    context->waiting_for_anyone--;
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
    return context_leave(context, close_window(window, timeout_ns));
}

size_t ry_window_length(const ry_window *window, int peer)
{
    bool known = window && window->lengths && peer >= 0 && peer < window->context->ranks;
    return known ? window->lengths[peer] : 0;
}

uint32_t ry_window_id(const ry_window *window)
{
    return window ? window->id : 0;
}
