#include "traces/calibrate/estimate.h"

#include <stdlib.h>
#include <sys/param.h>

/* As our plugin and the fake provider have them. A short message goes at once, on credit; a long
 * one waits for the advert of its receive, and is done when its arrival has been confirmed. */
enum {
    EAGER_BYTES = 8000,
    CREDIT = 256,
    INJECTED_BYTES = 4096,
    STRIPE_BYTES = 64 << 10,
    PIECE_BYTES = 256 << 10,
    HEADER_BYTES = 128,
};

/* The rails of one GPU. Each sends in order, and what it receives arrives in order. */
struct device {
    double free_ns[PLATFORM_MAX_NICS], arrival_ns[PLATFORM_MAX_NICS];
    unsigned turn;
};

struct connection {
    struct port *sender, *receiver;
    struct device *from, *to;
    uint64_t posted, advertised, sent, delivered;
    double posted_ns[SLOTS], advert_ns[SLOTS];
    double arrival_ns[CREDIT];
    uint32_t bytes[CREDIT];
    double released_ns;
    bool departing; /* its next message is in the heap */
};

struct event {
    double time_ns;
    struct connection *connection;
    enum {
        ADVERT,
        DEPARTURE,
        CONFIRMATION
    } kind;
};

struct network {
    const struct plan *plan;
    const struct platform *platform;
    struct gpu_costs costs;
    struct gpu_queue queue;
    struct gpu *gpus;
    struct connection *connections; /* for each link between nodes */
    struct device *devices;
    int rails;
    struct event *heap;
    size_t heap_count;
    double end_ns, quiet_ns;
};

static void heap_add(struct network *network, struct event event)
{
    size_t at = network->heap_count++;
    for (; at && network->heap[(at - 1) / 2].time_ns > event.time_ns; at = (at - 1) / 2)
        network->heap[at] = network->heap[(at - 1) / 2];
    network->heap[at] = event;
}

