/* Links form a tree: ranks hang from their task, and tasks from the leader. */
#include "harness/runtime/supervisor.h"

#include "common/units.h"
#include "harness/backend.h"

#include <stdlib.h>
#include <string.h>

#define JOURNAL_WAIT_NS (60 * SECOND)

/* A slot, as another host can use it. */
struct task_status {
    uint64_t advances, rest_until_ns, awaited_since;
    int32_t state, awaited_peer;
    char awaited[sizeof((struct ledger_slot *)0)->awaited];
    char label[sizeof((struct ledger_slot *)0)->label];
};

static bool is_leader(const struct supervisor *supervisor)
{
    return supervisor->cluster->task == 0;
}

int relay_task_of(const struct supervisor *supervisor, int rank)
{
    return cluster_task_of(supervisor->cluster, supervisor->options->ranks, rank);
}

static struct frame_socket *link_towards(struct supervisor *supervisor, int rank)
{
    int task = relay_task_of(supervisor, rank);
    if (task == supervisor->cluster->task)
        return &supervisor->processes[rank - supervisor->processes[0].rank].link;
    return &supervisor->cluster->links[is_leader(supervisor) ? task : 0];
}

static int link_count(const struct supervisor *supervisor)
{
    return supervisor->process_count + (is_leader(supervisor) ? supervisor->cluster->size : 1);
}

static struct frame_socket *link_at(struct supervisor *supervisor, int index)
{
    if (index < supervisor->process_count)
        return &supervisor->processes[index].link;
    return &supervisor->cluster->links[index - supervisor->process_count];
}

static void spread_gone(struct supervisor *supervisor, int rank, const struct frame_socket *source)
{
    if (supervisor->gone[rank])
        return;
    supervisor->gone[rank] = true;
    supervisor->ranks_gone++;
    if (supervisor->ledger->slots[rank].state < RANK_RETURNED)
        supervisor->ledger->slots[rank].state = RANK_RETURNED;
    for (int i = 0; i < link_count(supervisor); i++)
        if (link_at(supervisor, i) != source)
            frame_socket_send(link_at(supervisor, i), (struct frame){FRAME_GONE, .from = rank},
                              NULL);
}

static void take_status(struct ledger_slot *slot, const void *data)
{
    struct task_status status;
    memcpy(&status, data, sizeof status);
    slot->advances = status.advances;
    slot->rest_until_ns = status.rest_until_ns;
    slot->state = status.state;
    slot->awaited_since = status.awaited_since;
    slot->awaited_peer = status.awaited_peer;
    memcpy(slot->awaited, status.awaited, sizeof slot->awaited - 1);
    memcpy(slot->label, status.label, sizeof slot->label - 1);
}

void relay_status(struct supervisor *supervisor)
{
    for (int i = 0; i < supervisor->process_count; i++) {
        int rank = supervisor->processes[i].rank;
        const struct ledger_slot *slot = &supervisor->ledger->slots[rank];
        struct task_status status = {slot->advances, slot->rest_until_ns, slot->awaited_since,
                                     slot->state, .awaited_peer = slot->awaited_peer};
        memcpy(status.awaited, slot->awaited, sizeof status.awaited);
        memcpy(status.label, slot->label, sizeof status.label);
        const char *call = slot->call;
        if (call && status.awaited_since != status.advances) {
            snprintf(status.awaited, sizeof status.awaited, "the plugin's %s to return", call);
            status.awaited_since = status.advances;
            status.awaited_peer = -1;
        }
        frame_socket_send(&supervisor->cluster->links[0],
                          (struct frame){FRAME_STATUS, .from = rank, .size = sizeof status},
                          &status);
    }
}

static void take_journal(struct supervisor *supervisor, const struct frame_socket *source,
                         const void *data, size_t size)
{
    ledger_merge(supervisor->ledger, data, size - size % sizeof(struct ledger_record));
    supervisor->reported[source - supervisor->cluster->links] = true;
    supervisor->stopped = true;
}

static void act_on_frames(struct supervisor *supervisor, struct frame_socket *link)
{
    struct frame frame;
    const void *data;
    uint32_t ranks = supervisor->options->ranks;
    while (!supervisor->stopped && frame_socket_next(link, &frame, &data)) {
        if ((uint32_t)frame.from >= ranks || (uint32_t)frame.to >= ranks ||
            frame.channel >= WORLD_CHANNELS)
            continue;
        if (frame.kind == FRAME_MESSAGE && !supervisor->gone[frame.to])
            frame_socket_send(link_towards(supervisor, frame.to), frame, data);
        else if (frame.kind == FRAME_GONE)
            spread_gone(supervisor, frame.from, link);
        else if (frame.kind == FRAME_STATUS && frame.size == sizeof(struct task_status))
            take_status(&supervisor->ledger->slots[frame.from], data);
        else if (frame.kind == FRAME_JOURNAL && is_leader(supervisor))
            take_journal(supervisor, link, data, frame.size);
        else if (frame.kind == FRAME_STOP)
            supervisor->stopped = true;
    }
}

void relay_frames(struct supervisor *supervisor, struct pollfd *interests, uint64_t wait_ns)
{
    int count = link_count(supervisor);
    for (int i = 0; i < count; i++)
        interests[i] = frame_socket_interest(link_at(supervisor, i));
    ppoll(interests, count, &(struct timespec){.tv_nsec = (long)wait_ns}, NULL);
    for (int i = 0; i < count; i++) {
        struct frame_socket *link = link_at(supervisor, i);
        if (interests[i].revents)
            frame_socket_pump(link);
        act_on_frames(supervisor, link);
        int task = i - supervisor->process_count;
        if (task >= 0 && task != supervisor->cluster->task && link->fd < 0)
            supervisor->stopped = true;
    }
}

