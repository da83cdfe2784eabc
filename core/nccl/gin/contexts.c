#include "core/native/base/report.h"
#include "core/nccl/gin/group.h"
#include "core/nccl/net.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    CONTEXTS_MAX = 1 << 16
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list all = {&all, &all};

ncclResult_t gin_create_contexts(struct gin_group *group, int count, void **created)
{
    *created = NULL;
    if (!group || count < 1 || count > CONTEXTS_MAX)
        return net_misuse("GIN: cannot create %d contexts on collComm %p; the most is %d", count,
                          (void *)group, CONTEXTS_MAX);
    struct gin_contexts *contexts = calloc(1, sizeof *contexts + count * sizeof(ry_comm *));
    if (!contexts)
        return gin_result(report_no_memory(), "cannot create contexts");
    contexts->group = group;
    contexts->count = count;
    pthread_mutex_lock(&lock);
    list_append(&all, &contexts->of_process);
    pthread_mutex_unlock(&lock);

    ry_result made = RY_OK;
    for (int i = 0; !made && i < count; i++)
        made = ry_comm_create(group->context, &contexts->comms[i]);
    ncclResult_t result = gin_result(made, "cannot create contexts");
    if (result)
        gin_destroy_contexts(contexts);
    else
        *created = contexts;
    return result;
}

ncclResult_t gin_destroy_contexts(void *opaque)
{
    struct gin_contexts *contexts = opaque;
    if (!contexts)
        return ncclSuccess;
    pthread_mutex_lock(&lock);
    list_remove(&contexts->of_process);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < contexts->count; i++)
        gin_result(ry_comm_destroy(contexts->comms[i], contexts->group->linger_ns),
                   "as a context closed");
    free(contexts);
    return ncclSuccess;
}

static struct gin_contexts *find(const struct gin_group *group, const void *address)
{
    list_for_each (contexts, &all, struct gin_contexts, of_process)
        if (contexts->group == group || contexts == address)
            return contexts;
    return NULL;
}

void gin_destroy_all_contexts(const struct gin_group *group)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        struct gin_contexts *contexts = find(group, NULL);
        pthread_mutex_unlock(&lock);
        if (!contexts)
            return;
        gin_destroy_contexts(contexts);
    }
}

/* Any communicator advances the whole group, but each hears only of its own late failures. */
ncclResult_t gin_progress(void *opaque)
{
    struct gin_contexts *contexts = opaque;
    if (!contexts)
        return net_misuse("GIN: progress was given no context");
    unsigned turn = atomic_fetch_add_explicit(&contexts->turn, 1, memory_order_relaxed);
    return gin_access_result(contexts->group, ry_progress(contexts->comms[turn % contexts->count]));
}

/* NCCL 2.30.3 and 2.30.4 pass a struct of their own, so the pointer is looked up, not followed. */
ncclResult_t gin_query_error(void *opaque, bool *has_error)
{
    pthread_mutex_lock(&lock);
    const struct gin_contexts *contexts = find(NULL, opaque);
    *has_error = contexts && atomic_load(&contexts->group->failure);
    pthread_mutex_unlock(&lock);
    return ncclSuccess;
}
