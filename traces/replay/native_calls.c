/*
 * Plays a rank's recorded calls of the native API, in order. Races end as they did in the trace: a
 * wildcard names the sender that it had, and what was cancelled gets a tag that nothing matches.
 */
#include "traces/replay/player.h"

#include "common/units.h"
#include "harness/native_api.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#define UNSENT_TAG RY_TAG_MAX
#define UNWANTED_TAG (RY_TAG_MAX - 1)
#define SET_UP_NS RY_SECONDS(60)

enum {
    CHECK_TAG,
    CHECKED_TAG
};

struct pending {
    struct performer *performer;
    ry_request *request; /* kept only for a call that is cancelled later */
    char *buffer;
    uint64_t posted_ns;
    bool finished;
};

struct performer {
    struct player *player;
    struct native_api api;
    ry_context *context;
    ry_comm *comm;
    ry_window *window;
    char *window_base;
    struct pending *calls;
    int open_groups;
    uint64_t completions;

    /* For the checks of full laps, which must pass the trace's open groups and its tags. */
    ry_comm *checking;
    struct lap asked;
    ry_request *asking;
    uint64_t checks_done;
    size_t laps_done;
};

static void require(struct performer *performer, const char *call, ry_result result)
{
    if (result != RY_OK)
        rank_fail(performer->player->rank, "every call of the native API succeeds",
                  "ry_%s gave %s on rank %d: %s", call, performer->api.result_name(result),
                  performer->player->index, performer->api.last_error());
}

static char *buffer_new(struct player *player, uint64_t bytes)
{
    if (player->painter.memory == RANK_HOST)
        return store_zeroed(bytes, 1);
    return rank_alloc(player->rank, RANK_DEVICE, MAX(bytes, 1));
}

static void buffer_free(struct player *player, char *buffer, uint64_t bytes)
{
    if (player->painter.memory == RANK_HOST)
        free(buffer);
    else if (buffer)
        rank_free(player->rank, RANK_DEVICE, buffer, MAX(bytes, 1));
}

static void check_outcome(struct performer *performer, const struct call *call,
                          const ry_status *status, const char *buffer)
{
    struct player *player = performer->player;
    bool receives = call->op == TRACE_RECV && !call->cancelled;
    ry_result wanted = call->cancelled                           ? RY_CANCELLED
                       : receives && call->message > call->bytes ? RY_TRUNCATED
                                                                 : RY_OK;
    if (status->result != wanted || (receives && status->length != call->message))
        rank_fail(player->rank, "each call ends as it did in the trace",
                  "%s %" PRId64 " on rank %d ended with %s and %zu bytes, not %s and %" PRIu64,
                  trace_op_name(call->op), call->id, player->index,
                  performer->api.result_name(status->result), status->length,
                  performer->api.result_name(wanted), receives ? call->message : call->bytes);
    if (wanted != RY_OK || (!receives && call->op != TRACE_GET))
        return;
    uint64_t length = receives ? call->message : call->bytes;
    uint64_t wrong =
        painter_check(&player->painter, buffer, length, receives ? call->key : (uint64_t)call->peer,
                      receives ? 0 : WINDOW_SIGNAL_BYTES);
    if (wrong < length)
        rank_fail(player->rank, "every byte arrives as it was sent",
                  "%s %" PRId64 " on rank %d, from rank %d, is wrong from byte %" PRIu64
                  " of %" PRIu64,
                  trace_op_name(call->op), call->id, player->index, call->peer, wrong, length);
}

static void completed(const ry_status *status, void *argument)
{
    struct pending *pending = argument;
    struct performer *performer = pending->performer;
    struct player *player = performer->player;
    uint32_t position = pending - performer->calls;
    const struct call *call = &player->part->calls[position];
    check_outcome(performer, call, status, pending->buffer);
    buffer_free(player, pending->buffer, call->bytes);
    pending->finished = true;
    performer->completions++;
    if (player->stage->options->timeline)
        player_tell(player,
                    (struct player_report){PLAYED_CALL, position, pending->posted_ns,
                                           rank_now_ns(player->rank) - pending->posted_ns, 0, 0});
}

