#include "core/native/flow.h"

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
    if (!piece->flow->result)
        piece->flow->result = result;
    answer(piece->flow->remote, &piece->pull, result, NULL, 0);
    piece_destroy(piece);
}

static void serve_in_record(struct piece *piece)
{
    struct flow *flow = piece->flow;
    struct remote *remote = flow->remote;
    struct extent part = extent_part(&flow->buffer, piece->pull.offset, piece->pull.length);
    const void *bytes;
    if (remote->own) {
        const struct flow *sink = flow_find(remote, SINK, piece->pull.sink);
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

/* After an error the connection is ending, which gives the flow its result. */
static void transferred(struct transfer *transfer, int error)
{
    (void)error;
    struct piece *piece = owner_of(transfer, struct piece, transfer);
    struct flow *flow = piece->flow;
    piece_destroy(piece);
    flow_note(flow, RY_OK);
}

static void start_transfer(struct piece *piece)
{
    struct remote *remote = piece->flow->remote;
    struct span data;
    ry_result result = remote->gone ? remote->gone : piece_span(piece, &data);
    if (result) {
        refuse(piece, result);
        return;
    }
    piece->state = PIECE_MOVING;
    remote->context->unsubmitted = true;
    if (transfer_start(&piece->transfer, remote->connection, &piece->pull.ticket, data,
                       transferred))
        piece_destroy(piece);
}

static void serve(struct piece *piece)
{
    struct flow *flow = piece->flow;
    ry_context *context = flow->remote->context;
    flow->begun = true;
    if (!piece->pull.ticket.size) {
        serve_in_record(piece);
    } else if (!extent_is_staged(context, &flow->buffer)) {
        start_transfer(piece);
    } else if (flow_stage_is_free(flow)) {
        piece_take_stage(piece);
        piece->state = PIECE_COPYING;
        chore_poll(context, &flow->chore);
        if (!gpu_copy_staged(context, piece->stage, piece->stage->bytes,
                             flow->buffer.start + piece->pull.offset, piece->pull.length))
            refuse(piece, RY_SYSTEM_ERROR);
    }
}

static void await_copy(struct piece *piece)
{
    ry_context *context = piece->flow->remote->context;
    ry_result result = gpu_query(context, piece->stage->copied);
    if (result == RY_PENDING)
        chore_poll(context, &piece->flow->chore);
    else if (result)
        refuse(piece, result);
    else
        start_transfer(piece);
}

/* A send to this rank itself must not stall its stream, where its receive may be next. */
static void finish_from_snapshot(struct flow *flow)
{
    struct extent copy = {malloc(flow->buffer.length + 1), flow->buffer.length, false};
    if (!copy.start || !extent_copy(flow->remote->context, &copy, &flow->buffer))
        flow->result = copy.start ? RY_SYSTEM_ERROR : RY_NO_MEMORY;
    flow->snapshot = copy.start;
    flow->buffer = copy;
    flow->finished(flow);
    flow->finished = NULL;
    flow->request = NULL;
}

static void advance(struct chore *chore)
{
    struct flow *flow = owner_of(chore, struct flow, chore);
    if (flow->delayed && flow->request && !flow->request->delays) {
        flow->delayed = false;
        if (flow->remote->own && !flow->piece_count && !flow->ended)
            finish_from_snapshot(flow);
    }
    list_for_each_safe (piece, &flow->pieces, struct piece, of_flow) {
        if (piece->state == PIECE_COPYING)
            await_copy(piece);
        else if (piece->state == PIECE_WAITING && flow->result)
            refuse(piece, flow->result);
        else if (piece->state == PIECE_WAITING && !flow->delayed)
            serve(piece);
    }
    if (flow->piece_count || !(flow->ended || flow->remote->gone))
        return;
    if (flow->finished)
        flow->finished(flow);
    flow_destroy(flow);
}

struct flow *source_open(struct remote *remote, const struct extent *buffer,
                         flow_callback *finished, struct offer *offer)
{
    struct flow *flow = flow_create(remote, SOURCE, buffer, advance, finished);
    if (flow)
        *offer = (struct offer){flow->id, buffer->length,
                                extent_is_staged(remote->context, buffer) ? OFFER_STAGED : 0};
    return flow;
}

static void finish_request(struct flow *flow)
{
    request_finish(flow->request, flow->result);
}

bool source_open_for(ry_request *request, struct offer *offer)
{
    struct remote *remote = &request->context->remotes[request->peer];
    struct flow *flow = source_open(remote, &request->buffer, finish_request, offer);
    if (!flow)
        return false;
    request->flow = flow;
    flow->request = request;
    flow->delayed = request->delays;
    offer->flags |= flow->delayed ? OFFER_DELAYED : 0;
    return true;
}

void source_resume(struct flow *flow)
{
    flow_note(flow, RY_OK);
}

bool source_withdraw(struct flow *flow)
{
    if (flow->begun)
        return false;
    list_for_each_safe (piece, &flow->pieces, struct piece, of_flow)
        refuse(piece, RY_CLOSED);
    flow_destroy(flow);
    return true;
}

static size_t largest_piece(const struct flow *flow, const struct pull_record *pull)
{
    const ry_context *context = flow->remote->context;
    if (flow->remote->own)
        return SIZE_MAX;
    if (!pull->ticket.size)
        return context->eager_limit;
    size_t most = smaller(pull->ticket.size, context->endpoint->transfer_max);
    return extent_is_staged(context, &flow->buffer) ? smaller(most, STAGE_SIZE) : most;
}

bool source_take_pull(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct pull_record *pull = body;
    struct flow *flow = flow_find(remote, SOURCE, pull->source);
    if (!flow) {
        answer(remote, pull, RY_CLOSED, NULL, 0); /* withdrawn */
        return true;
    }
    /* A piece outlives its landing by the confirmation, so the sink may be one round ahead. */
    if (!pull->length || pull->length > largest_piece(flow, pull) || flow->ended ||
        pull->offset > flow->buffer.length || pull->length > flow->buffer.length - pull->offset ||
        flow->piece_count >= 4 * PIECES_IN_FLIGHT)
        return false;
    if (!piece_create(flow, pull))
        answer(remote, pull, RY_NO_MEMORY, NULL, 0);
    flow_note(flow, RY_OK);
    return true;
}

bool source_take_finish(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct finish_record *record = body;
    struct flow *flow = flow_find(remote, SOURCE, record->source);
    if (flow) {
        flow->ended = true;
        flow_note(flow, result_from_wire(record->result));
    }
    return true;
}
