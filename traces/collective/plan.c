#include "traces/collective/plan.h"

#include <stdlib.h>
#include <sys/param.h>

#define LINK_KEY(comm, task, from, to) KEY(comm, (task)->channel << 8 | (task)->route, from, to)

uint32_t plan_link_of(const struct plan *plan, uint32_t comm, const struct task *task, int from,
                      int to)
{
    return index_find(&plan->index, LINK_KEY(comm, task, from, to));
}

void plan_expand(const struct plan *plan, uint32_t number, int rank, struct task_list *list)
{
    const struct shape *shape = &plan->job->shapes[number];
    list->count = 0;
    tasks_expand(list, shape, &plan->schedules[number], &plan->graphs[shape->comm],
                 job_position(plan->job, shape->comm, rank));
}

double plan_network_bytes(const struct plan *plan, uint32_t number)
{
    const struct shape *shape = &plan->job->shapes[number];
    const struct graph *graph = &plan->graphs[shape->comm];
    int senders = shape->op == TRACE_ALL_TO_ALL ? graph->size : graph->node_count;
    if (op_is_exchange(shape->op) && shape->op != TRACE_ALL_TO_ALL && shape->op != TRACE_SEND_RECV)
        senders = 1;
    return graph->node_count > 1 ? shape->bytes * bus_factor(shape->op, graph->size) * senders : 0;
}

static void note_link(struct plan *plan, uint32_t comm, const struct task *task, int from, int to)
{
    uint32_t *number = index_at(&plan->index, LINK_KEY(comm, task, from, to));
    if (*number == NO_INDEX) {
        *number = plan->link_count;
        *PUSH(plan->links, plan->link_count) = (struct planned_link){
            .from = from,
            .to = to,
            .channel = task->channel,
            .comm = comm,
            .route = task->route,
            .local = plan->job->ranks[from].node == plan->job->ranks[to].node,
        };
        *PUSH(plan->links_of[from].links, plan->links_of[from].count) = *number;
        *PUSH(plan->links_of[to].links, plan->links_of[to].count) = *number;
    }
    struct planned_link *link = &plan->links[*number];
    /* Rings run into the next operation's messages; a pair's connection drains between them. */
    uint64_t held = task->route == ROUTE_CHANNEL ? SLOTS : task_message_count(task);
    link->depth = MAX(link->depth, (int)MIN((uint64_t)task->depth, held));
    link->largest = MAX(link->largest, task_largest_message(task));
    link->slot_bytes = MAX(link->slot_bytes, task->slot_bytes);
}

static bool note_links(struct plan *plan, uint32_t number, struct task_list *list)
{
    const struct shape *shape = &plan->job->shapes[number];
    const struct job_comm *comm = &plan->job->comms[shape->comm];
    if (shape->op == TRACE_ALL_TO_ALL && (int64_t)comm->size * (comm->size - 1) > PLAN_MAX_LINKS)
        return false;
    bool pair = shape->op == TRACE_SEND;
    for (int member = pair ? shape->root : 0; member < (pair ? shape->root + 1 : comm->size);
         member++) {
        plan_expand(plan, number, comm->members[member], list);
        for (const struct task *task = list->tasks; task < list->tasks + list->count; task++) {
            plan->steps[number] += task_step_count(task);
            for (int i = 0; i < task->output_count; i++)
                note_link(plan, shape->comm, task, comm->members[member], task->outputs[i]);
        }
        if (plan->link_count > PLAN_MAX_LINKS)
            return false;
    }
    return true;
}

/* A comm that does not say how many channels it has, has as many as it is seen to use. */
static void build_graphs(struct plan *plan, const struct nccl_settings *settings)
{
    const struct job *job = plan->job;
    int *seen = store_zeroed(job->comm_count, sizeof *seen);
    for (size_t i = 0; i < job->shape_count; i++)
        seen[job->shapes[i].comm] = MAX(seen[job->shapes[i].comm], job->shapes[i].channels);
    NEW_ARRAY(plan->graphs, job->comm_count);
    for (size_t i = 0; i < job->comm_count; i++) {
        struct nccl_settings own = *settings;
        own.channels = MAX(job->comms[i].channels, seen[i]) ?: settings->channels;
        graph_build(&plan->graphs[i], job, &job->comms[i], &own);
    }
    free(seen);
}

bool plan_build(struct plan *plan, const struct job *job, const struct nccl_settings *settings,
                struct error *error)
{
    *plan = (struct plan){.job = job};
    build_graphs(plan, settings);
    NEW_ARRAY(plan->schedules, job->shape_count);
    NEW_ARRAY(plan->repeats, job->shape_count);
    NEW_ARRAY(plan->steps, job->shape_count);
    NEW_ARRAY(plan->links_of, job->rank_count);
    for (size_t i = 0; i < job->operation_count; i++)
        plan->repeats[job->operations[i]]++;
    struct task_list list = {0};
    bool fits = true;
    for (size_t i = 0; fits && i < job->shape_count; i++) {
        const struct shape *shape = &job->shapes[i];
        plan->schedules[i] = schedule_for(shape, &plan->graphs[shape->comm]);
        fits = note_links(plan, i, &list);
    }
    free(list.tasks);
    if (!fits)
        plan_free(plan);
    return fits || error_set(error, "the trace needs over %d connections", PLAN_MAX_LINKS);
}

void plan_free(struct plan *plan)
{
    if (!plan->job)
        return;
    for (size_t i = 0; i < plan->job->comm_count; i++)
        graph_free(&plan->graphs[i]);
    for (int i = 0; i < plan->job->rank_count; i++)
        free(plan->links_of[i].links);
    free(plan->graphs);
    free(plan->schedules);
    free(plan->repeats);
    free(plan->steps);
    free(plan->links);
    free(plan->links_of);
    table_free(&plan->index);
    *plan = (struct plan){0};
}