static const struct window_layout *layout_of(const struct player *player)
{
    return &player->stage->windows.layouts[player->index];
}

static void check_lap(struct performer *performer, const struct lap *lap)
{
    struct player *player = performer->player;
    uint64_t wrong = painter_check(&player->painter, performer->window_base + lap->offset,
                                   lap->bytes, lap->key, lap->offset);
    if (wrong < lap->bytes)
        rank_fail(player->rank, "every byte arrives as it was sent",
                  "the puts from rank %d to rank %d are wrong from byte %" PRIu64 " of %" PRIu64
                  ", in lap %" PRIu64,
                  lap->origin, lap->target, wrong, lap->bytes, lap->key - lap->target + 1);
}

/* Checks the lap that an origin has asked about, if one has, and lets that origin go on. */
static void serve_checks(struct performer *performer)
{
    const struct native_api *api = &performer->api;
    if (performer->checks_done == layout_of(performer->player)->checks)
        return;
    if (!performer->asking)
        require(performer, "recv",
                api->recv(performer->checking, &performer->asked, sizeof performer->asked,
                          RY_ANY_SOURCE, CHECK_TAG, NULL, &performer->asking));
    ry_result result = api->test(performer->checking, performer->asking, NULL);
    if (result == RY_PENDING)
        return;
    require(performer, "test", result);
    require(performer, "request_release", api->request_release(performer->asking));
    performer->asking = NULL;
    check_lap(performer, &performer->asked);
    require(
        performer, "send",
        api->send(performer->checking, NULL, 0, performer->asked.origin, CHECKED_TAG, NULL, NULL));
    performer->checks_done++;
    performer->completions++;
}

/* One round of waiting. True when it is time to say what for. */
static bool drive(struct performer *performer)
{
    uint64_t before = performer->completions;
    require(performer, "progress", performer->api.progress(performer->comm));
    if (performer->checking) {
        require(performer, "progress", performer->api.progress(performer->checking));
        serve_checks(performer);
    }
    if (performer->completions == before)
        return player_idle(performer->player, UINT64_MAX);
    player_advanced(performer->player);
    return false;
}

static void await_request(struct performer *performer, const char *call, ry_request *request,
                          int peer)
{
    ry_result result;
    while ((result = performer->api.request_status(request, NULL)) == RY_PENDING)
        if (drive(performer))
            rank_waiting(performer->player->rank, peer, "a %s, to have its puts checked", call);
    require(performer, call, result);
    require(performer, "request_release", performer->api.request_release(request));
    player_advanced(performer->player);
}

static void have_full_laps_checked(struct performer *performer, uint32_t position)
{
    const struct native_api *api = &performer->api;
    const struct window_layout *layout = layout_of(performer->player);
    for (; performer->laps_done < layout->full_laps.count; performer->laps_done++) {
        const struct lap *lap = &layout->full_laps.items[performer->laps_done];
        ry_request *request;
        if (lap->checked_before != position)
            return;
        require(performer, "flush", api->flush(performer->comm, lap->target, NULL, &request));
        await_request(performer, "flush", request, lap->target);
        require(
            performer, "send",
            api->send(performer->checking, lap, sizeof *lap, lap->target, CHECK_TAG, NULL, NULL));
        require(performer, "recv",
                api->recv(performer->checking, NULL, 0, lap->target, CHECKED_TAG, NULL, &request));
        await_request(performer, "recv", request, lap->target);
    }
}

static void await(struct performer *performer, uint32_t position)
{
    struct player *player = performer->player;
    const struct call *call = &player->part->calls[position];
    while (!performer->calls[position].finished)
        if (drive(performer))
            rank_waiting(player->rank, call->peer, "%s %" PRId64 " of %" PRIu64 " bytes",
                         trace_op_name(call->op), call->id, call->bytes);
}

