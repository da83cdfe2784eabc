#include "core/native/driving/progress_thread.h"

#include "core/base/clock.h"
#include "core/base/signals.h"
#include "core/native/context.h"
#include "core/native/driving/progress.h"
#include "core/native/onesided/queue.h"

#include <string.h>

static void *work(void *argument)
{
    ry_context *context = argument;
    struct endpoint *endpoint = context->endpoint;
    struct patience patience = patience_start(RY_FOREVER);
    endpoint_lock(endpoint);
    while (!context->closed) {
        if (!context->progress_thread.always && !context->gates.busy &&
            list_empty(&context->queues)) {
            pthread_cond_wait(&context->progress_thread.wanted, &endpoint->lock.mutex);
            patience.idle_rounds = 0;
            continue;
        }
        bool busy = queues_drain(context);
        busy |= progress_poll(context);
        endpoint_unlock(endpoint);
        patience_rest(&patience, busy);
        endpoint_lock(endpoint);
    }
    endpoint_unlock(endpoint);
    return NULL;
}

/* NCCL may drive a context all the time, or never, as for a mere target or an unused one. So this
 * thread works only while NCCL does not, and naps longer the longer nothing has happened. */
static void *stand_by(void *argument)
{
    ry_context *context = argument;
    uint64_t drives = 0, nap = 0;
    context_lock(context);
    while (!context->closed) {
        if (drives != context->comms.drives)
            nap = MILLISECOND;
        else
            nap = progress_poll(context) ? 0 : smaller(nap + nap / 4 + MICROSECOND, MILLISECOND);
        drives = context->comms.drives;
        context_unlock(context);
        if (nap)
            clock_sleep(nap);
        context_lock(context);
    }
    context_unlock(context);
    return NULL;
}

ry_result progress_thread_wake(ry_context *context)
{
    struct progress_thread *progress = &context->progress_thread;
    if (progress->running) {
        pthread_cond_signal(&progress->wanted);
        return RY_OK;
    }
    pthread_cond_init(&progress->wanted, NULL);
    int error = thread_start_without_signals(&progress->thread,
                                             context->embedding.on ? stand_by : work, context);
    if (error) {
        pthread_cond_destroy(&progress->wanted);
        return report(RY_SYSTEM_ERROR, "cannot start a thread: %s", strerror(error));
    }
    progress->running = true;
    return RY_OK;
}

void progress_thread_stop(ry_context *context)
{
    struct progress_thread *progress = &context->progress_thread;
    if (!progress->running)
        return;
    pthread_cond_signal(&progress->wanted);
    context_unlock(context);
    pthread_join(progress->thread, NULL);
    context_lock(context);
    pthread_cond_destroy(&progress->wanted);
    progress->running = false;
}
