/* A scenario's plugin and connections, and what the ranks tell each other of them. */
#include "traces/replay/scene.h"

#include <stdlib.h>
#include <string.h>

struct scene_letter {
    enum {
        LETTER_HANDLE,
        LETTER_CONNECTED,
        LETTER_ABORTED,
        LETTER_DONE
    } kind;
    uint32_t end; /* the reader's */
    char handle[SCENE_HANDLE_BYTES];
};

static const struct call_link *link_of(const struct scene *scene, const struct scene_end *end)
{
    return &scene->player->stage->job->links[end->link];
}

static void require(struct scene *scene, const char *call, ncclResult_t result)
{
    const char *warning = plugin_last_warning(scene->plugin);
    if (result != ncclSuccess)
        rank_fail(scene->player->rank, "every call of the plugin succeeds",
                  "%s gave %s on rank %d%s%s", call, plugin_result_name(result),
                  scene->player->index, *warning ? ": " : "", warning);
}

bool scene_check(struct scene *scene, struct scene_end *end, const char *call, ncclResult_t result)
{
    if (!link_of(scene, end)->aborted)
        require(scene, call, result);
    end->failed |= result != ncclSuccess;
    end->given_up |= end->failed;
    return result == ncclSuccess;
}

static void write_to_peer(struct scene *scene, const struct scene_end *end, int kind)
{
    struct scene_letter letter = {kind, (end - scene->ends) ^ 1, ""};
    memcpy(letter.handle, end->handle, sizeof letter.handle);
    rank_send(scene->player->rank, end->seat, &letter, sizeof letter);
    rank_wake(scene->player->rank, end->seat);
}

void scene_tell_done(struct scene *scene)
{
    const struct stage *stage = scene->player->stage;
    for (int i = 0; i < stage->job->rank_count; i++)
        rank_send(scene->player->rank, stage->seat_of[i], &(struct scene_letter){LETTER_DONE},
                  sizeof(struct scene_letter));
}

static void read_letter(struct scene *scene, const struct scene_letter *letter)
{
    struct scene_end *end = &scene->ends[letter->end];
    scene->ranks_done += letter->kind == LETTER_DONE;
    end->peer_connected |= letter->kind == LETTER_CONNECTED;
    end->given_up |= letter->kind == LETTER_ABORTED;
    end->has_handle |= letter->kind == LETTER_HANDLE;
    if (letter->kind == LETTER_HANDLE)
        memcpy(end->handle, letter->handle, sizeof end->handle);
}

bool scene_read_mail(struct scene *scene)
{
    const struct stage *stage = scene->player->stage;
    struct scene_letter letter;
    bool any = false;
    for (int i = 0; i < stage->job->rank_count; i++)
        for (; rank_try_receive(scene->player->rank, stage->seat_of[i], &letter, sizeof letter) > 0;
             any = true)
            read_letter(scene, &letter);
    return any;
}

void scene_listen(struct scene *scene, struct scene_end *end)
{
    if (!end->plugin.sends && !end->given_up &&
        scene_check(scene, end, "listen", plugin_end_listen(&end->plugin)))
        write_to_peer(scene, end, LETTER_HANDLE);
}

/* Where accept blocks, it is called only once the peer's connect has returned. */
bool scene_connect(struct scene *scene, struct scene_end *end)
{
    bool ready = end->plugin.sends
                     ? end->has_handle
                     : end->peer_connected || !plugin_abi_of(scene->plugin)->blocking_connect;
    bool polls = !end->plugin.comm && ready;
    ncclResult_t result = polls ? plugin_end_poll(&end->plugin) : ncclSuccess;
    if (end->plugin.comm)
        end->plugin.listener = NULL;
    if (scene_check(scene, end, end->plugin.call, result) && polls && end->plugin.comm)
        write_to_peer(scene, end, LETTER_CONNECTED);
    end->established = end->plugin.comm && end->peer_connected;
    return polls && end->plugin.comm;
}

void scene_close(struct scene *scene, struct scene_end *end, bool aborts)
{
    bool excused = end->failed || (end->given_up && link_of(scene, end)->aborted);
    for (size_t i = 0; i < scene->active_count; i++)
        excused |= scene_end_of(scene, &scene->calls[scene->active[i]]) == end;
    if (aborts || end->failed)
        write_to_peer(scene, end, LETTER_ABORTED);
    end->given_up = true;
    for (uint32_t i = 0; i < scene->next; i++)
        if (scene->acts[i].registered && scene_end_of(scene, &scene->calls[i]) == end)
            scene_deregister(scene, i);
    if (end->plugin.listener)
        require(scene, "closeListen", plugin_close_listen(scene->plugin, end->plugin.listener));
    ncclResult_t result = end->plugin.comm ? plugin_end_close(&end->plugin) : ncclSuccess;
    if (!excused)
        require(scene, end->plugin.call, result);
    end->plugin.listener = end->plugin.comm = NULL;
}

void scene_open(struct scene *scene)
{
    struct player *player = scene->player;
    const struct stage *stage = player->stage;
    struct error error;
    scene->plugin = plugin_open(player->rank, stage->options->plugin, stage->options->abi, &error);
    if (!scene->plugin)
        rank_fail(player->rank, "the plugin loads", "%s", error.text);
    require(scene, "init", plugin_init(scene->plugin, &scene->context, 1, -1));
    require(scene, "devices", plugin_devices(scene->plugin, &scene->device_count));
    if (scene->device_count < 1)
        rank_fail(player->rank, "the plugin has a device", "it reports %d", scene->device_count);
    for (int device = scene->device_count; device-- > 0;)
        require(scene, "getProperties",
                plugin_properties(scene->plugin, device, 0, &scene->properties));
    NEW_ARRAY(scene->ends, 2 * stage->job->link_count + 1);
    for (uint32_t i = 0; i < 2 * stage->job->link_count; i++) {
        const struct call_link *link = &stage->job->links[i / 2];
        struct scene_end *end = &scene->ends[i];
        int device = link->devices[i % 2] < 0 ? 0 : link->devices[i % 2] % scene->device_count;
        end->plugin =
            (struct plugin_end){scene->plugin, scene->context, device, i % 2 == 0, end->handle};
        end->link = i / 2;
        end->seat = link->ranks[!(i % 2)] < 0 ? -1 : stage->seat_of[link->ranks[!(i % 2)]];
        if (link->widest_group > scene->properties.max_recvs ||
            (link->several_tags && scene->properties.max_recvs < 2))
            rank_skip(player->rank, "the scenario's groups or tags need more than a maxRecvs of %d",
                      scene->properties.max_recvs);
    }
    rank_advanced(player->rank);
    rank_barrier(player->rank);
}

void scene_finish(struct scene *scene)
{
    struct player *player = scene->player;
    rank_barrier(player->rank);
    bool gave_up = scene->active_count;
    for (size_t i = 0; i < 2 * player->stage->job->link_count; i++) {
        struct scene_end *end = &scene->ends[i];
        gave_up |= link_of(scene, end)->aborted;
        if (end->plugin.comm || end->plugin.listener)
            scene_close(scene, end, false);
    }
    ncclResult_t result = plugin_finalize(scene->plugin, scene->context);
    if (!gave_up)
        require(scene, "finalize", result);
    plugin_close(scene->plugin);
    free(scene->ends);
}
