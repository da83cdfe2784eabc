#include "core/native/onesided/window.h"

#include "core/native/context.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_AHEAD = 1024 /* a peer gets ahead only by creations that timed out */
};

static ry_window *entry(const ry_context *context, uint64_t id)
{
    return id < context->windows.capacity ? context->windows.by_id[id] : NULL;
}

ry_window *window_entry(ry_context *context, uint32_t id)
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
    uint32_t id = ++remote->accesses.windows;
    if (id > (uint64_t)context->windows.created + MOST_AHEAD)
        return false;
    ry_window *window = window_entry(context, id);
    if (!window) {
        remote_abort(remote, "out of memory for a window");
        return true;
    }
    if (window->lengths)
        window->lengths[remote->rank] = ((const struct window_record *)body)->length;
    window->announced++;
    return true;
}
