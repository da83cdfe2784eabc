#include "core/native/driving/progress.h"

#include "core/base/clock.h"
#include "core/native/context.h"
#include "core/native/driving/dispatch.h"

#define WATCH_PERIOD (100 * MILLISECOND)

void progress_submit(ry_context *context)
{
    chores_run(context);
    if (context->remotes.unsubmitted && !context->closed)
        endpoint_submit(context->endpoint);
    context->remotes.unsubmitted = context->remotes.urgent = false;
}

bool progress_poll(ry_context *context)
{
    context->batch.open = true;
    bool busy = remote_deliver_own(remote_of(context, context->rank));
    if (!context->closed)
        busy |= endpoint_progress(context->endpoint);
    context->remotes.unsubmitted = context->batch.open = false;
    batch_settle(context);
    list_move_all(&context->chores.due, &context->chores.polled);
    progress_submit(context);
    if (context->endpoint->now - context->remotes.watched_at >= WATCH_PERIOD) {
        context->remotes.watched_at = context->endpoint->now;
        remotes_for_each (remote, context)
            remote_watch(remote);
        calling_look_further(context);
    }
    return busy;
}
