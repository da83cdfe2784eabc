#include "core/native/pipeline/pipeline.h"

#include "core/native/context.h"

#include <stdlib.h>
#include <string.h>

static void answer(struct remote *remote, const struct pull_record *pull, ry_result result,
                   const void *bytes, size_t length)
{
    struct piece_record *record = remote_append(remote, NATIVE_PIECE, sizeof *record + length);
    if (!record)
        return;
    *record = (struct piece_record){pull->sink, pull->offset, result};
    if (length)
        memcpy(record + 1, bytes, length);
}

static void refuse(struct piece *piece, ry_result result)
{
    if (!piece->pipeline->result)
        piece->pipeline->result = result;
    answer(piece->pipeline->remote, &piece->pull, result, NULL, 0);
    piece_destroy(piece);
}

static void serve_in_record(struct piece *piece)
{
    struct pipeline *pipeline = piece->pipeline;
    struct remote *remote = pipeline->remote;
    struct extent part = extent_part(&pipeline->buffer, piece->pull.offset, piece->pull.length);
    const void *bytes;
    if (remote->own) {
        const struct pipeline *sink = pipeline_find(remote, SINK, piece->pull.sink);
        struct extent to = extent_part(&sink->buffer, piece->pull.offset, part.length);
        bytes = extent_copy(remote->context, &to, &part) ? "" : NULL;
    } else {
        bytes = extent_view(remote->context, &part, 0, part.length);
    }
    if (!bytes) {
        refuse(piece, RY_SYSTEM_ERROR);
        return;
    }
    answer(remote, &piece->pull, RY_OK, bytes, remote->own ? 0 : part.length);
    piece_destroy(piece);
}

/* After an error the connection is ending, which gives the pipeline its result. */
static void transferred(struct transfer *transfer, int error)
{
    (void)error;
    struct piece *piece = owner_of(transfer, struct piece, transfer);
    struct pipeline *pipeline = piece->pipeline;
    piece_destroy(piece);
    pipeline_note(pipeline, RY_OK);
}

static void start_transfer(struct piece *piece)
{
    struct remote *remote = piece->pipeline->remote;
    struct span data;
    ry_result result = remote->gone ? remote->gone : piece_span(piece, &data);
    if (result) {
        refuse(piece, result);
        return;
    }
    piece->state = PIECE_MOVING;
    remote->context->remotes.unsubmitted = true;
    if (transfer_start(&piece->transfer, remote->connection, &piece->pull.ticket, data,
                       transferred))
        piece_destroy(piece);
}

static void stage(struct piece *piece)
{
    struct pipeline *pipeline = piece->pipeline;
    ry_context *context = pipeline->remote->context;
    const char *from = pipeline->buffer.start + piece->pull.offset;
    if (!pipeline->buffer.on_device) {
        memcpy(piece->slot->bytes, from, piece->pull.length);
        start_transfer(piece);
        return;
    }
    piece->state = PIECE_COPYING;
    chore_poll(context, &pipeline->chore);
    if (!gpu_copy_staged(context, piece->slot, piece->slot->bytes, from, piece->pull.length))
        refuse(piece, RY_SYSTEM_ERROR);
}

static void serve(struct piece *piece)
{
    struct pipeline *pipeline = piece->pipeline;
    pipeline->begun = true;
    if (!piece->pull.ticket.size) {
        serve_in_record(piece);
    } else if (!pipeline->buffer.staged) {
        start_transfer(piece);
    } else if (pipeline_slot_is_free(pipeline)) {
        piece_take_slot(piece);
        stage(piece);
    }
}

static void await_copy(struct piece *piece)
{
    ry_context *context = piece->pipeline->remote->context;
    ry_result result = gpu_query(context, piece->slot->copied);
    if (result == RY_PENDING)
        chore_poll(context, &piece->pipeline->chore);
    else if (result)
        refuse(piece, result);
    else
        start_transfer(piece);
}

/* A send to this rank itself must not stall its stream, where its receive may be next. */
static void finish_from_snapshot(struct pipeline *pipeline)
{
    struct extent copy = {malloc(pipeline->buffer.length + 1), pipeline->buffer.length, false};
    if (!copy.start || !extent_copy(pipeline->remote->context, &copy, &pipeline->buffer))
        pipeline->result = copy.start ? RY_SYSTEM_ERROR : RY_NO_MEMORY;
    pipeline->snapshot = copy.start;
    pipeline->buffer = copy;
    pipeline->finished(pipeline);
    pipeline->finished = NULL;
    pipeline->request = NULL;
}

