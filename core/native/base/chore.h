/* Deferred work. Completions only schedule chores, so no protocol step runs inside another. */
#ifndef RAILYARD_CORE_NATIVE_BASE_CHORE_H
#define RAILYARD_CORE_NATIVE_BASE_CHORE_H

#include "core/base/list.h"
#include "core/include/railyard.h"

struct chore {
    struct list node;
    void (*run)(struct chore *chore);
};

struct chores {
    struct list due, polled;
};

static inline void chores_init(struct chores *chores)
{
    list_init(&chores->due);
    list_init(&chores->polled);
}

static inline void chore_init(struct chore *chore, void (*run)(struct chore *))
{
    list_init(&chore->node);
    chore->run = run;
}

/* Runs it before the lock is next released. */
void chore_schedule(ry_context *context, struct chore *chore);
/* Runs it at the next progress: for what waits on something that gives no sign. */
void chore_poll(ry_context *context, struct chore *chore);

void chores_run(ry_context *context);
#endif
