#include "core/native/worker.h"

#include "core/native/context.h"
#include "core/native/queue.h"

#include <signal.h>
#include <string.h>

static void *work(void *argument)
{
    ry_context *context = argument;
    struct endpoint *endpoint = context->endpoint;
    struct patience patience = patience_start(RY_FOREVER);
    endpoint_lock(endpoint);
    while (!context->closed) {
        if (!context->worker.always && !context->gates.busy && list_empty(&context->queues)) {
            pthread_cond_wait(&context->worker.wanted, &endpoint->lock.mutex);
            patience.idle_rounds = 0;
            continue;
        }
        bool busy = queues_drain(context);
        busy |= engine_progress(context);
        endpoint_unlock(endpoint);
        patience_rest(&patience, busy);
        endpoint_lock(endpoint);
    }
    endpoint_unlock(endpoint);
    return NULL;
}

ry_result worker_wake(ry_context *context)
{
    struct worker *worker = &context->worker;
    if (worker->running) {
        pthread_cond_signal(&worker->wanted);
        return RY_OK;
    }
    pthread_cond_init(&worker->wanted, NULL);
    /* The application's signal handlers should not run on our thread. */
    sigset_t all, callers;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    int error = pthread_create(&worker->thread, NULL, work, context);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (error) {
        pthread_cond_destroy(&worker->wanted);
        return report(RY_SYSTEM_ERROR, "cannot start a thread: %s", strerror(error));
    }
    worker->running = true;
    return RY_OK;
}

void worker_stop(ry_context *context)
{
    struct worker *worker = &context->worker;
    if (!worker->running)
        return;
    pthread_cond_signal(&worker->wanted);
    context_unlock(context);
    pthread_join(worker->thread, NULL);
    context_lock(context);
    pthread_cond_destroy(&worker->wanted);
    worker->running = false;
}