static void advance(struct chore *chore)
{
    struct pipeline *pipeline = owner_of(chore, struct pipeline, chore);
    if (pipeline->delayed && pipeline->request && !pipeline->request->delays) {
        pipeline->delayed = false;
        if (pipeline->remote->own && !pipeline->piece_count && !pipeline->ended)
            finish_from_snapshot(pipeline);
    }
    list_for_each_safe (piece, &pipeline->pieces, struct piece, of_pipeline) {
        if (piece->state == PIECE_COPYING)
            await_copy(piece);
        else if (piece->state == PIECE_WAITING && pipeline->result)
            refuse(piece, pipeline->result);
        else if (piece->state == PIECE_WAITING && !pipeline->delayed)
            serve(piece);
    }
    if (pipeline->piece_count || !(pipeline->ended || pipeline->remote->gone))
        return;
    if (pipeline->finished)
        pipeline->finished(pipeline);
    pipeline_destroy(pipeline);
}

struct pipeline *source_open(struct remote *remote, const struct extent *buffer,
                             pipeline_callback *finished, struct pull_offer *offer)
{
    struct pipeline *pipeline = pipeline_create(remote, SOURCE, buffer, advance, finished);
    if (pipeline)
        *offer = (struct pull_offer){pipeline->id, buffer->length,
                                     pipeline->buffer.staged ? OFFER_STAGED : 0};
    return pipeline;
}

static void finish_request(struct pipeline *pipeline)
{
    request_finish(pipeline->request, pipeline->result);
}

bool source_open_for(ry_request *request, struct pull_offer *offer)
{
    struct remote *remote = remote_of(request->context, request->peer);
    struct pipeline *pipeline = source_open(remote, &request->buffer, finish_request, offer);
    if (!pipeline)
        return false;
    request->pipeline = pipeline;
    pipeline->request = request;
    pipeline->delayed = request->delays;
    offer->flags |= pipeline->delayed ? OFFER_DELAYED : 0;
    return true;
}

void source_resume(struct pipeline *pipeline)
{
    pipeline_note(pipeline, RY_OK);
}

bool source_withdraw(struct pipeline *pipeline)
{
    if (pipeline->begun)
        return false;
    list_for_each_safe (piece, &pipeline->pieces, struct piece, of_pipeline)
        refuse(piece, RY_CLOSED);
    pipeline_destroy(pipeline);
    return true;
}

static size_t largest_piece(const struct pipeline *pipeline, const struct pull_record *pull)
{
    const ry_context *context = pipeline->remote->context;
    if (pipeline->remote->own)
        return SIZE_MAX;
    if (!pull->ticket.size)
        return context->eager_limit;
    size_t most = smaller(pull->ticket.size, context->endpoint->transfer_max);
    return pipeline->buffer.staged ? smaller(most, SLOT_SIZE) : most;
}

bool source_take_pull(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct pull_record *pull = body;
    struct pipeline *pipeline = pipeline_find(remote, SOURCE, pull->source);
    if (!pipeline) {
        answer(remote, pull, RY_CLOSED, NULL, 0); /* withdrawn */
        return true;
    }
    /* A piece outlives its landing by the confirmation, so the sink may be one round ahead. */
    if (!pull->length || pull->length > largest_piece(pipeline, pull) || pipeline->ended ||
        pull->offset > pipeline->buffer.length ||
        pull->length > pipeline->buffer.length - pull->offset ||
        pipeline->piece_count >= 4 * PIECES_IN_FLIGHT)
        return false;
    if (!piece_create(pipeline, pull))
        answer(remote, pull, RY_NO_MEMORY, NULL, 0);
    pipeline_note(pipeline, RY_OK);
    return true;
}

bool source_take_finish(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct finish_record *record = body;
    struct pipeline *pipeline = pipeline_find(remote, SOURCE, record->source);
    if (pipeline) {
        pipeline->ended = true;
        pipeline_note(pipeline, result_from_wire(record->result));
    }
    return true;
}
