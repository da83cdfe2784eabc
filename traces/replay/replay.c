#include "traces/replay/replay.h"

#include "common/units.h"
#include "traces/replay/player.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Past this much traffic, filling the send slots would take most of the run. */
#define MOST_COPIED (16 * GIB)

bool replay_platform(const struct world_options *world, struct platform *platform,
                     struct error *error)
{
    return platform_load(platform, world->platform ? world->platform : "p5", error->text,
                         sizeof error->text);
}

static void play(struct rank *rank, void *argument)
{
    struct stage *stage = argument;
    struct player player = {
        .stage = stage, .rank = rank, .index = stage->rank_at[rank_index(rank)]};
    if (player.index < 0)
        return;
    player.part = &stage->job->ranks[player.index];
    painter_open(&player.painter, &stage->pattern, rank, stage->options->on_gpu);
    if (stage->plan)
        play_collectives(&player);
    else if (stage->job->scenario)
        play_scenario(&player);
    else if (stage->job->native)
        play_native_calls(&player);
    else
        play_plugin_calls(&player);
    painter_close(&player.painter);
    player_tell(&player, (struct player_report){.kind = PLAYED_END});
    for (uint32_t i = 0; i < COUNT_OF(player.devices); i++)
        if (player.devices[i].messages)
            player_tell(&player,
                        (struct player_report){PLAYED_DEVICE, i, 0, 0, player.devices[i].messages,
                                               player.devices[i].bytes});
}

static int runs_of(const struct stage *stage, uint32_t shape)
{
    return stage->options->as_measured ? runs_to_play(stage->plan, shape)
                                       : stage->options->iterations;
}

static double network_bytes(const struct stage *stage)
{
    double total = 0;
    for (size_t i = 0; stage->plan && i < stage->job->shape_count; i++)
        if (!stage->options->skipped || !stage->options->skipped[i])
            total +=
                plan_network_bytes(stage->plan, i) * stage->plan->repeats[i] * runs_of(stage, i);
    return total;
}

/* The native API numbers the ranks itself, so there they keep their places. */
static void seat_ranks(struct stage *stage, struct world_options *world)
{
    const struct job *job = stage->job;
    bool by_node = world->on == WORLD_SIM && !job->native;
    world->ranks = 0;
    world->ranks_per_node = world->on == WORLD_SIM ? job->widest_node : 0;
    NEW_ARRAY(stage->seat_of, job->rank_count);
    for (int i = 0; i < job->rank_count; i++) {
        const struct job_rank *rank = &job->ranks[i];
        stage->seat_of[i] = by_node ? rank->node * job->widest_node + rank->local : i;
        world->ranks = MAX(world->ranks, stage->seat_of[i] + 1);
    }
    NEW_ARRAY(stage->rank_at, world->ranks);
    for (int i = 0; i < world->ranks; i++)
        stage->rank_at[i] = -1;
    for (int i = 0; i < job->rank_count; i++)
        stage->rank_at[stage->seat_of[i]] = i;
}

static void *list_pairs(const struct stage *stage, size_t *count)
{
    *count = stage->plan ? stage->plan->link_count : 0;
    int(*pairs)[2] = store_zeroed(*count, sizeof *pairs);
    for (size_t i = 0; i < *count; i++) {
        pairs[i][0] = stage->seat_of[stage->plan->links[i].from];
        pairs[i][1] = stage->seat_of[stage->plan->links[i].to];
    }
    return pairs;
}

static void draw(const struct stage *stage, int index, const struct player_report *record)
{
    const struct job_rank *rank = &stage->job->ranks[index];
    struct timeline_span span = {
        .rank = index, .start_ns = record->start_ns, .duration_ns = record->ns, .peer = -1};
    if (record->kind == PLAYED_ENTRY) {
        const struct shape *shape = job_shape_of(stage->job, &rank->entries[record->index]);
        const int *members = stage->job->comms[shape->comm].members;
        bool receives = shape->op == TRACE_SEND && members[shape->target] == index;
        span.track = "collectives";
        span.name = trace_op_name(receives ? TRACE_RECV : shape->op);
        span.bytes = shape->bytes;
        if (shape->op == TRACE_SEND)
            span.peer = members[receives ? shape->root : shape->target];
    } else {
        const struct call *call = &rank->calls[record->index];
        span.track = "calls";
        span.name = trace_op_name(call->op);
        span.bytes = call->op == TRACE_RECV ? call->message : call->bytes;
        span.peer = call->peer;
    }
    timeline_add(stage->options->timeline, &span);
}

static void draw_rails(const struct stage *stage, const struct world_outcome *outcome)
{
    for (int i = 0; i < stage->job->rank_count; i++)
        if (stage->job->ranks[i].host)
            timeline_name_rank(stage->options->timeline, i, stage->job->ranks[i].host);
    for (size_t i = 0; i < outcome->event_count; i++) {
        const struct world_event *event = &outcome->events[i];
        if (event->rank < 0)
            continue;
        char track[24];
        snprintf(track, sizeof track, "rail %d", event->rail);
        timeline_add(stage->options->timeline,
                     &(struct timeline_span){stage->rank_at[event->rank], track, event->what,
                                             event->start_ns, event->end_ns - event->start_ns,
                                             event->bytes,
                                             event->peer < 0 ? -1 : stage->rank_at[event->peer]});
    }
}

