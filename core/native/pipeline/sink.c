#include "core/native/pipeline/pipeline.h"

#include "core/native/context.h"

#include <string.h>

static void settle(struct piece *piece, ry_result result)
{
    struct pipeline *pipeline = piece->pipeline;
    if (!result)
        pipeline->arrived += piece->pull.length;
    else if (!pipeline->result)
        pipeline->result = result;
    piece_destroy(piece);
}

static void landed(struct landing *landing, int error, size_t size)
{
    struct piece *piece = owner_of(landing, struct piece, landing);
    struct pipeline *pipeline = piece->pipeline;
    struct remote *remote = pipeline->remote;
    if (!error && size != piece->pull.length)
        remote_abort(remote, "it sent a piece of the wrong length");
    if (error || size != piece->pull.length) {
        piece_destroy(piece); /* the connection is ending, which gives the pipeline its result */
    } else if (!piece->slot) {
        if (pipeline->buffer.on_device)
            pipeline->flushing = GPU_FLUSH_NEEDED;
        settle(piece, RY_OK);
    } else if (!pipeline->buffer.on_device) {
        memcpy(pipeline->buffer.start + piece->pull.offset, piece->slot->bytes, size);
        settle(piece, RY_OK);
    } else if (gpu_copy_staged(remote->context, piece->slot,
                               pipeline->buffer.start + piece->pull.offset, piece->slot->bytes,
                               size)) {
        piece->state = PIECE_COPYING;
    } else {
        settle(piece, RY_SYSTEM_ERROR);
    }
    pipeline_note(pipeline, RY_OK);
    chores_run(remote->context);
}

/* A source that waits for its stream is asked for a record's worth first, so that no slot is held
 * for it meanwhile. 0: nothing can be asked for now. */
static size_t next_length(const struct pipeline *pipeline, bool staged)
{
    const ry_context *context = pipeline->remote->context;
    size_t left = pipeline->buffer.length - pipeline->asked;
    if (pipeline->remote->own)
        return left;
    if (staged && pipeline->offer.flags & OFFER_DELAYED && !pipeline->arrived)
        return pipeline->asked ? 0 : smaller(left, context->eager_limit);
    bool small = staged || pipeline->offer.flags & OFFER_STAGED;
    return smaller(left, smaller(small ? SLOT_SIZE : SIZE_MAX, context->endpoint->transfer_max));
}

static bool ask(struct pipeline *pipeline)
{
    struct remote *remote = pipeline->remote;
    bool staged = pipeline->buffer.staged;
    const struct pull_record pull = {.source = pipeline->offer.pipeline,
                                     .sink = pipeline->id,
                                     .offset = pipeline->asked,
                                     .length = next_length(pipeline, staged)};
    bool lands = !remote->own && pull.length > remote->context->eager_limit;
    if (!pull.length || (lands && staged && !pipeline_slot_is_free(pipeline)))
        return false;
    struct piece *piece = piece_create(pipeline, &pull);
    if (!piece) {
        pipeline->result = RY_NO_MEMORY;
        return false;
    }
    if (lands) {
        struct span span;
        if (staged)
            piece_take_slot(piece);
        ry_result result = piece_span(piece, &span);
        if (result ||
            landing_open(&piece->landing, remote->connection, span, landed, &piece->pull.ticket)) {
            settle(piece, result ? result : RY_PEER_LOST);
            return false;
        }
        piece->state = PIECE_MOVING;
    }
    pipeline->asked += pull.length;
    return remote_send(remote, NATIVE_PULL, &piece->pull, sizeof piece->pull);
}

/* Bytes that a NIC wrote into GPU memory count only once a kernel would see them. */
static bool is_visible(struct pipeline *pipeline)
{
    struct remote *remote = pipeline->remote;
    if (pipeline->flushing == GPU_FLUSH_NEEDED && !pipeline->result) {
        gpu_flush_start(
            &pipeline->gpu_flush, remote->connection,
            (struct span){pipeline->buffer.start, pipeline->buffer.length, pipeline->region});
        pipeline->flushing = GPU_FLUSH_STARTED;
    }
    int error = pipeline->flushing == GPU_FLUSH_STARTED ? gpu_flush_poll(&pipeline->gpu_flush) : 0;
    if (error == -EINPROGRESS) {
        chore_poll(remote->context, &pipeline->chore);
        return false;
    }
    if (error && !pipeline->result)
        pipeline->result = RY_SYSTEM_ERROR;
    return true;
}

static void advance(struct chore *chore)
{
    struct pipeline *pipeline = owner_of(chore, struct pipeline, chore);
    struct remote *remote = pipeline->remote;
    list_for_each_safe (piece, &pipeline->pieces, struct piece, of_pipeline) {
        ry_result result = RY_PENDING;
        if (piece->state == PIECE_COPYING)
            result = gpu_query(remote->context, piece->slot->copied);
        else if (piece->state == PIECE_WAITING && remote->gone)
            result = remote->gone;
        if (result != RY_PENDING)
            settle(piece, result);
        else if (piece->state == PIECE_COPYING)
            chore_poll(remote->context, chore);
    }
    while (!pipeline->result && pipeline->piece_count < PIECES_IN_FLIGHT && ask(pipeline))
        continue;
    bool over = pipeline->result || pipeline->arrived == pipeline->buffer.length;
    if (pipeline->piece_count || !over || !is_visible(pipeline))
        return;
    pipeline->finished(pipeline);
    batch_settle(remote->context);
    sink_answer(remote, &pipeline->offer, pipeline->result);
    pipeline_destroy(pipeline);
}

struct pipeline *sink_open(struct remote *remote, const struct pull_offer *offer,
                           const struct extent *buffer, pipeline_callback *finished)
{
    struct pipeline *pipeline = pipeline_create(remote, SINK, buffer, advance, finished);
    if (!pipeline) {
        sink_answer(remote, offer, RY_NO_MEMORY);
        return NULL;
    }
    pipeline->offer = *offer;
    pipeline_note(pipeline, RY_OK);
    return pipeline;
}

void sink_answer(struct remote *remote, const struct pull_offer *offer, ry_result result)
{
    const struct finish_record record = {offer->pipeline, result};
    remote_send(remote, NATIVE_FINISH, &record, sizeof record);
}

static struct piece *find_piece(struct pipeline *pipeline, uint64_t offset)
{
    list_for_each (piece, &pipeline->pieces, struct piece, of_pipeline)
        if (piece->pull.offset == offset && piece->state != PIECE_COPYING)
            return piece;
    return NULL;
}

bool sink_take_piece(struct remote *remote, const void *body, size_t size)
{
    const struct piece_record *record = body;
    struct pipeline *pipeline = pipeline_find(remote, SINK, record->sink);
    struct piece *piece = pipeline ? find_piece(pipeline, record->offset) : NULL;
    if (!piece)
        return false;
    ry_result result = result_from_wire(record->result);
    size_t length = size - sizeof *record;
    if (piece->state == PIECE_MOVING && (!result || !landing_cancel(&piece->landing)))
        return false;
    if (!result && !remote->own && length != piece->pull.length)
        return false;
    if (!result &&
        !extent_store(remote->context, &pipeline->buffer, record->offset, record + 1, length))
        result = RY_SYSTEM_ERROR;
    settle(piece, result);
    pipeline_note(pipeline, RY_OK);
    return true;
}
