#include "core/native/base/chore.h"

#include "core/native/context.h"

void chore_schedule(ry_context *context, struct chore *chore)
{
    list_remove(&chore->node);
    list_append(&context->chores.due, &chore->node);
}

void chore_poll(ry_context *context, struct chore *chore)
{
    if (!list_linked(&chore->node))
        list_append(&context->chores.polled, &chore->node);
}

void chores_run(ry_context *context)
{
    while (!list_empty(&context->chores.due)) {
        struct chore *chore = owner_of(context->chores.due.next, struct chore, node);
        list_remove(&chore->node);
        chore->run(chore);
    }
}
