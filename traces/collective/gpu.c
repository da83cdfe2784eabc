#include "traces/collective/gpu.h"

#include <stdlib.h>
#include <sys/param.h>

struct running_task {
    struct task task;
    struct running_entry *entry;
    struct link_end *inputs[TREE_MAX_CHILDREN], *outputs[TREE_MAX_CHILDREN];
    struct step step; /* the next */
    uint64_t index, count;
    uint64_t clock_ns;
    double nvlink_load; /* of the GPU, if this task shares it; else 0 */
    bool from_network;
    struct running_task *successor; /* takes its turn */
    struct running_task *next_queued;
    bool queued;
};

struct running_entry {
    struct gpu *gpu;
    size_t position;
    size_t unfinished;
    uint64_t start_ns, end_ns;
    struct running_task tasks[];
};

static uint64_t load(const _Atomic uint64_t *counter)
{
    return atomic_load_explicit(counter, memory_order_acquire);
}

static void bump(_Atomic uint64_t *counter)
{
    atomic_store_explicit(counter, load(counter) + 1, memory_order_release);
}

static const struct planned_link *link_of(const struct link_end *port)
{
    return &port->gpu->plan->links[port->link];
}

void gpu_model_open(struct gpu *gpu)
{
    const struct link_list *list = &gpu->plan->links_of[gpu->rank];
    gpu->port_count = list->count;
    NEW_ARRAY(gpu->ports, list->count);
    for (size_t i = 0; i < list->count; i++) {
        struct link_end *port = &gpu->ports[i];
        *port = (struct link_end){.gpu = gpu, .link = list->links[i], .lane = &port->own_lane};
        port->sends = link_of(port)->from == gpu->rank;
    }
}

void gpu_model_close(struct gpu *gpu)
{
    free(gpu->ports);
}

static int by_link(const void *link, const void *port)
{
    uint32_t a = *(const uint32_t *)link, b = ((const struct link_end *)port)->link;
    return (a > b) - (a < b);
}

struct link_end *gpu_port(const struct gpu *gpu, uint32_t link)
{
    return bsearch(&link, gpu->ports, gpu->port_count, sizeof *gpu->ports, by_link);
}

void gpu_join(struct gpu *gpu, struct gpu *(*gpu_of)(void *context, int rank), void *context)
{
    for (struct link_end *port = gpu->ports; port < gpu->ports + gpu->port_count; port++) {
        if (!port->sends || !link_of(port)->local)
            continue;
        port->far = gpu_port(gpu_of(context, link_of(port)->to), port->link);
        port->far->far = port;
        port->far->lane = port->lane;
    }
}

static void enqueue(struct gpu_queue *queue, struct running_task *task)
{
    if (task->queued)
        return;
    task->queued = true;
    task->next_queued = queue->first;
    queue->first = task;
}

void port_look_again(struct link_end *port)
{
    if (port->task)
        enqueue(port->gpu->queue, port->task);
}

static void produce(struct slot_fifo *lane, uint32_t bytes, uint64_t ready_ns, uint64_t whole_ns)
{
    size_t slot = load(&lane->produced) % SLOTS;
    lane->bytes[slot] = bytes;
    lane->ready_ns[slot] = ready_ns;
    lane->whole_ns[slot] = whole_ns;
    bump(&lane->produced);
}

static void consume(struct slot_fifo *lane, uint64_t time_ns)
{
    lane->freed_ns[load(&lane->consumed) % SLOTS] = time_ns;
    bump(&lane->consumed);
}

void port_delivered(struct link_end *port, uint32_t bytes, uint64_t time_ns)
{
    bool flushed = bytes && port->protocol == PROTOCOL_SIMPLE;
    if (flushed)
        time_ns = port->flushed_ns = MAX(time_ns, port->flushed_ns) + port->gpu->costs->flush_ns;
    produce(port->lane, bytes, time_ns, time_ns);
    port_look_again(port);
}

void port_released(struct link_end *port, uint64_t time_ns)
{
    consume(port->lane, time_ns);
    port_look_again(port);
}

/* Whether message `number` fits a lane of that depth. If so, raises the time to when it does. */
static bool lane_has_room(const struct slot_fifo *lane, uint64_t number, uint64_t depth,
                          uint64_t *time_ns)
{
    if (number >= load(&lane->consumed) + depth)
        return false;
    if (number >= depth)
        *time_ns = MAX(*time_ns, lane->freed_ns[(number - depth) % SLOTS]);
    return true;
}

bool port_has_room(const struct link_end *port, uint64_t posted, uint64_t *time_ns)
{
    *time_ns = port->opened_ns;
    return posted < port->expected && lane_has_room(port->lane, posted, port->depth, time_ns);
}

