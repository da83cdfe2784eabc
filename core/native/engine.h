/* Advances a context. Completions only schedule chores, so no protocol step runs inside another. */
#ifndef RAILYARD_CORE_NATIVE_ENGINE_H
#define RAILYARD_CORE_NATIVE_ENGINE_H

#include "core/base/list.h"
#include "core/include/railyard.h"

struct chore {
    struct list node;
    void (*run)(struct chore *chore);
};

static inline void chore_init(struct chore *chore, void (*run)(struct chore *))
{
    list_init(&chore->node);
    chore->run = run;
}

/* Runs it before the lock is next released. */
void chore_schedule(ry_context *context, struct chore *chore);
/* Runs it at the next progress: for what waits on something that gives no sign. */
void chore_poll(ry_context *context, struct chore *chore);

void engine_run_chores(ry_context *context);
/* Runs chores, and hands what is queued to the fabric. */
void engine_submit(ry_context *context);
/* Runs no callback. Returns whether anything happened. */
bool engine_progress(ry_context *context);

/* Paces a loop that waits. */
struct patience {
    int64_t timeout_ns;
    uint64_t deadline;
    unsigned idle_rounds;
};

struct patience patience_start(int64_t timeout_ns);
/* What is left of the timeout, or RY_FOREVER. */
int64_t patience_left(const struct patience *patience);
/* Gives up the processor, the more readily the longer nothing has happened. */
void patience_rest(struct patience *patience, bool busy);
/* False once the time is up; otherwise rests with the lock released. */
bool patience_pause(struct patience *patience, ry_context *context, bool busy);

#endif
