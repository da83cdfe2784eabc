#include "traces/replay/proxy.h"

#include "common/random.h"
#include "traces/collective/paths.h"
#include "traces/replay/node.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

static void stir(struct proxy *proxy)
{
    struct player *player = proxy->wiring.player;
    if (!proxy->stirred && rank_current() != player->rank)
        rank_wake(rank_current(), rank_index(player->rank));
    proxy->stirred = true;
}

static void port_changed(struct link_end *port)
{
    struct proxy *proxy = port->gpu->owner;
    struct wire *wire = port->proxy;
    bool *is_active = &proxy->is_active[wire - proxy->wiring.wires];
    if (!*is_active)
        proxy->active[proxy->active_count++] = wire;
    *is_active = true;
    stir(proxy);
}

static void entry_ended(struct gpu *gpu, size_t entry, uint64_t start_ns, uint64_t end_ns)
{
    struct proxy *proxy = gpu->owner;
    proxy->entry_ended(proxy, entry, start_ns, end_ns);
    stir(proxy);
}

static void wrong_size(struct link_end *port, uint32_t expected, uint32_t got)
{
    const struct planned_link *link = &port->gpu->plan->links[port->link];
    rank_fail(rank_current(), "a receive reports the length that was sent",
              "receive %" PRIu64
              " on rank %d, from rank %d on channel %d, reports %u bytes, not %u",
              (uint64_t)port->lane->consumed, link->to, link->from, link->channel, got, expected);
}

static const struct gpu_hooks hooks = {port_changed, entry_ended, wrong_size};

static void message_finished(struct wire *wire, const struct replayed_message *message)
{
    struct link_end *port = wire->owner;
    struct proxy *proxy = port->gpu->owner;
    uint64_t now_ns = rank_now_ns(proxy->wiring.player->rank);
    if (wire->sends)
        port_released(port, now_ns);
    else
        port_delivered(port, message->length, now_ns);
}

/* An exchange's connections share one pool for each comm and direction, as do single sends. */
static void size_pool(struct wiring *wiring, struct table *shared, struct wire *wire,
                      const struct planned_link *link)
{
    uint32_t own = NO_INDEX;
    uint32_t *number = link->route == ROUTE_CHANNEL
                           ? &own
                           : index_at(shared, KEY(link->comm, link->route, wire->sends));
    if (*number == NO_INDEX)
        *number = wiring->pool_count++;
    struct slot_pool *pool = wire->pool = &wiring->pools[*number];
    pool->slot_bytes = MAX(pool->slot_bytes, wire->sends ? link->largest : link->slot_bytes);
    uint32_t most = exchange_width(&wiring->player->stage->plan->graphs[link->comm]) * SLOTS;
    pool->slots += link->route == ROUTE_EXCHANGE && pool->slots >= most ? 0 : link->depth;
}

/* With PXN a message crosses NVLink first, and leaves by the NIC on its receiver's rail. */
static int device_for(const struct plan *plan, const struct planned_link *link, bool sends)
{
    const struct nccl_settings *nccl = &plan->graphs[link->comm].nccl;
    if (!sends || !nccl->pxn)
        return -1;
    return device_of_gpu(nccl, plan->job->ranks[link->to].local, plan->job->widest_node);
}

static void lay_wires(struct proxy *proxy)
{
    struct wiring *wiring = &proxy->wiring;
    struct gpu *gpu = &proxy->gpu;
    struct table shared = {0};
    NEW_ARRAY(wiring->wires, gpu->port_count);
    NEW_ARRAY(wiring->pools, gpu->port_count);
    for (struct link_end *port = gpu->ports; port < gpu->ports + gpu->port_count; port++) {
        const struct planned_link *link = &gpu->plan->links[port->link];
        if (link->local)
            continue;
        struct wire *wire = port->proxy = &wiring->wires[wiring->count++];
        *wire = (struct wire){
            .peer = port->sends ? link->to : link->from,
            .sends = port->sends,
            .channel = link->channel,
            .device = device_for(gpu->plan, link, port->sends),
            .capacity = link->depth,
            .owner = port,
        };
        size_pool(wiring, &shared, wire, link);
    }
    table_free(&shared);
    NEW_ARRAY(proxy->active, wiring->count);
    NEW_ARRAY(proxy->is_active, wiring->count);
}

void proxy_open(struct proxy *proxy, struct player *player)
{
    struct stage *stage = player->stage;
    proxy->wiring = (struct wiring){.player = player, .finished = message_finished};
    proxy->gpu = (struct gpu){
        .plan = stage->plan,
        .costs = &stage->costs,
        .hooks = &hooks,
        .queue = &stage->queue,
        .rank = player->index,
        .owner = proxy,
    };
    gpu_model_open(&proxy->gpu);
    lay_wires(proxy);
    proxy->shared_lanes = node_join(player, &proxy->gpu);
    wiring_open(&proxy->wiring);
}

void proxy_close(struct proxy *proxy)
{
    wiring_close(&proxy->wiring);
    node_leave(proxy->wiring.player, proxy->shared_lanes);
    gpu_model_close(&proxy->gpu);
    free(proxy->active);
    free(proxy->is_active);
}

