#include "core/native/flow.h"

#include "core/native/context.h"

static void settle(struct piece *piece, ry_result result)
{
    struct flow *flow = piece->flow;
    if (!result)
        flow->arrived += piece->pull.length;
    else if (!flow->result)
        flow->result = result;
    piece_destroy(piece);
}

static void landed(struct landing *landing, int error, size_t size)
{
    struct piece *piece = owner_of(landing, struct piece, landing);
    struct flow *flow = piece->flow;
    struct remote *remote = flow->remote;
    if (!error && size != piece->pull.length)
        remote_abort(remote, "it sent a piece of the wrong length");
    if (error || size != piece->pull.length) {
        piece_destroy(piece); /* the connection is ending, which gives the flow its result */
    } else if (!piece->stage) {
        if (flow->buffer.on_device)
            flow->flushing = FLUSH_NEEDED;
        settle(piece, RY_OK);
    } else if (gpu_copy_staged(remote->context, piece->stage,
                               flow->buffer.start + piece->pull.offset, piece->stage->bytes,
                               size)) {
        piece->state = PIECE_COPYING;
    } else {
        settle(piece, RY_SYSTEM_ERROR);
    }
    flow_note(flow, RY_OK);
    engine_run_chores(remote->context);
}

/* A source that waits for its stream is asked for a record's worth first, so that no stage is held
 * for it meanwhile. 0: nothing can be asked for now. */
static size_t next_length(const struct flow *flow, bool staged)
{
    const ry_context *context = flow->remote->context;
    size_t left = flow->buffer.length - flow->asked;
    if (flow->remote->own)
        return left;
    if (staged && flow->offer.flags & OFFER_DELAYED && !flow->arrived)
        return flow->asked ? 0 : smaller(left, context->eager_limit);
    bool small = staged || flow->offer.flags & OFFER_STAGED;
    return smaller(left, smaller(small ? STAGE_SIZE : SIZE_MAX, context->endpoint->transfer_max));
}

static bool ask(struct flow *flow)
{
    struct remote *remote = flow->remote;
    bool staged = extent_is_staged(remote->context, &flow->buffer);
    const struct pull_record pull = {.source = flow->offer.flow,
                                     .sink = flow->id,
                                     .offset = flow->asked,
                                     .length = next_length(flow, staged)};
    bool lands = !remote->own && pull.length > remote->context->eager_limit;
    if (!pull.length || (lands && staged && !flow_stage_is_free(flow)))
        return false;
    struct piece *piece = piece_create(flow, &pull);
    if (!piece) {
        flow->result = RY_NO_MEMORY;
        return false;
    }
    if (lands) {
        struct span span;
        if (staged)
            piece_take_stage(piece);
        ry_result result = piece_span(piece, &span);
        if (result ||
            landing_open(&piece->landing, remote->connection, span, landed, &piece->pull.ticket)) {
            settle(piece, result ? result : RY_PEER_LOST);
            return false;
        }
        piece->state = PIECE_MOVING;
    }
    flow->asked += pull.length;
    return remote_send(remote, NATIVE_PULL, &piece->pull, sizeof piece->pull);
}

/* Bytes that a NIC wrote into GPU memory count only once a kernel would see them. */
static bool is_visible(struct flow *flow)
{
    struct remote *remote = flow->remote;
    if (flow->flushing == FLUSH_NEEDED && !flow->result) {
        flush_start(&flow->flush, remote->connection,
                    (struct span){flow->buffer.start, flow->buffer.length, flow->region});
        flow->flushing = FLUSH_STARTED;
    }
    int error = flow->flushing == FLUSH_STARTED ? flush_poll(&flow->flush) : 0;
    if (error == -EINPROGRESS) {
        chore_poll(remote->context, &flow->chore);
        return false;
    }
    if (error && !flow->result)
        flow->result = RY_SYSTEM_ERROR;
    return true;
}

static void advance(struct chore *chore)
{
    struct flow *flow = owner_of(chore, struct flow, chore);
    struct remote *remote = flow->remote;
    list_for_each_safe (piece, &flow->pieces, struct piece, of_flow) {
        ry_result result = RY_PENDING;
        if (piece->state == PIECE_COPYING)
            result = gpu_query(remote->context, piece->stage->copied);
        else if (piece->state == PIECE_WAITING && remote->gone)
            result = remote->gone;
        if (result != RY_PENDING)
            settle(piece, result);
        else if (piece->state == PIECE_COPYING)
            chore_poll(remote->context, chore);
    }
    while (!flow->result && flow->piece_count < PIECES_IN_FLIGHT && ask(flow))
        continue;
    bool over = flow->result || flow->arrived == flow->buffer.length;
    if (flow->piece_count || !over || !is_visible(flow))
        return;
    flow->finished(flow);
    batch_settle(remote->context);
    sink_answer(remote, &flow->offer, flow->result);
    flow_destroy(flow);
}

struct flow *sink_open(struct remote *remote, const struct offer *offer,
                       const struct extent *buffer, flow_callback *finished)
{
    struct flow *flow = flow_create(remote, SINK, buffer, advance, finished);
    if (!flow) {
        sink_answer(remote, offer, RY_NO_MEMORY);
        return NULL;
    }
    flow->offer = *offer;
    flow_note(flow, RY_OK);
    return flow;
}

void sink_answer(struct remote *remote, const struct offer *offer, ry_result result)
{
    const struct finish_record record = {offer->flow, result};
    remote_send(remote, NATIVE_FINISH, &record, sizeof record);
}

static struct piece *find_piece(struct flow *flow, uint64_t offset)
{
    list_for_each (piece, &flow->pieces, struct piece, of_flow)
        if (piece->pull.offset == offset && piece->state != PIECE_COPYING)
            return piece;
    return NULL;
}

bool sink_take_piece(struct remote *remote, const void *body, size_t size)
{
    const struct piece_record *record = body;
    struct flow *flow = flow_find(remote, SINK, record->sink);
    struct piece *piece = flow ? find_piece(flow, record->offset) : NULL;
    if (!piece)
        return false;
    ry_result result = result_from_wire(record->result);
    size_t length = size - sizeof *record;
    if (piece->state == PIECE_MOVING && (!result || !landing_cancel(&piece->landing)))
        return false;
    if (!result && !remote->own && length != piece->pull.length)
        return false;
    if (!result &&
        !extent_store(remote->context, &flow->buffer, record->offset, record + 1, length))
        result = RY_SYSTEM_ERROR;
    settle(piece, result);
    flow_note(flow, RY_OK);
    return true;
}
