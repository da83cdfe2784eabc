#include "core/native/flow.h"

#include "core/native/context.h"

#include <stdlib.h>

struct flow *flow_create(struct remote *remote, enum direction direction,
                         const struct extent *buffer, void (*advance)(struct chore *),
                         flow_callback *finished)
{
    ry_context *context = remote->context;
    struct flow *flow = pool_take(&context->flows);
    int index = flow ? slots_add(&context->flow_ids, flow) : -1;
    if (index < 0) {
        if (flow)
            pool_return(&context->flows, flow);
        return NULL;
    }
    *flow = (struct flow){
        .remote = remote,
        .direction = direction,
        .id = (uint64_t)context->flow_ids.table[index].generation << 32 | index,
        .buffer = *buffer,
        .result = remote->gone,
        .finished = finished,
    };
    chore_init(&flow->chore, advance);
    list_init(&flow->pieces);
    list_append(&remote->flows, &flow->of_remote);
    return flow;
}

void flow_destroy(struct flow *flow)
{
    ry_context *context = flow->remote->context;
    if (flow->region)
        region_release(&context->endpoint->domain, flow->region, flow->buffer.length);
    free(flow->snapshot);
    list_remove(&flow->chore.node);
    list_remove(&flow->of_remote);
    slots_remove(&context->flow_ids, (uint32_t)flow->id);
    pool_return(&context->flows, flow);
}

struct flow *flow_find(const struct remote *remote, enum direction direction, uint64_t id)
{
    struct flow *flow = slots_find(&remote->context->flow_ids, (uint32_t)id);
    bool found = flow && flow->id == id && flow->remote == remote && flow->direction == direction;
    return found ? flow : NULL;
}

void flow_note(struct flow *flow, ry_result result)
{
    if (!flow->result)
        flow->result = result;
    chore_schedule(flow->remote->context, &flow->chore);
}

void flows_fail(struct remote *remote)
{
    list_for_each (flow, &remote->flows, struct flow, of_remote)
        flow_note(flow, flow->ended ? RY_OK : remote->gone);
}

static struct flow *first_flushing(struct remote *remote)
{
    list_for_each (flow, &remote->flows, struct flow, of_remote)
        if (flow->flushing == FLUSH_STARTED)
            return flow;
    return NULL;
}

void flows_cancel_flushes(struct remote *remote)
{
    /* Cancelling makes progress, which may change the list. */
    for (struct flow *flow; (flow = first_flushing(remote));) {
        list_remove(&flow->chore.node);
        flush_cancel(&flow->flush);
        flow->flushing = FLUSH_NEEDLESS;
        flow_note(flow, RY_CLOSED);
    }
}

struct piece *piece_create(struct flow *flow, const struct pull_record *pull)
{
    struct piece *piece = pool_take(&flow->remote->context->pieces);
    if (!piece)
        return NULL;
    *piece = (struct piece){.flow = flow, .pull = *pull};
    list_append(&flow->pieces, &piece->of_flow);
    flow->piece_count++;
    return piece;
}

void piece_destroy(struct piece *piece)
{
    struct flow *flow = piece->flow;
    ry_context *context = flow->remote->context;
    if (piece->stage) {
        piece->stage->next_free = context->gpu.free_stages[flow->direction];
        context->gpu.free_stages[flow->direction] = piece->stage;
        flow->remote->staged[flow->direction]--;
    }
    list_remove(&piece->of_flow);
    flow->piece_count--;
    pool_return(&context->pieces, piece);
}

bool flow_stage_is_free(struct flow *flow)
{
    ry_context *context = flow->remote->context;
    if (context->gpu.free_stages[flow->direction] &&
        flow->remote->staged[flow->direction] < STAGES_A_PEER)
        return true;
    chore_poll(context, &flow->chore);
    return false;
}

void piece_take_stage(struct piece *piece)
{
    struct flow *flow = piece->flow;
    struct stage **free_stages = &flow->remote->context->gpu.free_stages[flow->direction];
    piece->stage = *free_stages;
    *free_stages = piece->stage->next_free;
    flow->remote->staged[flow->direction]++;
}

ry_result piece_span(struct piece *piece, struct span *span)
{
    struct flow *flow = piece->flow;
    ry_context *context = flow->remote->context;
    if (piece->stage) {
        *span = (struct span){piece->stage->bytes, piece->pull.length, context->gpu.stage_region};
        return RY_OK;
    }
    enum region_access access = flow->direction == SINK ? REGION_TARGET : REGION_SOURCE;
    ry_result result =
        flow->region ? RY_OK : extent_register(context, &flow->buffer, access, &flow->region);
    *span =
        (struct span){flow->buffer.start + piece->pull.offset, piece->pull.length, flow->region};
    return result;
}
