/* Plays a rank's recorded calls of a plugin. Each connection posts its calls in order, each as soon
 * as those that it waited for have finished. */
#include "traces/replay/wire.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    REQUESTS = 8, /* that a plugin must hold, for each tag */
    MOST_TAGS = 32,
};

struct line {
    struct call_script *script;
    uint32_t next, last; /* its calls that are not yet posted, chained through `following` */
};

struct call_script {
    struct wiring wiring;
    const struct job_rank *part;
    struct line *lines;
    uint32_t *following;
    bool *finished;
    uint64_t *posted_ns; /* with a timeline only */
    size_t unfinished;
};

static bool is_played(const struct call *call)
{
    return call->kind == CALL_OPERATION && !call->left_out && call->op != TRACE_FLUSH;
}

static void call_finished(struct wire *wire, const struct replayed_message *message)
{
    struct call_script *script = ((struct line *)wire->owner)->script;
    struct player *player = script->wiring.player;
    script->finished[message->position] = true;
    script->unfinished--;
    if (script->posted_ns) {
        uint64_t start_ns = script->posted_ns[message->position];
        player_tell(player, (struct player_report){PLAYED_CALL, message->position, start_ns,
                                                   rank_now_ns(player->rank) - start_ns, 0, 0});
    }
}

static void add_wire(struct call_script *script, const struct call_link *link, bool sends)
{
    struct wiring *wiring = &script->wiring;
    size_t number = wiring->count++;
    wiring->pool_count++;
    script->lines[number] = (struct line){script, NO_INDEX, NO_INDEX};
    int tags = link->several_tags ? MOST_TAGS : 1;
    wiring->wires[number] = (struct wire){
        .peer = link->ranks[sends],
        .sends = sends,
        .channel = link->channel,
        .device = link->devices[!sends],
        .several_tags = link->several_tags,
        .widest_group = link->widest_group,
        .capacity = REQUESTS * MAX(tags, link->widest_group),
        .pool = &wiring->pools[number],
        .owner = &script->lines[number],
    };
}

static void add_call(struct call_script *script, struct wire *wire, uint32_t position)
{
    const struct call *call = &script->part->calls[position];
    struct line *line = wire->owner;
    *(line->next == NO_INDEX ? &line->next : &script->following[line->last]) = position;
    line->last = position;
    script->following[position] = NO_INDEX;
    script->unfinished++;
    wire->pool->slot_bytes = MAX(wire->pool->slot_bytes, call->bytes);
    wire->pool->slots = MIN(wire->pool->slots + 1, wire->capacity);
}

static void lay_wires(struct call_script *script)
{
    struct wiring *wiring = &script->wiring;
    const struct job *job = wiring->player->stage->job;
    int me = wiring->player->index;
    size_t most = 0;
    for (size_t i = 0; i < job->link_count; i++)
        most += (job->links[i].ranks[0] == me) + (job->links[i].ranks[1] == me);
    NEW_ARRAY(wiring->wires, most);
    NEW_ARRAY(wiring->pools, most);
    NEW_ARRAY(script->lines, most);
    struct table wires = {0};
    for (size_t i = 0; i < job->link_count; i++)
        for (int sends = 0; sends < 2; sends++)
            if (job->links[i].widest_group && job->links[i].ranks[!sends] == me) {
                *index_at(&wires, KEY(i, sends)) = wiring->count;
                add_wire(script, &job->links[i], sends);
            }
    for (size_t i = 0; i < script->part->call_count; i++) {
        const struct call *call = &script->part->calls[i];
        if (is_played(call))
            add_call(script,
                     &wiring->wires[index_find(&wires, KEY(call->link, call->op == TRACE_SEND))],
                     i);
    }
    table_free(&wires);
}

/* A recorded flush stands for what it waited for: the wire makes its own where one is needed. */
static bool may_post(struct call_script *script, uint32_t position)
{
    const struct call *call = &script->part->calls[position];
    for (uint32_t i = 0; i < call->after_count; i++) {
        uint32_t before = script->part->after[call->first_after + i];
        const struct call *other = &script->part->calls[before];
        if (script->finished[before] || other->left_out)
            continue;
        if (other->op != TRACE_FLUSH)
            return false;
        for (uint32_t j = 0; j < other->after_count; j++) {
            uint32_t flushed = script->part->after[other->first_after + j];
            if (!script->finished[flushed] && is_played(&script->part->calls[flushed]))
                return false;
        }
    }
    return true;
}

static bool same_receive(const struct call *calls, uint32_t earlier, uint32_t later)
{
    while (later > earlier && calls[later].joins)
        later--;
    return later == earlier;
}

static bool post_next(struct call_script *script, struct wire *wire)
{
    struct line *line = wire->owner;
    const struct call *calls = script->part->calls;
    if (line->next == NO_INDEX || !may_post(script, line->next))
        return false;
    struct replayed_message messages[PLUGIN_MAX_GROUP];
    int count = 0;
    uint32_t at = line->next;
    do {
        messages[count++] = (struct replayed_message){.size = calls[at].bytes,
                                                      .length = calls[at].message,
                                                      .key = calls[at].key,
                                                      .number = calls[at].id,
                                                      .position = at,
                                                      .tag = calls[at].tag};
        if (script->posted_ns)
            script->posted_ns[at] = rank_now_ns(script->wiring.player->rank);
        at = script->following[at];
    } while (at != NO_INDEX && count < PLUGIN_MAX_GROUP && same_receive(calls, line->next, at));
    if (!wire_post(&script->wiring, wire, messages, count))
        return false;
    line->next = at;
    return true;
}

static void describe_wait(struct call_script *script)
{
    struct wiring *wiring = &script->wiring;
    for (struct wire *wire = wiring->wires; wire < wiring->wires + wiring->count; wire++) {
        const struct line *line = wire->owner;
        if (wire_is_busy(wire) || (line->next != NO_INDEX && may_post(script, line->next))) {
            wire_describe_wait(wiring, wire, "");
            return;
        }
    }
}

static void play(struct call_script *script)
{
    struct wiring *wiring = &script->wiring;
    while (script->unfinished) {
        bool advanced = false;
        for (struct wire *wire = wiring->wires; wire < wiring->wires + wiring->count; wire++)
            while (post_next(script, wire) || wire_poll(wiring, wire))
                advanced = true;
        if (advanced)
            player_advanced(wiring->player);
        else if (player_idle(wiring->player, UINT64_MAX))
            describe_wait(script);
    }
}

void play_plugin_calls(struct player *player)
{
    struct call_script script = {.wiring = {.player = player, .finished = call_finished},
                                 .part = player->part};
    NEW_ARRAY(script.following, player->part->call_count);
    NEW_ARRAY(script.finished, player->part->call_count);
    if (player->stage->options->timeline)
        NEW_ARRAY(script.posted_ns, player->part->call_count);
    lay_wires(&script);
    wiring_open(&script.wiring);
    uint64_t start_ns = rank_now_ns(player->rank);
    play(&script);
    player_tell(player, (struct player_report){PLAYED_RUN, 0, start_ns,
                                               rank_now_ns(player->rank) - start_ns, 0, 0});
    wiring_close(&script.wiring);
    free(script.lines);
    free(script.following);
    free(script.finished);
    free(script.posted_ns);
}
