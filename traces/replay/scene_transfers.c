/* A scenario's memory, sends and receives. */
#include "traces/replay/scene.h"

#include <inttypes.h>
#include <sys/param.h>

/* The buffers of one request. */
struct scene_request {
    int count;
    uint32_t positions[PLUGIN_MAX_GROUP];
    void *buffers[PLUGIN_MAX_GROUP], *mhandles[PLUGIN_MAX_GROUP];
    size_t rooms[PLUGIN_MAX_GROUP];
    int tags[PLUGIN_MAX_GROUP], sizes[PLUGIN_MAX_GROUP];
};

static uint32_t owner_of(const struct scene *scene, uint32_t position)
{
    uint32_t region = scene_step_of(scene, &scene->calls[position])->region;
    return region == NO_INDEX ? position : region;
}

static enum rank_memory memory_of(const struct scene *scene, uint32_t position)
{
    const struct call_step *step = scene_step_of(scene, &scene->calls[owner_of(scene, position)]);
    const struct replay_options *options = scene->player->stage->options;
    return (step->on_gpu && !options->on_host) || options->on_gpu ? RANK_DEVICE : RANK_HOST;
}

void scene_register(struct scene *scene, uint32_t position)
{
    struct player *player = scene->player;
    struct act *act = &scene->acts[position];
    struct scene_end *end = scene_end_of(scene, &scene->calls[position]);
    size_t size = MAX(scene->calls[position].bytes, 1);
    bool on_gpu = memory_of(scene, position) == RANK_DEVICE;
    if (end->given_up)
        return;
    if (on_gpu && !(scene->properties.ptr_support & NCCL_PTR_CUDA))
        rank_skip(player->rank, "%s does not take GPU buffers here; use --memory host",
                  plugin_name(scene->plugin));
    if (on_gpu && !player->painter.scratch)
        painter_open(&player->painter, player->painter.pattern, player->rank, true);
    act->memory = rank_alloc(player->rank, memory_of(scene, position), size);
    act->registered =
        scene_check(scene, end, "regMr",
                    plugin_register(scene->plugin, end->plugin.comm, act->memory, size,
                                    on_gpu ? NCCL_PTR_CUDA : NCCL_PTR_HOST, &act->mhandle));
}

/* Memory that an abort leaves with the plugin stays mapped. */
void scene_deregister(struct scene *scene, uint32_t position)
{
    struct act *act = &scene->acts[position];
    struct scene_end *end = scene_end_of(scene, &scene->calls[position]);
    if (!act->registered)
        return;
    act->registered = false;
    scene_check(scene, end, "deregMr",
                plugin_deregister(scene->plugin, end->plugin.comm, act->mhandle));
    if (!end->given_up)
        rank_free(scene->player->rank, memory_of(scene, position), act->memory,
                  MAX(scene->calls[position].bytes, 1));
}

static void gather(const struct scene *scene, uint32_t head, struct scene_request *request)
{
    request->count = request->tags[0] = request->rooms[0] = 0;
    request->buffers[0] = request->mhandles[0] = NULL;
    for (uint32_t at = head; at < scene->player->part->call_count && scene->acts[at].head == head &&
                             request->count < PLUGIN_MAX_GROUP;
         at++) {
        const struct call *call = &scene->calls[at];
        const struct act *owner = &scene->acts[owner_of(scene, at)];
        if (call->left_out)
            continue;
        int i = request->count++;
        request->positions[i] = at;
        request->buffers[i] =
            owner->memory ? owner->memory + scene_step_of(scene, call)->offset : NULL;
        request->mhandles[i] = owner->mhandle;
        request->rooms[i] = call->bytes;
        request->tags[i] = (int)call->tag;
        request->sizes[i] = -1;
    }
}

static bool overlap(const struct scene_request *one, const struct scene_request *other)
{
    for (int i = 0; i < one->count; i++)
        for (int j = 0; j < other->count; j++)
            if ((uintptr_t)one->buffers[i] < (uintptr_t)other->buffers[j] + other->rooms[j] &&
                (uintptr_t)other->buffers[j] < (uintptr_t)one->buffers[i] + one->rooms[i] &&
                one->buffers[i])
                return true;
    return false;
}

/* Not before the one in front, beyond the requests that a plugin must hold, or in memory in use. */
static bool may_post(const struct scene *scene, uint32_t head, const struct scene_request *request)
{
    int held = 0;
    for (uint32_t at = scene->acts[head].previous;
         at != NO_INDEX && scene->acts[at].state != ACT_OVER; at = scene->acts[at].previous)
        if (scene->acts[at].state < ACT_POSTED ||
            ++held == plugin_abi_of(scene->plugin)->max_requests)
            return false;
    struct scene_request other;
    for (size_t i = 0; !scene->acts[head].filled && scene->active[i] != head; i++) {
        gather(scene, scene->active[i], &other);
        if (scene->acts[scene->active[i]].state != ACT_OVER && overlap(request, &other))
            return false;
    }
    return true;
}

