/* Plays a rank's part of a scenario: calls of a plugin among which connections come and go. They
 * are issued strictly in order, and those that take time go on while later ones are issued. */
#include "traces/replay/scene.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

static bool is_over(const struct scene *scene, uint32_t position)
{
    return scene->calls[position].left_out || scene->acts[position].state == ACT_OVER;
}

/* Whether a transfer on that connection is still to finish, in that region if one is given. */
static bool is_in_use(const struct scene *scene, const struct call *call, uint32_t region)
{
    for (size_t i = 0; i < scene->active_count; i++) {
        const struct call *other = &scene->calls[scene->active[i]];
        if (scene_end_of(scene, other) == scene_end_of(scene, call) &&
            scene->acts[scene->active[i]].awaited &&
            (region == NO_INDEX || scene_step_of(scene, other)->region == region))
            return true;
    }
    return false;
}

static bool may_issue(const struct scene *scene, const struct call *call)
{
    const uint32_t *after = &scene->player->part->after[call->first_after];
    for (uint32_t i = 0; i < call->after_count; i++)
        if (!is_over(scene, scene->acts[after[i]].head) &&
            scene->acts[scene->acts[after[i]].head].awaited)
            return false;
    if (call->op == TRACE_FAULT || call->op == TRACE_CONNECT || call->op == TRACE_ABORT)
        return true;
    const struct scene_end *end = scene_end_of(scene, call);
    if (end->given_up)
        return true;
    if (call->op == TRACE_CLOSE)
        return !is_in_use(scene, call, NO_INDEX);
    if (call->op == TRACE_DEREGISTER)
        return !is_in_use(scene, call, scene_step_of(scene, call)->region);
    return end->established;
}

static void issue(struct scene *scene, uint32_t position)
{
    const struct call *call = &scene->calls[position];
    const struct call_step *step = scene_step_of(scene, call);
    scene->acts[position].state = ACT_OVER;
    if (call->op == TRACE_FAULT) {
        rank_inject(scene->player->rank, step->fault);
    } else if (call->op == TRACE_CLOSE || call->op == TRACE_ABORT) {
        scene_close(scene, scene_end_of(scene, call), call->op == TRACE_ABORT);
    } else if (call->op == TRACE_DEREGISTER) {
        scene_deregister(scene, step->region);
    } else if (call->op == TRACE_REGISTER) {
        scene_register(scene, position);
    } else if (call->op == TRACE_CONNECT || scene->acts[position].head == position) {
        scene->acts[position].state = ACT_ISSUED;
        scene->active[scene->active_count++] = position;
    }
    if (call->op == TRACE_CONNECT)
        scene_listen(scene, scene_end_of(scene, call));
}

/* A call that is late makes all later ones as late, so the gaps between them stay. */
static bool issue_next(struct scene *scene, uint64_t *due_ns)
{
    size_t count = scene->player->part->call_count;
    while (scene->next < count && scene->calls[scene->next].left_out)
        scene->next++;
    if (scene->next == count || !may_issue(scene, &scene->calls[scene->next]))
        return false;
    int64_t time_ns = scene_step_of(scene, &scene->calls[scene->next])->time_ns;
    int64_t now_ns = (int64_t)rank_now_ns(scene->player->rank);
    if (time_ns != TRACE_NONE && now_ns < time_ns + scene->shift_ns) {
        *due_ns = time_ns + scene->shift_ns;
        return false;
    }
    scene->shift_ns = time_ns == TRACE_NONE ? scene->shift_ns : now_ns - time_ns;
    issue(scene, scene->next++);
    return true;
}