uint64_t port_send_due_ns(struct link_end *port, uint64_t number, uint64_t now_ns,
                          uint64_t *busy_ns)
{
    if (port->due_ns)
        return port->due_ns;
    uint64_t ready_ns = port->lane->ready_ns[number % SLOTS];
    uint64_t cost_ns = proxy_send_ns(port->gpu->costs, link_of(port)->route, port->protocol,
                                     port->lane->bytes[number % SLOTS]);
    if (!cost_ns || ready_ns > now_ns)
        return ready_ns;
    return port->due_ns = *busy_ns = MAX(*busy_ns, ready_ns) + cost_ns;
}

static void tell_other_end(struct link_end *port)
{
    if (port->far)
        port_look_again(port->far);
    else if (!link_of(port)->local)
        port->gpu->hooks->port_changed(port);
}

static struct link_end *claim(struct running_task *running, int from, int to, uint64_t opened_ns)
{
    const struct task *task = &running->task;
    struct gpu *gpu = running->entry->gpu;
    const struct job *job = gpu->plan->job;
    uint32_t comm =
        job_shape_of(job, &job->ranks[gpu->rank].entries[running->entry->position])->comm;
    struct link_end *port = gpu_port(gpu, plan_link_of(gpu->plan, comm, task, from, to));
    port->task = running;
    port->opened_ns = opened_ns;
    port->slot_bytes = task->slot_bytes;
    port->largest = task_largest_message(task);
    port->depth = task->depth;
    port->protocol = task->protocol;
    if (!port->sends) {
        port->expected += task_message_count(task);
        tell_other_end(port);
    }
    return port;
}

/* The proxy posts receives while the kernel is still being launched. */
static void start_task(struct running_task *running, uint64_t opened_ns, uint64_t start_ns)
{
    const struct task *task = &running->task;
    struct gpu *gpu = running->entry->gpu;
    running->count = task_step_count(task);
    running->step = task_step(task, 0);
    running->clock_ns = start_ns;
    for (int i = 0; i < task->input_count; i++) {
        running->inputs[i] = claim(running, task->inputs[i], gpu->rank, opened_ns);
        running->from_network |= !link_of(running->inputs[i])->local;
    }
    for (int i = 0; i < task->output_count; i++)
        running->outputs[i] = claim(running, gpu->rank, task->outputs[i], opened_ns);
    enqueue(gpu->queue, running);
}

static struct running_entry *expand_entry(struct gpu *gpu, size_t position)
{
    const struct job *job = gpu->plan->job;
    struct task_list list = {0};
    plan_expand(gpu->plan, job->operations[job->ranks[gpu->rank].entries[position].operation],
                gpu->rank, &list);
    struct running_entry *entry =
        store_zeroed(1, sizeof *entry + list.count * sizeof *entry->tasks);
    *entry = (struct running_entry){.gpu = gpu, .position = position, .unfinished = list.count};
    double nvlink_load = 0;
    for (size_t i = 0; i < list.count; i++)
        nvlink_load += task_nvlink_load(&list.tasks[i], job, gpu->rank);
    for (size_t i = 0; i < list.count; i++) {
        struct running_task *running = &entry->tasks[i];
        *running = (struct running_task){.task = list.tasks[i], .entry = entry};
        if (task_nvlink_load(&running->task, job, gpu->rank) > 0)
            running->nvlink_load = nvlink_load;
        if (running->task.turn)
            running[-running->task.turn].successor = running;
    }
    free(list.tasks);
    return entry;
}

/* Returns the entry that was waiting for it, or NO_INDEX. */
static uint32_t end_entry(struct running_entry *entry)
{
    struct gpu *gpu = entry->gpu;
    uint32_t next = gpu->plan->job->ranks[gpu->rank].entries[entry->position].next;
    gpu->end_ns = MAX(gpu->end_ns, entry->end_ns);
    gpu->unfinished--;
    gpu->hooks->entry_ended(gpu, entry->position, entry->start_ns, entry->end_ns);
    free(entry);
    return next;
}

static void start_entry(struct gpu *gpu, uint32_t position, uint64_t opened_ns, uint64_t start_ns)
{
    while (position != NO_INDEX) {
        struct running_entry *entry = expand_entry(gpu, position);
        entry->start_ns = opened_ns;
        entry->end_ns = start_ns;
        if (entry->unfinished) {
            for (size_t i = entry->unfinished; i-- > 0;)
                if (!entry->tasks[i].task.turn)
                    start_task(&entry->tasks[i], opened_ns, start_ns);
            return;
        }
        position = end_entry(entry);
        opened_ns = start_ns;
    }
}

