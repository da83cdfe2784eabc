#include "core/native/driving/at_exit.h"

#include "core/base/clock.h"
#include "core/native/context.h"

#include <unistd.h>

#define LOCK_WAIT (200 * MILLISECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list contexts = {&contexts, &contexts};

void at_exit_add(ry_context *context)
{
    context->at_exit.process = getpid();
    pthread_mutex_lock(&lock);
    list_append(&contexts, &context->at_exit.node);
    pthread_mutex_unlock(&lock);
}

void at_exit_remove(ry_context *context)
{
    pthread_mutex_lock(&lock);
    list_remove(&context->at_exit.node);
    pthread_mutex_unlock(&lock);
}

/* Ends no request and takes no further record: their buffers may be gone. */
static void leave(ry_context *context)
{
    context_lock(context);
    bool was_open = !context->closed;
    remotes_for_each (remote, context) {
        remote_send(remote, NATIVE_EXIT, NULL, 0);
        remote->gone = RY_CLOSED;
    }
    context->closed = true;
    progress_thread_stop(context);
    direct_close(&context->direct);
    context_unlock(context);
    struct cause logged;
    if (was_open)
        endpoint_shut_down(context->endpoint, RY_MILLISECONDS(context->network.settings.linger_ms),
                           &logged);
}

/* A signal handler may have called exit inside one of our calls, whose lock then never comes free.
 */
static bool can_lock(ry_context *context)
{
    struct fair_lock *held = &context->endpoint->lock;
    for (uint64_t deadline = clock_now() + LOCK_WAIT; clock_now() < deadline;
         clock_sleep(MICROSECOND)) {
        if (!atomic_load(&held->promised) && pthread_mutex_trylock(&held->mutex) == 0) {
            pthread_mutex_unlock(&held->mutex);
            return true;
        }
    }
    return false;
}

__attribute__((destructor)) static void leave_all(void)
{
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    list_for_each (context, &contexts, ry_context, at_exit.node)
        if (context->at_exit.process == getpid() && can_lock(context))
            leave(context);
    pthread_mutex_unlock(&lock);
}
