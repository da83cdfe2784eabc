/* Looks at one node's tasks, and keeps those that set the pace. */
#include "traces/predict/formula.h"

#include <stdlib.h>
#include <sys/param.h>

/* What the sketch spends on these, counted in the GPU's steps. */
enum {
    TASK_EFFORT = 20,
    MESSAGE_EFFORT = 16,
    PIECE_EFFORT = 4
};

static bool leaves_node(const struct site *site, const struct task *task, int member)
{
    return site->job.ranks[task->outputs[0]].node != site->job.ranks[member].node;
}

static void note_exchange(struct traffic *traffic, const struct task_list *list, int member)
{
    int sends = 0, remote = 0, peer = -1, parts = 0;
    for (const struct task *task = list->tasks; task < list->tasks + list->count; task++) {
        if (!task->output_count)
            continue;
        bool leaves = leaves_node(traffic->site, task, member);
        struct task *kept = leaves ? &traffic->task : &traffic->local_task;
        *kept = task->bytes > kept->bytes || !kept->chunk ? *task : *kept;
        peer = peer < 0 ? task->outputs[0] : peer;
        parts += task->outputs[0] == peer;
        remote += leaves;
        sends++;
    }
    traffic->parts = MAX(traffic->parts, parts);
    if (remote)
        traffic->waves = MAX(traffic->waves, howmany(sends, exchange_width(&traffic->site->graph)));
}

static double effort_of(const struct site *site, const struct task *task, int member)
{
    uint32_t pieces = site->rails + task_largest_message(task) / (256 << 10);
    double effort = 1;
    for (int i = 0; i < task->output_count; i++)
        if (site->job.ranks[task->outputs[i]].node != site->job.ranks[member].node)
            effort += MESSAGE_EFFORT + PIECE_EFFORT * pieces;
    return TASK_EFFORT + effort * task_step_count(task);
}

/* It stands for its like on so many nodes. */
static void note_member(struct traffic *traffic, struct task_list *list, int member, int nodes)
{
    const struct site *site = traffic->site;
    list->count = 0;
    tasks_expand(list, &traffic->shape, &traffic->schedule, &site->graph, member);
    double nvlink_load = 0;
    for (const struct task *task = list->tasks; task < list->tasks + list->count; task++) {
        nvlink_load += task_nvlink_load(task, &site->job, member);
        traffic->effort += nodes * effort_of(site, task, member);
        if (task->route == ROUTE_CHANNEL && task->copies == 1 &&
            task->channel == schedule_fullest(&traffic->schedule))
            traffic->task = *task;
    }
    traffic->nvlink_load = MAX(traffic->nvlink_load, nvlink_load);
    if (op_is_exchange(traffic->shape.op))
        note_exchange(traffic, list, member);
}

struct traffic traffic_of(const struct site *site, struct shape shape)
{
    const struct graph *graph = &site->graph;
    struct traffic traffic = {.site = site, .shape = shape};
    traffic.schedule = schedule_for(&shape, graph);
    traffic.load = load_of(site, &shape, &traffic.schedule);
    struct task_list list = {0};
    if (shape.op == TRACE_SEND || shape.op == TRACE_SCATTER)
        note_member(&traffic, &list, shape.root, 1);
    for (int at = graph->node_start[graph->node_count - 1];
         shape.op != TRACE_SEND && at < graph->size; at++)
        note_member(&traffic, &list, graph->by_node[at], graph->node_count);
    if (shape.op == TRACE_GATHER)
        note_member(&traffic, &list, graph->by_node[0], 1);
    free(list.tasks);
    return traffic;
}