static struct event heap_take(struct network *network)
{
    struct event *heap = network->heap, first = heap[0], last = heap[--network->heap_count];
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

/* Returns when it has arrived. */
static double transmit(struct network *network, struct device *from, struct device *to,
                       double time_ns, double bytes)
{
    const struct platform *platform = network->platform;
    int stripes = MIN(MAX((int)(bytes / STRIPE_BYTES), 1), network->rails);
    double stripe = bytes / stripes + HEADER_BYTES, piece = MIN(stripe, PIECE_BYTES),
           arrival_ns = 0;
    double piece_ns = 1000 * platform->message_gap_us + 8 * piece / platform->nic_gbps;
    double lag_ns =
        platform->stream_gbps > 0 ? MAX(8 * piece / platform->stream_gbps - piece_ns, 0) : 0;
    for (int i = 0; i < stripes; i++) {
        int rail = bytes > EAGER_BYTES ? from->turn++ % network->rails : 0;
        time_ns += 1000 * platform->message_overhead_us;
        from->free_ns[rail] = MAX(time_ns, from->free_ns[rail]) + piece_ns * stripe / piece;
        to->arrival_ns[rail] =
            MAX(to->arrival_ns[rail], from->free_ns[rail] + lag_ns + 1000 * platform->latency_us);
        arrival_ns = MAX(arrival_ns, to->arrival_ns[rail]);
    }
    network->quiet_ns = MAX(network->quiet_ns, arrival_ns);
    return arrival_ns;
}

static void serve_receiver(struct network *network, struct connection *connection)
{
    for (uint64_t time_ns; port_has_room(connection->receiver, connection->posted, &time_ns);) {
        connection->posted_ns[connection->posted++ % SLOTS] = time_ns;
        if (connection->receiver->largest > EAGER_BYTES)
            heap_add(network, (struct event){time_ns, connection, ADVERT});
        else
            connection->advertised++;
    }
    for (; connection->delivered < MIN(connection->sent, connection->posted);
         connection->delivered++) {
        uint64_t number = connection->delivered;
        port_delivered(
            connection->receiver, connection->bytes[number % CREDIT],
            MAX(connection->arrival_ns[number % CREDIT], connection->posted_ns[number % SLOTS]));
    }
}

static void serve_sender(struct network *network, struct connection *connection)
{
    const struct lane *lane = connection->sender->lane;
    size_t slot = connection->sent % SLOTS;
    if (connection->departing || connection->sent == lane->produced)
        return;
    bool eager = lane->bytes[slot] <= EAGER_BYTES;
    if (connection->sent >= (eager ? connection->delivered + CREDIT : connection->advertised))
        return;
    connection->departing = true;
    double time_ns = MAX(lane->ready_ns[slot], eager ? 0 : connection->advert_ns[slot]);
    heap_add(network, (struct event){time_ns, connection, DEPARTURE});
}

static void port_changed(struct port *port)
{
    serve_receiver(port->gpu->owner, port->proxy);
    serve_sender(port->gpu->owner, port->proxy);
}

/* Sends finish in order, so a short one behind a long one waits for that one's confirmation. */
static void release(struct connection *connection, double time_ns)
{
    connection->released_ns = MAX(connection->released_ns, time_ns);
    const struct lane *lane = connection->sender->lane;
    do
        port_released(connection->sender, connection->released_ns);
    while (lane->consumed < connection->sent && lane->bytes[lane->consumed % SLOTS] <= EAGER_BYTES);
}

static void depart(struct network *network, struct connection *connection, double time_ns)
{
    const struct lane *lane = connection->sender->lane;
    uint64_t number = connection->sent++;
    uint32_t bytes = connection->bytes[number % CREDIT] = lane->bytes[number % SLOTS];
    double arrival_ns = transmit(network, connection->from, connection->to, time_ns, bytes);
    connection->arrival_ns[number % CREDIT] = arrival_ns;
    connection->departing = false;
    if (bytes > EAGER_BYTES)
        heap_add(network, (struct event){arrival_ns, connection, CONFIRMATION});
    else if (lane->consumed == number)
        release(connection, bytes < INJECTED_BYTES
                                ? time_ns
                                : arrival_ns + 1000 * network->platform->latency_us);
}

static void happen(struct network *network, struct event event)
{
    struct connection *connection = event.connection;
    if (event.kind == DEPARTURE) {
        depart(network, connection, event.time_ns);
    } else {
        double arrival_ns = transmit(network, connection->to, connection->from, event.time_ns, 0);
        if (event.kind == ADVERT)
            connection->advert_ns[connection->advertised++ % SLOTS] = arrival_ns;
        else
            release(connection, arrival_ns);
    }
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

static struct device *device_of(const struct network *network, int index)
{
    const struct job *job = network->plan->job;
    const struct job_rank *rank = &job->ranks[index];
    int gpus = MAX(network->platform->gpus, job->widest_node);
    return &network->devices[rank->node * job->widest_node +
                             rank->local * MIN(network->platform->nics, gpus) / gpus];
}

static void connect_links(struct network *network)
{
    const struct plan *plan = network->plan;
    network->rails =
        MAX(network->platform->nics / MAX(network->platform->gpus, plan->job->widest_node), 1);
    size_t count = 0;
    for (size_t i = 0; i < plan->link_count; i++)
        count += !plan->links[i].local;
    NEW_ARRAY(network->heap, count * (2 * SLOTS + 1 + CREDIT));
    struct connection *connection = NEW_ARRAY(network->connections, count);
    for (size_t i = 0; i < plan->link_count; i++) {
        const struct link *link = &plan->links[i];
        if (link->local)
            continue;
        connection->sender = gpu_port(&network->gpus[link->from], i);
        connection->receiver = gpu_port(&network->gpus[link->to], i);
        connection->sender->proxy = connection->receiver->proxy = connection;
        connection->from = device_of(network, link->from);
        connection->to = device_of(network, link->to);
        connection++;
    }
}

static void network_open(struct network *network)
{
    static const struct gpu_hooks hooks = {.port_changed = port_changed,
                                           .entry_ended = entry_ended};
    const struct plan *plan = network->plan;
    const struct job *job = plan->job;
    NEW_ARRAY(network->gpus, job->rank_count);
    NEW_ARRAY(network->devices, job->node_count * job->widest_node);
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
    free(network->devices);
}

void estimate_times(const struct plan *plan, const struct platform *platform, const bool *skipped,
                    double *shape_ns)
{
    const struct job *job = plan->job;
    struct network network = {.plan = plan, .platform = platform, .costs = gpu_costs_of(platform)};
    size_t *entries = store_zeroed(job->rank_count, sizeof *entries);
    network_open(&network);
    for (size_t shape = 0; shape < job->shape_count; shape++) {
        uint64_t start_ns = MAX(network.end_ns, network.quiet_ns);
        for (int rank = 0; rank < job->rank_count; rank++) {
            if (!job_takes_part(job, &job->shapes[shape], rank))
                continue;
            if (!skipped[shape])
                gpu_launch(&network.gpus[rank], entries[rank], start_ns);
            entries[rank]++;
        }
        gpu_queue_run(&network.queue);
        while (network.heap_count)
            happen(&network, heap_take(&network));
        if (!skipped[shape])
            shape_ns[shape] = network.end_ns - start_ns;
    }
    network_close(&network);
    free(entries);
}