void gpu_launch(struct gpu *gpu, size_t first, uint64_t start_ns)
{
    const struct job_rank *rank = &gpu->plan->job->ranks[gpu->rank];
    size_t length = gpu->unfinished = job_batch_length(rank, first);
    gpu->end_ns = start_ns;
    for (size_t i = first; i < first + length; i++)
        if (!rank->entries[i].follows)
            start_entry(gpu, i, start_ns, start_ns + (uint64_t)gpu->costs->launch_ns);
}

/* LL and LL128 wait for the flags among a message's bytes, so not for an empty one. */
static bool awaits_input(const struct running_task *running)
{
    return running->step.receives &&
           (running->step.message || running->task.protocol == PROTOCOL_SIMPLE);
}

static bool can_step(const struct running_task *running, uint64_t *time_ns)
{
    const struct task *task = &running->task;
    for (int i = 0; awaits_input(running) && i < task->input_count; i++) {
        const struct slot_fifo *lane = running->inputs[i]->lane;
        if (load(&lane->consumed) >= load(&lane->produced))
            return false;
        *time_ns = MAX(*time_ns, lane->ready_ns[load(&lane->consumed) % SLOTS]);
    }
    for (int i = 0; running->step.sends && i < task->output_count; i++) {
        const struct slot_fifo *lane = running->outputs[i]->lane;
        if (!lane_has_room(lane, load(&lane->produced), task->depth, time_ns))
            return false;
    }
    return true;
}

static void take_step(struct running_task *running, uint64_t start_ns)
{
    const struct task *task = &running->task;
    struct step step = running->step;
    struct gpu *gpu = running->entry->gpu;
    const struct gpu_costs *costs = gpu->costs;
    uint64_t sync_ns = costs->step_ns[task->protocol];
    running->clock_ns =
        start_ns + sync_ns +
        (uint64_t)kernel_copy_ns(costs, task, step, step.sends ? running->nvlink_load : 0,
                                 step.receives && running->from_network);
    for (int i = 0; awaits_input(running) && i < task->input_count; i++) {
        const struct slot_fifo *lane = running->inputs[i]->lane;
        uint64_t whole_ns = lane->whole_ns[load(&lane->consumed) % SLOTS];
        running->clock_ns = MAX(running->clock_ns, whole_ns + sync_ns);
    }
    for (int i = 0; step.receives && i < task->input_count; i++) {
        struct link_end *port = running->inputs[i];
        uint32_t got = port->lane->bytes[load(&port->lane->consumed) % SLOTS];
        if (got != step.message && load(&port->lane->consumed) < load(&port->lane->produced))
            gpu->hooks->wrong_size(port, step.message, got);
        consume(port->lane, running->clock_ns);
        tell_other_end(port);
    }
    for (int i = 0; step.sends && i < task->output_count; i++) {
        struct link_end *port = running->outputs[i];
        bool local = link_of(port)->local;
        uint64_t delay_ns = local ? costs->nvlink_ns : 0;
        uint64_t first_ns =
            local && kernel_streams(costs, task) ? start_ns + sync_ns : running->clock_ns;
        produce(port->lane, step.message, first_ns + delay_ns, running->clock_ns + delay_ns);
        tell_other_end(port);
    }
    gpu->queue->steps++;
    if (++running->index < running->count)
        running->step = task_step(task, running->index);
}

/* A send to one peer keeps its share of the pool until the network has taken every message. */
static bool has_drained(struct running_task *running)
{
    const struct link_end *port = running->outputs[0];
    if (running->task.route == ROUTE_CHANNEL || !port || link_of(port)->local)
        return true;
    return lane_has_room(port->lane, load(&port->lane->produced), 1, &running->clock_ns);
}

static void end_task(struct running_task *running)
{
    struct running_entry *entry = running->entry;
    for (int i = 0; i < running->task.input_count; i++)
        running->inputs[i]->task = NULL;
    for (int i = 0; i < running->task.output_count; i++)
        running->outputs[i]->task = NULL;
    if (running->successor)
        start_task(running->successor, running->clock_ns, running->clock_ns);
    uint64_t end_ns = entry->end_ns = MAX(entry->end_ns, running->clock_ns);
    struct gpu *gpu = entry->gpu;
    if (--entry->unfinished == 0)
        start_entry(gpu, end_entry(entry), end_ns, end_ns);
}

void gpu_queue_run(struct gpu_queue *queue)
{
    for (struct running_task *running; (running = queue->first);) {
        queue->first = running->next_queued;
        for (uint64_t time_ns = running->clock_ns;
             running->index < running->count && can_step(running, &time_ns);
             time_ns = running->clock_ns)
            take_step(running, time_ns);
        running->queued = false;
        if (running->index == running->count && has_drained(running))
            end_task(running);
    }
}
