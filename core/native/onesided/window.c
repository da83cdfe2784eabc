#include "core/native/onesided/window.h"

#include "core/native/context.h"

#include <stdlib.h>

enum {
    MOST_AHEAD = 1024 /* a peer gets ahead only by creations that timed out */
};

static ry_window *entry(const ry_context *context, uint64_t id)
{
    ry_window *recent = context->windows.recent[id % COUNT_OF(context->windows.recent)];
    if (recent && recent->id == id)
        return recent;
    struct range_node *node =
        id <= UINT32_MAX ? range_tree_find(&context->windows.by_id, id, 1) : NULL;
    return node ? owner_of(node, ry_window, by_id) : NULL;
}

ry_window *window_entry(ry_context *context, uint32_t id)
{
    ry_window *window = entry(context, id);
    if (window)
        return window;
    size_t *lengths = malloc(context->ranks * sizeof *lengths);
    window = lengths ? pool_take(&context->windows.pool) : NULL;
    if (!window) {
        free(lengths);
        return NULL;
    }
    for (int rank = 0; rank < context->ranks; rank++)
        lengths[rank] = LENGTH_UNKNOWN;
    *window = (ry_window){.context = context, .id = id, .lengths = lengths};
    range_tree_insert(&context->windows.by_id, &window->by_id, id, 1);
    return context->windows.recent[id % COUNT_OF(context->windows.recent)] = window;
}

void window_forget(ry_window *window)
{
    struct windows *windows = &window->context->windows;
    ry_window **recent = &windows->recent[window->id % COUNT_OF(windows->recent)];
    if (*recent == window)
        *recent = NULL;
    range_tree_remove(&windows->by_id, &window->by_id);
    pool_return(&windows->pool, window);
}

ry_window *window_find(const ry_context *context, uint64_t id)
{
    ry_window *window = entry(context, id);
    return window && window_is_open(window) ? window : NULL;
}

ry_result window_check_range(const ry_context *context, const ry_window *window, int peer,
                             size_t offset, size_t length)
{
    if (!window)
        return report_null("window");
    if (window->context != context)
        return report(RY_INVALID, "the window belongs to another context");
    if (!window_is_open(window))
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

bool window_may_be_announced(const ry_context *context, uint64_t id)
{
    return id <= (uint64_t)context->windows.created + MOST_AHEAD;
}

bool window_take_announcement(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    ry_context *context = remote->context;
    const struct window_record *record = body;
    uint32_t id = record->window;
    if (!window_may_be_announced(context, id) || record->rank >= (uint32_t)context->ranks ||
        record->length == LENGTH_UNKNOWN)
        return false;
    remote->accesses.announcements++;
    if (context->remotes.sparse && !remote->own)
        relay_send(remote, NATIVE_WINDOW, record, sizeof *record);
    if (id <= context->windows.created && !entry(context, id))
        return true; /* closed here already */
    ry_window *window = window_entry(context, id);
    if (!window) {
        remote_abort(remote, "out of memory for a window");
        return true;
    }
    if (!window->lengths)
        return true;
    if (window->lengths[record->rank] != LENGTH_UNKNOWN)
        return false;
    window->lengths[record->rank] = record->length;
    window->announced++;
    return true;
}
