/* Looks at one node's tasks, and keeps those that set the pace. */
#include "traces/predict/quick.h"

#include <stdlib.h>
#include <sys/param.h>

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

static void note_member(struct traffic *traffic, struct task_list *list, int member)
{
    const struct site *site = traffic->site;
    list->count = 0;
    tasks_expand(list, &traffic->shape, &traffic->schedule, &site->graph, member);
    double nvlink_load = 0;
    for (const struct task *task = list->tasks; task < list->tasks + list->count; task++) {
        nvlink_load += task_nvlink_load(task, &site->job, member);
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
        note_member(&traffic, &list, shape.root);
    for (int at = graph->node_start[graph->node_count - 1];
         shape.op != TRACE_SEND && at < graph->size; at++)
        note_member(&traffic, &list, graph->by_node[at]);
    if (shape.op == TRACE_GATHER)
        note_member(&traffic, &list, graph->by_node[0]);
    free(list.tasks);
    return traffic;
}