static struct painter painter_for(const struct scene *scene, uint32_t position)
{
    struct painter painter = scene->player->painter;
    painter.memory = memory_of(scene, position);
    return painter;
}

static bool prepare(struct scene *scene, uint32_t head, struct scene_request *request)
{
    const struct call *call = &scene->calls[head];
    for (int i = 0; i < request->count; i++)
        if (owner_of(scene, request->positions[i]) == request->positions[i])
            scene_register(scene, request->positions[i]);
    if (scene_end_of(scene, call)->given_up)
        return false;
    gather(scene, head, request);
    struct painter painter = painter_for(scene, head);
    if (call->op == TRACE_SEND)
        painter_fill(&painter, request->buffers[0], call->bytes, call->key, 0);
    return scene->acts[head].filled = true;
}

static bool post(struct scene *scene, uint32_t head, struct scene_request *request)
{
    struct act *act = &scene->acts[head];
    struct scene_end *end = scene_end_of(scene, &scene->calls[head]);
    bool sends = end->plugin.sends;
    if (!may_post(scene, head, request) || (!act->filled && !prepare(scene, head, request)))
        return false;
    ncclResult_t result =
        sends
            ? plugin_isend(scene->plugin, end->plugin.comm, request->buffers[0], request->rooms[0],
                           request->tags[0], request->mhandles[0], &act->request)
            : plugin_irecv(scene->plugin, end->plugin.comm, request->count, request->buffers,
                           request->rooms, request->tags, request->mhandles, &act->request);
    if (!scene_check(scene, end, sends ? "isend" : "irecv", result) || !act->request)
        return false;
    if (sends)
        player_count_send(scene->player, end->plugin.device, request->rooms[0]);
    act->state = ACT_POSTED;
    return true;
}

/* Whether a flush is now pending. */
static bool check_sizes_and_flush(struct scene *scene, uint32_t head, struct scene_request *request)
{
    struct act *act = &scene->acts[head];
    struct scene_end *end = scene_end_of(scene, &scene->calls[head]);
    bool flushes = false;
    for (int i = 0; i < request->count; i++) {
        const struct call *call = &scene->calls[request->positions[i]];
        if (act->awaited && (uint64_t)request->sizes[i] != call->message)
            rank_fail(scene->player->rank, "a receive reports the length that was sent",
                      "call %" PRId64 " of rank %d reports %d bytes, not %" PRIu64, call->id,
                      scene->player->index, request->sizes[i], call->message);
        flushes |= request->sizes[i] > 0 && memory_of(scene, request->positions[i]) == RANK_DEVICE;
    }
    act->request = NULL;
    if (flushes)
        scene_check(scene, end, "iflush",
                    plugin_iflush(scene->plugin, end->plugin.comm, request->count, request->buffers,
                                  request->sizes, request->mhandles, &act->request));
    act->state = ACT_FLUSHING;
    return act->request || end->given_up;
}

static void conclude(struct scene *scene, uint32_t position, const char *buffer)
{
    const struct call *call = &scene->calls[position];
    struct painter painter = painter_for(scene, position);
    uint64_t length = call->op == TRACE_RECV ? call->message : 0;
    uint64_t wrong = painter_check(&painter, buffer, length, call->key, 0);
    if (wrong < length)
        rank_fail(scene->player->rank, "every byte arrives as it was sent",
                  "call %" PRId64 " of rank %d is wrong from byte %" PRIu64 " of %" PRIu64,
                  call->id, scene->player->index, wrong, length);
    if (owner_of(scene, position) == position)
        scene_deregister(scene, position);
}

bool scene_transfer(struct scene *scene, uint32_t head)
{
    struct act *act = &scene->acts[head];
    struct scene_end *end = scene_end_of(scene, &scene->calls[head]);
    struct scene_request request;
    gather(scene, head, &request);
    if (act->state == ACT_ISSUED)
        return post(scene, head, &request);
    int done = 0;
    bool flushing = act->state == ACT_FLUSHING;
    if ((act->previous != NO_INDEX && scene->acts[act->previous].state != ACT_OVER) ||
        !scene_check(
            scene, end, "test",
            plugin_test(scene->plugin, act->request, &done, flushing ? NULL : request.sizes)) ||
        !done)
        return false;
    if (!end->plugin.sends && !flushing && check_sizes_and_flush(scene, head, &request))
        return true;
    for (int i = 0; i < request.count; i++)
        conclude(scene, request.positions[i], request.buffers[i]);
    act->state = ACT_OVER;
    return true;
}