/* Whether the wire has a message to post, and from when if it is a receive. */
static bool next_message(const struct wire *wire, struct replayed_message *message,
                         uint64_t *time_ns)
{
    const struct link_end *port = wire->owner;
    size_t slot = wire->posted % SLOTS;
    if (wire->sends ? wire->posted == port->lane->produced
                    : !port_has_room(port, wire->posted, time_ns))
        return false;
    *message = (struct replayed_message){
        .size = wire->sends ? port->lane->bytes[slot] : port->slot_bytes,
        .length = ANY_LENGTH,
        .flagged = port->protocol != PROTOCOL_SIMPLE,
        .key = random_mix(port->link, 0) + wire->posted,
        .number = wire->posted,
        .tag = port->gpu->plan->links[port->link].from,
    };
    return true;
}

struct round {
    bool advanced;
    uint64_t deadline_ns;
};

/* False once the wire has nothing left to do. */
static bool serve(struct proxy *proxy, struct wire *wire, struct round *round)
{
    struct link_end *port = wire->owner;
    struct replayed_message message;
    uint64_t time_ns = 0;
    while (wire_poll(&proxy->wiring, wire)) {
        round->advanced = true;
        gpu_queue_run(proxy->gpu.queue);
    }
    while (next_message(wire, &message, &time_ns)) {
        if (wire->sends)
            time_ns = port_send_due_ns(port, wire->posted, rank_now_ns(proxy->wiring.player->rank),
                                       &proxy->busy_ns);
        if (time_ns > rank_now_ns(proxy->wiring.player->rank)) {
            round->deadline_ns = MIN(round->deadline_ns, time_ns);
            return true;
        }
        if (!wire_post(&proxy->wiring, wire, &message, 1))
            return true;
        port->due_ns = 0;
        round->advanced = true;
    }
    return wire_is_busy(wire);
}

static bool look_at_shared_lanes(struct gpu *gpu)
{
    uint64_t steps = gpu->queue->steps;
    for (struct link_end *port = gpu->ports; port < gpu->ports + gpu->port_count; port++)
        if (!port->proxy)
            port_look_again(port);
    gpu_queue_run(gpu->queue);
    return gpu->queue->steps != steps;
}

static void describe_wait(struct proxy *proxy, size_t entry)
{
    struct player *player = proxy->wiring.player;
    char during[80] = "";
    if (entry < player->part->entry_count) {
        const struct shape *shape = job_shape_of(player->stage->job, &player->part->entries[entry]);
        snprintf(during, sizeof during, ", in its operation %zu (%s of %" PRIu64 " bytes)", entry,
                 trace_op_name(shape->op), shape->bytes);
    }
    const struct wire *oldest = NULL;
    for (size_t i = 0; i < proxy->active_count; i++)
        if (!oldest || (proxy->active[i]->sends && !oldest->sends))
            oldest = proxy->active[i];
    if (oldest)
        wire_describe_wait(&proxy->wiring, oldest, during);
    else
        rank_waiting(player->rank, -1, "another GPU of its node%s", during);
}

static void poll_once(struct proxy *proxy, size_t entry, uint64_t deadline_ns)
{
    struct round round = {.deadline_ns = deadline_ns};
    proxy->stirred = false;
    for (size_t i = 0; i < proxy->active_count;) {
        struct wire *wire = proxy->active[i];
        if (serve(proxy, wire, &round)) {
            i++;
        } else {
            proxy->is_active[wire - proxy->wiring.wires] = false;
            proxy->active[i] = proxy->active[--proxy->active_count];
        }
    }
    if (proxy->shared_lanes)
        round.advanced |= look_at_shared_lanes(&proxy->gpu);
    if (round.advanced || proxy->stirred || (!proxy->active_count && !proxy->gpu.unfinished))
        player_advanced(proxy->wiring.player);
    else if (player_idle(proxy->wiring.player, round.deadline_ns))
        describe_wait(proxy, entry);
}

void proxy_run_batch(struct proxy *proxy, size_t first, uint64_t start_ns)
{
    gpu_launch(&proxy->gpu, first, start_ns);
    gpu_queue_run(proxy->gpu.queue);
    while (proxy->gpu.unfinished)
        poll_once(proxy, first, UINT64_MAX);
    player_advanced(proxy->wiring.player);
}

void proxy_pause(struct proxy *proxy, uint64_t until_ns)
{
    struct rank *rank = proxy->wiring.player->rank;
    while (proxy->active_count && rank_now_ns(rank) < until_ns)
        poll_once(proxy, SIZE_MAX, until_ns);
    uint64_t now_ns = rank_now_ns(rank);
    if (until_ns > now_ns)
        rank_sleep(rank, until_ns - now_ns);
}

void proxy_drain(struct proxy *proxy, uint64_t until_ns)
{
    while (proxy->active_count)
        poll_once(proxy, SIZE_MAX, UINT64_MAX);
    proxy_pause(proxy, until_ns);
}