static ry_result post_transfer(struct performer *performer, uint32_t position,
                               const ry_options *options)
{
    struct player *player = performer->player;
    const struct native_api *api = &performer->api;
    const struct call *call = &player->part->calls[position];
    struct pending *pending = &performer->calls[position];
    char *buffer = pending->buffer = buffer_new(player, call->bytes);
    ry_request **request = &pending->request;
    if (call->op == TRACE_RECV)
        return api->recv(performer->comm, buffer, call->bytes, call->peer,
                         call->cancelled ? UNSENT_TAG : call->tag, options, request);
    if (!call->cancelled)
        player_count_send(player, 0, call->bytes);
    if (call->op == TRACE_SEND) {
        painter_fill(&player->painter, buffer, call->bytes, call->key, 0);
        return api->send(performer->comm, buffer, call->bytes, call->peer,
                         call->cancelled ? UNWANTED_TAG : call->tag, options, request);
    }
    if (call->op == TRACE_GET)
        return api->get(performer->comm, buffer, call->bytes, performer->window, call->peer,
                        WINDOW_SIGNAL_BYTES, options, request);
    struct window_place place = layout_of(player)->places[position];
    painter_fill(&player->painter, buffer, call->bytes, place.key, place.offset);
    return api->put(performer->comm, buffer, call->bytes, performer->window, call->peer,
                    place.offset, options, request);
}

static ry_result post(struct performer *performer, uint32_t position)
{
    const struct native_api *api = &performer->api;
    const struct call *call = &performer->player->part->calls[position];
    struct pending *pending = &performer->calls[position];
    const ry_options *options = RY_OPTIONS(.callback = completed, .argument = pending);
    pending->posted_ns = rank_now_ns(performer->player->rank);
    pending->finished = call->op == TRACE_FENCE;
    switch (call->op) {
    case TRACE_FENCE:
        return api->fence(performer->comm, call->peer);
    case TRACE_FLUSH:
        return api->flush(performer->comm, call->peer, options, NULL);
    case TRACE_BARRIER:
        return api->barrier(performer->comm, options, NULL);
    case TRACE_SIGNAL:
        return api->signal(performer->comm, performer->window, call->peer, 0, 1, options, NULL);
    default:
        return post_transfer(performer, position, options);
    }
}

/* Only a receive, or a send held by a group, is sure to be cancelled again. */
static bool is_played(const struct performer *performer, const struct call *call)
{
    bool cancellable = call->op == TRACE_RECV || (call->op == TRACE_SEND && performer->open_groups);
    return !call->left_out && (!call->cancelled || (cancellable && call->has_cancel));
}

static void cancel(struct performer *performer, uint32_t position)
{
    const struct call *call = &performer->player->part->calls[position];
    struct pending *pending = &performer->calls[position];
    if (!call->cancelled && call->op == TRACE_RECV)
        await(performer, position);
    if (!pending->request || (!call->cancelled && !pending->finished))
        return;
    ry_result result = performer->api.cancel(pending->request);
    if (result != (call->cancelled ? RY_OK : RY_TOO_LATE))
        rank_fail(performer->player->rank, "a cancel has the outcome that it had in the trace",
                  "cancelling %s %" PRId64 " on rank %d gave %s", trace_op_name(call->op), call->id,
                  performer->player->index, performer->api.result_name(result));
}

static void play_operation(struct performer *performer, uint32_t position)
{
    const struct job_rank *part = performer->player->part;
    const struct call *call = &part->calls[position];
    struct pending *pending = &performer->calls[position];
    for (uint32_t i = 0; i < call->after_count; i++)
        await(performer, part->after[call->first_after + i]);
    if (!is_played(performer, call))
        return;
    require(performer, trace_op_name(call->op), post(performer, position));
    if (!call->has_cancel) {
        require(performer, "request_release", performer->api.request_release(pending->request));
        pending->request = NULL;
    }
}

static void end_group(struct performer *performer)
{
    if (!performer->open_groups)
        return;
    performer->open_groups--;
    require(performer, "group_end", performer->api.group_end(performer->comm));
}

