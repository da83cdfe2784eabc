/* The entry point that waits for a signal. */
#include "core/native/base/counter.h"
#include "core/native/context.h"
#include "core/native/driving/drive.h"

#include <string.h>

struct signal_wait {
    ry_context *context;
    uint32_t window; /* by number, since a callback may close it */
    size_t offset;
    uint64_t threshold, value;
};

static ry_result signalled(void *argument)
{
    struct signal_wait *wait = argument;
    ry_context *context = wait->context;
    const ry_window *window = window_find(context, wait->window);
    if (!window)
        return report(RY_CLOSED, "the signal's window was closed");
    const void *word =
        extent_view(context, &window->memory->extent, wait->offset, sizeof wait->value);
    if (!word)
        return RY_SYSTEM_ERROR;
    memcpy(&wait->value, word, sizeof wait->value);
    if (threshold_reached(wait->value, wait->threshold))
        return RY_OK;
    const struct remote *own = remote_of(context, context->rank);
    ry_result hopeless = own->filling.used || own->waiting ? RY_OK : remotes_check_all(context);
    return hopeless ? hopeless : RY_PENDING;
}

static int describe(void *argument, struct cause *awaited)
{
    const struct signal_wait *wait = argument;
    cause_write(awaited, "the signal at offset %zu of window %u to go from %llu to %llu",
                wait->offset, wait->window, (unsigned long long)wait->value,
                (unsigned long long)wait->threshold);
    return -1;
}

static const struct wait_kind for_signal = {signalled, describe};

ry_result ry_signal_wait(ry_comm *comm, ry_window *window, size_t offset, uint64_t threshold,
                         int64_t timeout_ns, uint64_t *value)
{
    if (!comm)
        return report_null("comm");
    ry_context *context = comm->context;
    ry_result result = window_check_signal(context, window, context->rank, offset);
    if (result)
        return result;
    struct signal_wait wait = {context, window->id, offset, threshold, 0};
    context_lock(context);
    context->remotes.waiting_for_anyone++;
    result = comm_wait(comm, timeout_ns, &for_signal, &wait) ?: comm_take_unheard(comm);
    context->remotes.waiting_for_anyone--;
    if (value)
        *value = wait.value;
    return context_leave(context, result);
}
