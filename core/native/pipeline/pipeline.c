#include "core/native/pipeline/pipeline.h"

#include "core/native/context.h"

#include <stdlib.h>

void pipelines_init(struct pipelines *pipelines)
{
    pool_init(&pipelines->pool, sizeof(struct pipeline));
    pool_init(&pipelines->pieces, sizeof(struct piece));
    staging_init(&pipelines->staging, NULL);
    slots_init(&pipelines->ids, 1 << 30);
}

void pipelines_free(ry_context *context)
{
    struct pipelines *pipelines = &context->pipelines;
    staging_release(&pipelines->staging, &context->endpoint->domain);
    slots_destroy(&pipelines->ids);
    pool_destroy(&pipelines->pieces);
    pool_destroy(&pipelines->pool);
}

struct pipeline *pipeline_create(struct remote *remote, enum direction direction,
                                 const struct extent *buffer, void (*advance)(struct chore *),
                                 pipeline_callback *finished)
{
    ry_context *context = remote->context;
    struct pipeline *pipeline = pool_take(&context->pipelines.pool);
    int index = pipeline ? slots_add(&context->pipelines.ids, pipeline) : -1;
    if (index < 0) {
        if (pipeline)
            pool_return(&context->pipelines.pool, pipeline);
        return NULL;
    }
    *pipeline = (struct pipeline){
        .remote = remote,
        .direction = direction,
        .id = (uint64_t)context->pipelines.ids.table[index].generation << 32 | index,
        .buffer = *buffer,
        .result = remote->gone,
        .finished = finished,
    };
    chore_init(&pipeline->chore, advance);
    list_init(&pipeline->pieces);
    list_append(&remote->pipelines, &pipeline->of_remote);
    /* Whether it is staged decides the size of its pieces. Host memory that is offered is pinned
     * only once it is pulled, which may be much later. */
    if (!remote->own && buffer->length > context->eager_limit &&
        (buffer->on_device || direction == SINK))
        extent_register_or_stage(context, &pipeline->buffer, direction, &pipeline->region);
    return pipeline;
}

void pipeline_destroy(struct pipeline *pipeline)
{
    ry_context *context = pipeline->remote->context;
    if (pipeline->region)
        region_release(&context->endpoint->domain, pipeline->region, pipeline->buffer.length);
    free(pipeline->snapshot);
    list_remove(&pipeline->chore.node);
    list_remove(&pipeline->of_remote);
    slots_remove(&context->pipelines.ids, (uint32_t)pipeline->id);
    pool_return(&context->pipelines.pool, pipeline);
}

struct pipeline *pipeline_find(const struct remote *remote, enum direction direction, uint64_t id)
{
    struct pipeline *pipeline = slots_find(&remote->context->pipelines.ids, (uint32_t)id);
    bool found = pipeline && pipeline->id == id && pipeline->remote == remote &&
                 pipeline->direction == direction;
    return found ? pipeline : NULL;
}

void pipeline_note(struct pipeline *pipeline, ry_result result)
{
    if (!pipeline->result)
        pipeline->result = result;
    chore_schedule(pipeline->remote->context, &pipeline->chore);
}

void pipeline_move(struct pipeline *pipeline, const struct extent *buffer)
{
    pipeline->buffer = *buffer;
    pipeline_note(pipeline, RY_OK);
}

uint64_t pipeline_progress(const struct pipeline *pipeline)
{
    return 2 * (uint64_t)pipeline->pieces_ended + pipeline->piece_count +
           (pipeline->piece_count ? remote_progress(pipeline->remote) : 0);
}

void pipelines_fail(struct remote *remote)
{
    list_for_each (pipeline, &remote->pipelines, struct pipeline, of_remote)
        pipeline_note(pipeline, pipeline->ended ? RY_OK : remote->gone);
}

static struct pipeline *first_flushing(struct remote *remote)
{
    list_for_each (pipeline, &remote->pipelines, struct pipeline, of_remote)
        if (pipeline->flushing == GPU_FLUSH_STARTED)
            return pipeline;
    return NULL;
}

void pipelines_cancel_gpu_flushes(struct remote *remote)
{
    /* Cancelling makes progress, which may change the list. */
    for (struct pipeline *pipeline; (pipeline = first_flushing(remote));) {
        list_remove(&pipeline->chore.node);
        gpu_flush_cancel(&pipeline->gpu_flush);
        pipeline->flushing = GPU_FLUSH_NEEDLESS;
        pipeline_note(pipeline, RY_CLOSED);
    }
}

struct piece *piece_create(struct pipeline *pipeline, const struct pull_record *pull)
{
    struct piece *piece = pool_take(&pipeline->remote->context->pipelines.pieces);
    if (!piece)
        return NULL;
    *piece = (struct piece){.pipeline = pipeline, .pull = *pull};
    list_append(&pipeline->pieces, &piece->of_pipeline);
    pipeline->piece_count++;
    return piece;
}

void piece_destroy(struct piece *piece)
{
    struct pipeline *pipeline = piece->pipeline;
    struct staging_slot *slot = piece->slot;
    if (slot) {
        slot->next_free = slot->staging->free[pipeline->direction];
        slot->staging->free[pipeline->direction] = slot;
        pipeline->remote->staged[pipeline->direction]--;
    }
    list_remove(&piece->of_pipeline);
    pipeline->piece_count--;
    pipeline->pieces_ended++;
    pool_return(&pipeline->remote->context->pipelines.pieces, piece);
}

static struct staging *staging_of(const struct pipeline *pipeline)
{
    ry_context *context = pipeline->remote->context;
    return pipeline->buffer.on_device ? &context->gpu.staging : &context->pipelines.staging;
}

bool pipeline_slot_is_free(struct pipeline *pipeline)
{
    ry_context *context = pipeline->remote->context;
    struct staging_slot *slot = staging_of(pipeline)->free[pipeline->direction];
    if (!slot || pipeline->remote->staged[pipeline->direction] == SLOTS_A_PEER) {
        chore_poll(context, &pipeline->chore);
        return false;
    }
    struct cause cause;
    if (staging_prepare(slot, pipeline->direction, &context->endpoint->domain, &cause) == 0)
        return true;
    log_line(&context->network.logger, LOG_WARNING, "%s", cause.text);
    pipeline_note(pipeline, RY_NO_MEMORY);
    return false;
}

void piece_take_slot(struct piece *piece)
{
    struct pipeline *pipeline = piece->pipeline;
    struct staging_slot **first = &staging_of(pipeline)->free[pipeline->direction];
    piece->slot = *first;
    *first = piece->slot->next_free;
    pipeline->remote->staged[pipeline->direction]++;
}

ry_result piece_span(struct piece *piece, struct span *span)
{
    struct pipeline *pipeline = piece->pipeline;
    const struct staging_slot *slot = piece->slot;
    if (slot) {
        *span = (struct span){slot->bytes, piece->pull.length, slot->region};
        return RY_OK;
    }
    ry_result result = pipeline->region
                           ? RY_OK
                           : extent_register(pipeline->remote->context, &pipeline->buffer,
                                             pipeline->direction, &pipeline->region);
    *span = (struct span){pipeline->buffer.start + piece->pull.offset, piece->pull.length,
                          pipeline->region};
    return result;
}