void relay_departure(struct supervisor *supervisor, struct supervised_process *process)
{
    frame_socket_pump(&process->link);
    act_on_frames(supervisor, &process->link);
    frame_socket_close(&process->link);
    if (process->rank >= 0)
        spread_gone(supervisor, process->rank, NULL);
}

static bool lost(struct cluster *cluster, int task)
{
    if (!*cluster->failure.text)
        error_set(&cluster->failure, "lost contact with task %d of the cluster, on %s", task,
                  cluster_host(cluster, task));
    return false;
}

/* The leader's answer is empty, or says why there is no run. */
static void ask_to_start(struct cluster *cluster)
{
    const struct cluster_inputs *inputs = cluster_inputs();
    struct frame frame = {FRAME_READY, .size = sizeof inputs->hashes};
    const void *data;
    frame_socket_send(&cluster->links[0], frame, inputs->hashes);
    if (frame_socket_await(&cluster->links[0], FRAME_GO, UINT64_MAX, &frame, &data))
        error_set(&cluster->failure, "%.*s", (int)frame.size, (const char *)data);
    else
        lost(cluster, 0);
}

static void decide_on_start(struct cluster *cluster)
{
    uint64_t(*hashes)[CLUSTER_MOST_INPUTS] = calloc(cluster->size, sizeof *hashes);
    if (hashes)
        memcpy(hashes[0], cluster_inputs()->hashes, sizeof *hashes);
    else
        error_set(&cluster->failure, "out of memory for %d tasks", cluster->size);
    for (int task = 1; hashes && task < cluster->size; task++) {
        struct frame frame;
        const void *data;
        if (frame_socket_await(&cluster->links[task], FRAME_READY, UINT64_MAX, &frame, &data) &&
            frame.size == sizeof *hashes)
            memcpy(hashes[task], data, sizeof *hashes);
        else
            lost(cluster, task);
    }
    if (!*cluster->failure.text)
        cluster_inputs_agree(cluster, hashes, &cluster->failure);
    free(hashes);
    struct frame answer = {FRAME_GO, .size = strlen(cluster->failure.text)};
    for (int task = 1; task < cluster->size; task++)
        frame_socket_send(&cluster->links[task], answer, cluster->failure.text);
}

bool relay_start(struct supervisor *supervisor, struct error *error)
{
    struct cluster *cluster = supervisor->cluster;
    if (!*cluster->failure.text)
        (is_leader(supervisor) ? decide_on_start : ask_to_start)(cluster);
    *error = cluster->failure;
    return !*error->text;
}

static void collect_journals(struct supervisor *supervisor)
{
    struct cluster *cluster = supervisor->cluster;
    for (int task = 1; task < cluster->size; task++)
        frame_socket_send(&cluster->links[task], (struct frame){.kind = FRAME_STOP}, NULL);
    uint64_t deadline = monotonic_ns() + JOURNAL_WAIT_NS;
    for (int task = 1; task < cluster->size; task++) {
        struct frame_socket *link = &cluster->links[task];
        struct frame frame;
        const void *data;
        if (supervisor->reported[task])
            continue;
        if (frame_socket_await(link, FRAME_JOURNAL, deadline, &frame, &data)) {
            take_journal(supervisor, link, data, frame.size);
            continue;
        }
        frame_socket_close(link);
        lost(cluster, task);
    }
    /* At time 0 it comes before whatever the loss made the other ranks report. */
    if (*cluster->failure.text)
        ledger_write_verdict(
            supervisor->ledger,
            &(struct verdict){WORLD_UNSUPPORTED, .rank = -1, .observed = cluster->failure.text});
}

static void *trade_with_leader(struct cluster *cluster, void *journal, size_t *size,
                               struct error *error)
{
    struct frame_socket *leader = &cluster->links[0];
    struct frame frame = {FRAME_JOURNAL, .size = *size};
    const void *data;
    frame_socket_send(leader, frame, journal);
    free(journal);
    if (!frame_socket_await(leader, FRAME_JOURNAL, UINT64_MAX, &frame, &data)) {
        lost(cluster, 0);
        *error = cluster->failure;
        return NULL;
    }
    if (frame.from)
        lost(cluster, frame.from);
    *size = frame.size;
    journal = malloc(*size + 1);
    return journal ? memcpy(journal, data, *size) : NULL;
}

void *relay_finish(struct supervisor *supervisor, size_t *size, struct error *error)
{
    struct cluster *cluster = supervisor->cluster;
    if (is_leader(supervisor))
        collect_journals(supervisor);
    error_set(error, "the run's results are too large");
    void *journal = ledger_read(supervisor->ledger, size);
    if (!journal || (cluster->size > 1 && *size > UINT32_MAX)) {
        free(journal);
        return NULL;
    }
    if (!is_leader(supervisor))
        return trade_with_leader(cluster, journal, size, error);
    struct frame frame = {FRAME_JOURNAL, .size = *size};
    for (int task = cluster->size - 1; task > 0; task--)
        frame.from = supervisor->reported[task] ? frame.from : task;
    for (int task = 1; task < cluster->size; task++) {
        frame_socket_send(&cluster->links[task], frame, journal);
        if (!frame_socket_drain(&cluster->links[task], monotonic_ns() + JOURNAL_WAIT_NS))
            frame_socket_close(&cluster->links[task]);
    }
    return journal;
}
