#include "core/native/base/patience.h"

#include "core/base/clock.h"
#include "core/native/context.h"

#include <sched.h>

enum {
    SPINS_BEFORE_YIELDING = 200, /* several round trips */
    SPINS_BEFORE_SLEEPING = 20000,
};

#define NAP (50 * MICROSECOND)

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
