#include "traces/calibrate/estimate.h"

#include <stdlib.h>
#include <sys/param.h>

/* As the rdma transport and the fake provider have them. */
enum {
    EAGER_BYTES = 8 << 10,
    STRIPE_BYTES = 32 << 10,
    PIECE_BYTES = 256 << 10,
};

struct connection {
    struct port *sender, *receiver;
    double *nic_free_ns;
    uint64_t sent;
    double arrival_ns;
    bool waiting; /* its next message is in the heap */
};

struct departure {
    double time_ns;
    struct connection *connection;
};

struct network {
    const struct plan *plan;
    const struct platform *platform;
    struct gpu_costs costs;
    struct gpu_queue queue;
    struct gpu *gpus;
    struct connection *connections; /* for each link */
    double *nics;
    int rails;
    struct departure *heap;
    size_t heap_count;
    double end_ns;
};

static void heap_add(struct network *network, struct departure departure)
{
    size_t at = network->heap_count++;
    for (; at && network->heap[(at - 1) / 2].time_ns > departure.time_ns; at = (at - 1) / 2)
        network->heap[at] = network->heap[(at - 1) / 2];
    network->heap[at] = departure;
}

static struct departure heap_take(struct network *network)
{
    struct departure *heap = network->heap, first = heap[0], last = heap[--network->heap_count];
    size_t at = 0;
    for (size_t child = 1; child < network->heap_count; at = child, child = 2 * at + 1) {
        child += child + 1 < network->heap_count && heap[child + 1].time_ns < heap[child].time_ns;
        if (heap[child].time_ns >= last.time_ns)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

/* A long message waits until the sender has heard of its receive. */
static void port_changed(struct port *port)
{
    struct network *network = port->gpu->owner;
    struct connection *connection = port->proxy;
    const struct lane *lane = connection->sender->lane;
    uint64_t posted_ns;
    if (connection->waiting || connection->sent == lane->produced ||
        !port_has_room(connection->receiver, connection->sent, &posted_ns))
        return;
    size_t slot = connection->sent % SLOTS;
    double time_ns = lane->ready_ns[slot];
    if (lane->bytes[slot] > EAGER_BYTES)
        time_ns = MAX(time_ns, posted_ns + 1000 * network->platform->latency_us);
    connection->waiting = true;
    connection->arrival_ns = MAX(connection->arrival_ns, posted_ns);
    heap_add(network, (struct departure){time_ns, connection});
}

static void depart(struct network *network, struct departure departure)
{
    const struct platform *platform = network->platform;
    struct connection *connection = departure.connection;
    uint32_t bytes = connection->sender->lane->bytes[connection->sent++ % SLOTS];
    double stripe = (double)bytes / MIN(MAX(bytes / STRIPE_BYTES, 1), (uint32_t)network->rails);
    double piece = MIN(stripe, PIECE_BYTES), latency_ns = 1000 * platform->latency_us;
    double gaps_ns = 1000 * platform->message_gap_us * MAX(stripe / PIECE_BYTES, 1);
    double start_ns =
        MAX(departure.time_ns + 1000 * platform->message_overhead_us, *connection->nic_free_ns);
    double wire_ns = gaps_ns + 8 * stripe / platform->nic_gbps;
    *connection->nic_free_ns = start_ns + wire_ns * (bytes ? bytes / stripe : 1) / network->rails;
    double left_ns = start_ns + wire_ns;
    if (platform->stream_gbps > 0)
        left_ns += MAX(8 * piece / platform->stream_gbps - 8 * piece / platform->nic_gbps -
                           1000 * platform->message_gap_us,
                       0);
    connection->arrival_ns = MAX(connection->arrival_ns, left_ns + latency_ns);
    connection->waiting = false;
    port_delivered(connection->receiver, bytes, connection->arrival_ns);
    port_released(connection->sender, left_ns + 2 * latency_ns);
    port_changed(connection->sender);
    gpu_queue_run(&network->queue);
}

static void entry_ended(struct gpu *gpu, size_t entry, uint64_t start_ns, uint64_t end_ns)
{
    (void)entry, (void)start_ns;
    struct network *network = gpu->owner;
    network->end_ns = MAX(network->end_ns, end_ns);
}

static struct gpu *gpu_of(void *network, int rank)
{
    return &((struct network *)network)->gpus[rank];
}

static void connect_links(struct network *network)
{
    const struct plan *plan = network->plan;
    int gpus = MAX(network->platform->gpus, plan->job->widest_node), nics = network->platform->nics;
    network->rails = MAX(nics / gpus, 1);
    for (size_t i = 0; i < plan->link_count; i++) {
        const struct link *link = &plan->links[i];
        const struct job_rank *from = &plan->job->ranks[link->from];
        struct connection *connection = &network->connections[i];
        connection->sender = gpu_port(&network->gpus[link->from], i);
        connection->receiver = gpu_port(&network->gpus[link->to], i);
        connection->sender->proxy = connection->receiver->proxy = connection;
        connection->nic_free_ns = &network->nics[from->node * nics + from->local * nics / gpus];
    }
}

static void network_open(struct network *network)
{
    static const struct gpu_hooks hooks = {.port_changed = port_changed,
                                           .entry_ended = entry_ended};
    const struct plan *plan = network->plan;
    const struct job *job = plan->job;
    NEW_ARRAY(network->gpus, job->rank_count);
    NEW_ARRAY(network->connections, plan->link_count);
    NEW_ARRAY(network->heap, plan->link_count);
    NEW_ARRAY(network->nics, job->node_count * network->platform->nics);
    for (int i = 0; i < job->rank_count; i++) {
        network->gpus[i] = (struct gpu){.plan = plan,
                                        .costs = &network->costs,
                                        .hooks = &hooks,
                                        .queue = &network->queue,
                                        .rank = i,
                                        .owner = network};
        gpu_open(&network->gpus[i]);
    }
    for (int i = 0; i < job->rank_count; i++)
        gpu_join(&network->gpus[i], gpu_of, network);
    connect_links(network);
}

static void network_close(struct network *network)
{
    for (int i = 0; i < network->plan->job->rank_count; i++)
        gpu_close(&network->gpus[i]);
    free(network->gpus);
    free(network->connections);
    free(network->heap);
    free(network->nics);
}

void estimate_times(const struct plan *plan, const struct platform *platform, const bool *skipped,
                    double *shape_ns)
{
    const struct job *job = plan->job;
    struct network network = {.plan = plan, .platform = platform, .costs = gpu_costs_of(platform)};
    size_t *entries = store_zeroed(job->rank_count, sizeof *entries);
    network_open(&network);
    for (size_t shape = 0; shape < job->shape_count; shape++) {
        /* Late enough for the last acknowledgements to be home. */
        uint64_t start_ns = network.end_ns + 2000 * platform->latency_us;
        for (int rank = 0; rank < job->rank_count; rank++) {
            if (!job_takes_part(job, &job->shapes[shape], rank))
                continue;
            if (!skipped[shape])
                gpu_launch(&network.gpus[rank], entries[rank], start_ns);
            entries[rank]++;
        }
        gpu_queue_run(&network.queue);
        while (network.heap_count)
            depart(&network, heap_take(&network));
        if (!skipped[shape])
            shape_ns[shape] = network.end_ns - start_ns;
    }
    network_close(&network);
    free(entries);
}
