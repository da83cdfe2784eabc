#include "core/native/engine.h"

#include "core/base/clock.h"
#include "core/native/context.h"

#include <sched.h>

enum {
    SPINS_BEFORE_YIELDING = 200, /* several round trips */
    SPINS_BEFORE_SLEEPING = 20000,
};

#define NAP (50 * MICROSECOND)
#define WATCH_PERIOD (100 * MILLISECOND)

void chore_schedule(ry_context *context, struct chore *chore)
{
    list_remove(&chore->node);
    list_append(&context->due, &chore->node);
}

void chore_poll(ry_context *context, struct chore *chore)
{
    if (!list_linked(&chore->node))
        list_append(&context->polled, &chore->node);
}

void engine_run_chores(ry_context *context)
{
    while (!list_empty(&context->due)) {
        struct chore *chore = owner_of(context->due.next, struct chore, node);
        list_remove(&chore->node);
        chore->run(chore);
    }
}

void engine_submit(ry_context *context)
{
    engine_run_chores(context);
    if (context->unsubmitted && !context->closed)
        endpoint_submit(context->endpoint);
    context->unsubmitted = context->urgent = false;
}

bool engine_progress(ry_context *context)
{
    context->batch.open = true;
    bool busy = remote_deliver_own(&context->remotes[context->rank]);
    if (!context->closed)
        busy |= endpoint_progress(context->endpoint);
    context->unsubmitted = context->batch.open = false;
    batch_settle(context);
    list_move_all(&context->due, &context->polled);
    engine_submit(context);
    if (context->endpoint->now - context->watched_at >= WATCH_PERIOD) {
        context->watched_at = context->endpoint->now;
        remotes_watch(context);
    }
    return busy;
}

struct patience patience_start(int64_t timeout_ns)
{
    return (struct patience){timeout_ns, timeout_ns > 0 ? clock_now() + timeout_ns : 0, 0};
}

int64_t patience_left(const struct patience *patience)
{
    if (patience->timeout_ns <= 0)
        return patience->timeout_ns < 0 ? RY_FOREVER : 0;
    uint64_t now = clock_now();
    return now < patience->deadline ? (int64_t)(patience->deadline - now) : 0;
}

void patience_rest(struct patience *patience, bool busy)
{
    if (busy)
        patience->idle_rounds = 0;
    else if (patience->idle_rounds == SPINS_BEFORE_SLEEPING)
        clock_sleep(NAP);
    else if (++patience->idle_rounds > SPINS_BEFORE_YIELDING)
        sched_yield();
}

bool patience_pause(struct patience *patience, ry_context *context, bool busy)
{
    if (patience_left(patience) == 0)
        return false;
    context_unlock(context);
    patience_rest(patience, busy);
    context_lock(context);
    return true;
}