static bool advance_all(struct scene *scene)
{
    bool advanced = scene_read_mail(scene);
    size_t kept = 0;
    for (size_t i = 0; i < scene->active_count; i++) {
        uint32_t position = scene->active[i];
        struct scene_end *end = scene_end_of(scene, &scene->calls[position]);
        bool connects = scene->calls[position].op == TRACE_CONNECT;
        if (!end->given_up)
            advanced |= connects ? scene_connect(scene, end) : scene_transfer(scene, position);
        if (end->given_up || (connects && end->established))
            scene->acts[position].state = ACT_OVER;
    }
    for (size_t i = 0; i < scene->active_count; i++)
        if (!is_over(scene, scene->active[i]))
            scene->active[kept++] = scene->active[i];
    advanced |= kept < scene->active_count;
    scene->active_count = kept;
    return advanced;
}

/* The first call that has yet to finish, or NULL. */
static const struct call *awaited_call(const struct scene *scene)
{
    for (size_t i = 0; i < scene->active_count; i++)
        if (scene->acts[scene->active[i]].awaited)
            return &scene->calls[scene->active[i]];
    return scene->next < scene->player->part->call_count ? &scene->calls[scene->next] : NULL;
}

static void describe_wait(const struct scene *scene, const struct call *call)
{
    static const char *const stages[] = {"not issued", "not taken by the plugin", "posted",
                                         "being flushed"};
    int peer = call->op == TRACE_FAULT ? -1 : scene_end_of(scene, call)->seat;
    rank_waiting(scene->player->rank, peer, "call %" PRId64 ", a %s, %s", call->id,
                 trace_op_name(call->op), stages[scene->acts[call - scene->calls].state]);
}

/* A rank that has finished goes on polling, since its peers may need that. */
static void play(struct scene *scene)
{
    struct player *player = scene->player;
    for (bool told = false; scene->ranks_done < player->stage->job->rank_count;) {
        uint64_t due_ns = UINT64_MAX;
        bool advanced = issue_next(scene, &due_ns);
        advanced |= advance_all(scene);
        const struct call *awaited = awaited_call(scene);
        if (!awaited && !told)
            scene_tell_done(scene);
        told |= !awaited;
        if (advanced || due_ns != UINT64_MAX)
            player_advanced(player);
        if (!advanced && player_idle(player, due_ns) && awaited)
            describe_wait(scene, awaited);
    }
}

/* Chains the requests that finish in order: an end's receives, or its sends of one tag. */
static void lay_out(struct scene *scene)
{
    struct table last = {0};
    for (uint32_t i = 0, head = 0; i < scene->player->part->call_count; i++) {
        const struct call *call = &scene->calls[i];
        struct act *act = &scene->acts[i];
        bool transfers = call->op == TRACE_SEND || call->op == TRACE_RECV;
        head = call->joins && !scene->calls[head].left_out ? head : i;
        *act = (struct act){.head = head, .previous = NO_INDEX, .awaited = true};
        if (!transfers || call->left_out)
            continue;
        uint32_t *previous =
            index_at(&last, KEY(call->link, call->op, call->op == TRACE_SEND ? call->tag : 0));
        if (head == i) {
            act->previous = *previous;
            act->awaited = *previous == NO_INDEX || scene->acts[*previous].awaited;
            *previous = i;
        }
        scene->acts[head].awaited &= !scene_step_of(scene, call)->unmatched;
    }
    table_free(&last);
}

void play_scenario(struct player *player)
{
    const struct job *job = player->stage->job;
    struct scene scene = {.player = player, .calls = player->part->calls};
    NEW_ARRAY(scene.acts, player->part->call_count);
    NEW_ARRAY(scene.active, player->part->call_count);
    lay_out(&scene);
    scene_open(&scene);
    uint64_t start_ns = rank_now_ns(player->rank);
    scene.shift_ns = (int64_t)start_ns - job->first_step_ns;
    play(&scene);
    player_tell(player, (struct player_report){PLAYED_RUN, 0, start_ns,
                                               rank_now_ns(player->rank) - start_ns, 0, 0});
    scene_finish(&scene);
    free(scene.acts);
    free(scene.active);
}