/* To the world a killed rank is no failure, and its peers may have needed nothing more of it. */
static void note_lost_rank(struct replay_result *result, int index)
{
    if (result->outcome.verdict != WORLD_PASSED)
        return;
    error_set(&result->loss, "rank %d was killed", index);
    result->outcome.verdict = WORLD_FAILED;
    result->outcome.expected = "every rank plays all of its part";
    result->outcome.observed = result->loss.text;
}

/* An operation that is timed alone takes as long as its slowest rank. In an application and in
 * nccl-tests the ranks' mean counts, as it does for the trace's own times. */
/* Where one run stands for many, the slowest rank would set the pace of the others. */
static bool counts_slowest(const struct stage *stage, uint32_t shape)
{
    return stage->job->benchmark && (!stage->options->as_measured ||
                                     (runs_of(stage, shape) == 1 && stage->job->iterations > 1));
}

static void add_rank(const struct stage *stage, int index, struct replay_result *result,
                     struct measurement *shapes)
{
    const struct world_result *raw = &result->outcome.results[stage->seat_of[index]];
    const struct player_report *records = raw->data;
    bool ended = false;
    bool timed = !stage->options->as_measured || !stage->job->timed_on_first_rank || index == 0;
    for (const struct player_report *record = records;
         record < records + raw->size / sizeof *record; record++) {
        if (record->kind == PLAYED_RUN) {
            result->time_ns = MAX(result->time_ns, record->ns);
        } else if (record->kind == PLAYED_END) {
            ended = true;
        } else if (record->kind == PLAYED_DEVICE) {
            result->messages += record->count;
            result->bytes += record->bytes;
            struct rail_use *use = &result->rails[stage->job->ranks[index].node][record->index];
            use->messages += record->count;
            use->bytes += record->bytes;
        } else if (record->kind == PLAYED_WARM_UP) {
            result->warm_up_messages += record->count;
        } else if (record->kind == PLAYED_SHAPE && counts_slowest(stage, record->index)) {
            shapes[record->index] =
                (struct measurement){MAX(shapes[record->index].total_ns, record->ns), 1};
        } else if (record->kind == PLAYED_SHAPE) {
            shapes[record->index].total_ns += timed ? record->ns : 0;
            shapes[record->index].count += timed ? record->count : 0;
        } else {
            draw(stage, index, record);
        }
    }
    if (!ended)
        note_lost_rank(result, index);
}

static void read_nic_counters(const struct job *job, struct replay_result *result)
{
    memset(result->rails, 0, job->node_count * sizeof *result->rails);
    for (size_t i = 0; i < result->outcome.entry_count; i++) {
        const struct world_entry *entry = &result->outcome.entries[i];
        unsigned host, nic;
        char name[16];
        if (entry->kind != WORLD_COUNTER ||
            sscanf(entry->text, "host.%u.nic.%u.%15s", &host, &nic, name) != 3 ||
            host >= (unsigned)job->node_count || nic >= PLATFORM_MAX_NICS)
            continue;
        struct rail_use *use = &result->rails[host][nic];
        *(strcmp(name, "bytes") == 0     ? &use->bytes
          : strcmp(name, "packets") == 0 ? &use->messages
                                         : &use->busy_ns) = entry->value;
    }
}

static void collect(const struct stage *stage, struct replay_result *result)
{
    const struct job *job = stage->job;
    struct measurement *shapes = store_zeroed(job->shape_count, sizeof *shapes);
    NEW_ARRAY(result->rails, job->node_count);
    for (int i = 0; i < job->rank_count; i++)
        add_rank(stage, i, result, shapes);
    NEW_ARRAY(result->shape_ns, job->shape_count);
    for (size_t i = 0; i < job->shape_count; i++) {
        result->shape_ns[i] = shapes[i].count ? shapes[i].total_ns / shapes[i].count : 0;
        if (job->benchmark)
            result->time_ns += result->shape_ns[i] * runs_of(stage, i);
    }
    free(shapes);
    if (stage->options->world.on == WORLD_SIM)
        read_nic_counters(job, result);
    if (stage->options->timeline)
        draw_rails(stage, &result->outcome);
}

bool replay_run(const struct job *job, const struct plan *plan,
                const struct replay_options *options, struct replay_result *result,
                struct error *error)
{
    struct stage stage = {.job = job, .plan = plan, .options = options};
    struct world_options world = options->world;
    world.record_events = options->timeline && world.on == WORLD_SIM;
    world.fail_on_misuse = true;
    seat_ranks(&stage, &world);
    void *pairs = list_pairs(&stage, &world.pair_count);
    world.pairs = pairs;
    pattern_init(&stage.pattern);
    stage.shared_source = !options->on_gpu && network_bytes(&stage) > MOST_COPIED;
    if (world.on == WORLD_SIM)
        stage.costs = gpu_costs_of(options->platform);
    NEW_ARRAY(stage.gpus, job->rank_count);
    if (job->native)
        window_plan_build(&stage.windows, job);

    *result = (struct replay_result){.shared_source = stage.shared_source,
                                     .window_checks = stage.windows.checks};
    bool started = world_run(&world, play, &stage, &result->outcome, error);
    if (started)
        collect(&stage, result);

    window_plan_free(&stage.windows, job);
    pattern_free(&stage.pattern);
    free(pairs);
    free(stage.gpus);
    free(stage.seat_of);
    free(stage.rank_at);
    return started;
}

void replay_result_free(struct replay_result *result)
{
    world_outcome_free(&result->outcome);
    free(result->shape_ns);
    free(result->rails);
}