static void play(struct performer *performer)
{
    const struct job_rank *part = performer->player->part;
    for (uint32_t i = 0; i < part->call_count; i++) {
        performer->calls[i] = (struct pending){.performer = performer, .finished = true};
        have_full_laps_checked(performer, i);
        switch (part->calls[i].kind) {
        case CALL_OPERATION:
            play_operation(performer, i);
            break;
        case CALL_CANCEL:
            cancel(performer, part->calls[i].target);
            break;
        case CALL_GROUP_START:
            performer->open_groups++;
            require(performer, "group_start", performer->api.group_start(performer->comm));
            break;
        case CALL_GROUP_END:
            end_group(performer);
            break;
        }
    }
    while (performer->open_groups)
        end_group(performer);
    for (uint32_t i = 0; i < part->call_count; i++)
        await(performer, i);
}

static uint64_t window_bytes(const struct player *player)
{
    return WINDOW_SIGNAL_BYTES + layout_of(player)->readable + layout_of(player)->writable;
}

static void open_window(struct performer *performer)
{
    static const char zeros[WINDOW_SIGNAL_BYTES];
    struct player *player = performer->player;
    char *base = performer->window_base = buffer_new(player, window_bytes(player));
    rank_write(player->rank, player->painter.memory, base, zeros, sizeof zeros);
    painter_fill(&player->painter, base + WINDOW_SIGNAL_BYTES, layout_of(player)->readable,
                 player->index, WINDOW_SIGNAL_BYTES);
    require(performer, "window_create",
            performer->api.window_create(performer->comm, base, window_bytes(player), SET_UP_NS,
                                         &performer->window));
}

static void check_window(struct performer *performer)
{
    struct player *player = performer->player;
    const struct window_layout *layout = layout_of(player);
    uint64_t signals;
    for (size_t i = 0; i < layout->last_laps.count; i++)
        check_lap(performer, &layout->last_laps.items[i]);
    rank_read(player->rank, player->painter.memory, &signals, performer->window_base,
              sizeof signals);
    if (signals != layout->signals)
        rank_fail(player->rank, "every signal arrives once", "rank %d has %" PRIu64 " of %" PRIu64,
                  player->index, signals, layout->signals);
}

/* Unlike the world's barrier, this one keeps serving the peers, and it flushes the puts. */
static void meet(struct performer *performer)
{
    rank_waiting(performer->player->rank, -1, "the other ranks, at a barrier");
    require(performer, "barrier",
            performer->api.barrier(performer->comm, RY_OPTIONS(.flags = RY_BLOCKING), NULL));
    rank_advanced(performer->player->rank);
}

void play_native_calls(struct player *player)
{
    struct performer performer = {.player = player};
    struct native_api *api = &performer.api;
    NEW_ARRAY(performer.calls, player->part->call_count);
    native_api_open(player->rank, api);
    ry_context_options options = native_context_options(player->rank);
    options.flags |= player->painter.memory == RANK_HOST ? RY_CONTEXT_HOST_ONLY : 0;
    require(&performer, "context_create", api->context_create(&options, &performer.context));
    require(&performer, "comm_create", api->comm_create(performer.context, &performer.comm));
    if (player->stage->windows.needed)
        open_window(&performer);
    if (player->stage->windows.checks)
        require(&performer, "comm_create",
                api->comm_create(performer.context, &performer.checking));
    meet(&performer);

    uint64_t start_ns = rank_now_ns(player->rank);
    play(&performer);
    player_tell(player, (struct player_report){PLAYED_RUN, 0, start_ns,
                                               rank_now_ns(player->rank) - start_ns, 0, 0});

    while (performer.checks_done < layout_of(player)->checks)
        if (drive(&performer))
            rank_waiting(player->rank, -1, "more puts to check");
    meet(&performer);
    if (performer.window)
        check_window(&performer);
    require(&performer, "context_close", api->context_close(performer.context, SET_UP_NS));
    require(&performer, "context_destroy", api->context_destroy(performer.context));
    native_api_close(player->rank, api);
    buffer_free(player, performer.window_base, window_bytes(player));
    free(performer.calls);
}
