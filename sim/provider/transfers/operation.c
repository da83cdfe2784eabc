#include "sim/provider/transfers/operation.h"

#include "sim/engine/events.h"
#include "sim/provider/transfers/receive.h"

#include <stdlib.h>

struct fake_operation *operation_hold(struct fake_operation *operation)
{
    operation->references++;
    return operation;
}

void operation_release(struct fake_operation *operation)
{
    if (--operation->references)
        return;
    free(operation->copy);
    receive_free(operation->receive);
    free(operation);
}

void operation_enqueue(struct operation_list *queue, struct fake_operation *operation)
{
    operation_hold(operation);
    TAILQ_INSERT_TAIL(queue, operation, queue_entry);
}

struct fake_operation *operation_dequeue(struct operation_list *queue)
{
    struct fake_operation *operation = TAILQ_FIRST(queue);
    if (operation)
        TAILQ_REMOVE(queue, operation, queue_entry);
    return operation;
}

static struct sim_event event_of(const struct fake_operation *operation, const char *what,
                                 bool at_target)
{
    const struct peer_link *link = at_target ? operation->link->back : operation->link;
    return (struct sim_event){
        .what = what,
        .rank = link->from->object.site.rank,
        .peer = link->to->object.site.rank,
        .nic = link->from->address.nic->index,
        .bytes = operation->length,
        .detail = operation->flags & FI_TAGGED ? operation->tag : operation->data,
    };
}

void operation_record(const struct fake_operation *operation, const char *what, bool at_target)
{
    struct sim_event event = event_of(operation, what, at_target);
    sim_record(&event);
}

static uint64_t completion_flags(const struct fake_operation *operation)
{
    if (operation->work.kind == FAULT_CALL_SEND)
        return FI_SEND | (operation->flags & FI_TAGGED ? FI_TAGGED : FI_MSG);
    return FI_RMA | (operation->work.kind == FAULT_CALL_WRITE ? FI_WRITE : FI_READ);
}

void operation_complete(struct fake_operation *operation, const struct failure *failure)
{
    struct fake_endpoint *endpoint = operation->link->from;
    if (operation->done)
        return;
    operation->done = true;
    TAILQ_REMOVE(&endpoint->outstanding, operation, outstanding_entry);
    if (endpoint->alive) {
        struct sim_event event = event_of(operation, failure ? failure->text : "completed", false);
        if (failure) {
            event.fault = true;
            event.detail = failure->error;
        }
        sim_record(&event);
        cq_push(endpoint->transmit_cq, &(struct completion){.endpoint = endpoint,
                                                            .context = operation->context,
                                                            .flags = completion_flags(operation),
                                                            .length = operation->length,
                                                            .tag = operation->tag,
                                                            .failure = failure,
                                                            .hidden = operation->hidden});
    }
    operation_release(operation);
}

void operation_copy(struct fake_operation *operation)
{
    char *copy = sim_resize(NULL, operation->length + 1);
    operation_read(operation, 0, copy, operation->length);
    operation->copy = copy;
    operation->local.count = 0;
}

void operation_read(const struct fake_operation *operation, size_t offset, void *to, size_t length)
{
    if (operation->copy)
        memcpy(to, operation->copy + offset, length);
    else
        buffer_read(operation->work.kind == FAULT_CALL_READ ? &operation->remote
                                                            : &operation->local,
                    offset, to, length);
}

void operation_check_unchanged(const struct fake_operation *operation)
{
    if (operation->done || operation->copy || operation->work.kind == FAULT_CALL_READ ||
        !buffer_registered(&operation->local) ||
        buffer_fingerprint(&operation->local) == operation->fingerprint)
        return;
    misuse(operation->link->from->object.site.rank, 0, operation->context.call, "fi_endpoint(3)",
           "its %zu bytes were changed while the provider was still reading them; a buffer is "
           "lent until the completion",
           operation->length);
}

static bool check_remote(const struct fake_operation *operation, const struct fake_region *region)
{
    const struct fi_rma_iov *range = &operation->remote_range;
    int rank = operation->link->from->object.site.rank;
    int target = operation->link->to->object.site.rank;
    const char *call = operation->context.call;
    bool writes = operation->work.kind == FAULT_CALL_WRITE;
    if (!region)
        return !misuse(rank, 1, call, "fi_mr(3)",
                       "the key was never given out by the domain that it aims at on rank %d",
                       target);
    if (region->object.closed)
        return false;
    if (region->domain->mr_mode & FI_MR_ENDPOINT &&
        (!region->enabled || region->endpoint != &operation->link->to->object))
        return !misuse(rank, 1, call, "fi_mr(3)",
                       "under FI_MR_ENDPOINT, the registration on rank %d must be bound to the "
                       "endpoint that it aims at, and enabled",
                       target);
    if (!(region->access & (writes ? FI_REMOTE_WRITE : FI_REMOTE_READ))) {
        misuse(rank, 0, call, "fi_mr(3)", "the registration on rank %d lacks %s access", target,
               writes ? "FI_REMOTE_WRITE" : "FI_REMOTE_READ");
        /* EFA lets peers read what may be sent, since that is how it moves long messages. */
        if (writes || !profile_is_efa(region->domain->profile) || !(region->access & FI_SEND))
            return false;
    }
    if (range_within(range->addr, operation->length, region->memory.remote_base,
                     region->memory.length))
        return true;
    char text[BOUNDS_TEXT_MAX];
    return !misuse(rank, 1, call, "fi_mr(3)", "%s that the key registers on rank %d",
                   registration_overrun(&region->memory, range->addr - region->memory.remote_base,
                                        operation->length, text),
                   target);
}

bool operation_resolve(struct fake_operation *operation)
{
    const struct fi_rma_iov *range = &operation->remote_range;
    const struct fake_region *region = map_get(&operation->link->to->domain->regions, range->key);
    if (!check_remote(operation, region) || !region)
        return false;
    operation->remote = (struct nic_buffer){
        .call = operation->context.call,
        .length = operation->length,
        .count = 1,
        .segments = {{region->memory.base + (range->addr - region->memory.remote_base),
                      operation->length, &region->memory}},
    };
    return true;
}
