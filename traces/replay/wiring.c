/* Loads the plugin, makes the connections and registers their buffers; and undoes all that. */
#include "traces/replay/wire.h"

#include "harness/plugin_end.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    HANDLE_BYTES = 256,
    SLOT_ALIGNMENT = 128
};

struct wiring_attempt {
    _Alignas(16) char handle[HANDLE_BYTES];
    struct plugin_end end;
};

static void load_plugin(struct wiring *wiring)
{
    struct player *player = wiring->player;
    const struct replay_options *options = player->stage->options;
    struct error error;
    wiring->plugin = plugin_open(player->rank, options->plugin, options->abi, &error);
    if (!wiring->plugin)
        rank_fail(player->rank, "the plugin loads", "%s", error.text);
    wiring_require(wiring, NULL, "init", plugin_init(wiring->plugin, &wiring->context, 1, -1));
}

static int gpus_on_this_host(struct player *player)
{
    struct rank *rank = player->rank;
    if (rank_is_simulated(rank))
        return MAX(player->stage->options->platform->gpus, player->stage->job->widest_node);
    int node = rank_node(rank), count = 0;
    int *nodes = store_zeroed(rank_count(rank), sizeof *nodes);
    rank_all_gather(rank, &node, sizeof node, nodes);
    for (int i = 0; i < rank_count(rank); i++)
        count += nodes[i] == node;
    free(nodes);
    return MAX(count, 1);
}

static void require_abilities(struct wiring *wiring, const struct wire *wire,
                              const struct plugin_properties *device)
{
    struct rank *rank = wiring->player->rank;
    const char *name = plugin_name(wiring->plugin);
    if (wiring->player->painter.memory == RANK_DEVICE && !(device->ptr_support & NCCL_PTR_CUDA))
        rank_skip(rank, "%s does not take GPU buffers here; use --memory host", name);
    int needed = MAX(wire->widest_group, wire->several_tags ? 2 : 1);
    if (needed > MIN(device->max_recvs, PLUGIN_MAX_GROUP))
        rank_skip(rank,
                  "the trace shares connections between %d senders, and the maxRecvs of %s "
                  "is %d; use --level collectives",
                  needed, name, device->max_recvs);
}

/* The devices are shared evenly among the host's GPUs, and a GPU's channels take its own in turn.
 */
static void choose_devices(struct wiring *wiring)
{
    int devices = 0, gpus = gpus_on_this_host(wiring->player);
    wiring_require(wiring, NULL, "devices", plugin_devices(wiring->plugin, &devices));
    if (devices < 1)
        rank_fail(wiring->player->rank, "the plugin has a device", "it reports %d", devices);
    int first = rank_local_index(wiring->player->rank) % gpus * devices / gpus, known = -1;
    struct plugin_properties properties = {0};
    for (struct wire *wire = wiring->wires; wire < wiring->wires + wiring->count; wire++) {
        if (wire->device < 0 || wire->device >= devices)
            wire->device = first + wire->channel % MAX(devices / gpus, 1);
        if (wire->device != known)
            wiring_require(wiring, NULL, "getProperties",
                           plugin_properties(wiring->plugin, known = wire->device, 0, &properties));
        require_abilities(wiring, wire, &properties);
    }
}

static void step(struct wiring *wiring, struct wire *wire, struct plugin_end *end,
                 ncclResult_t (*take)(struct plugin_end *))
{
    ncclResult_t result = take(end);
    wiring_require(wiring, wire, end->call, result);
    wire->comm = end->comm;
}

static void exchange_handles(struct wiring *wiring, struct wiring_attempt *attempts)
{
    struct rank *rank = wiring->player->rank;
    const int *seats = wiring->player->stage->seat_of;
    for (size_t i = 0; i < wiring->count; i++) {
        struct wire *wire = &wiring->wires[i];
        attempts[i].end = (struct plugin_end){wiring->plugin, wiring->context, wire->device,
                                              wire->sends, attempts[i].handle};
        if (wire->sends)
            continue;
        step(wiring, wire, &attempts[i].end, plugin_end_listen);
        rank_send(rank, seats[wire->peer], attempts[i].handle, HANDLE_BYTES);
        rank_advanced(rank);
    }
    for (size_t i = 0; i < wiring->count; i++) {
        struct wire *wire = &wiring->wires[i];
        if (wire->sends &&
            rank_receive(rank, seats[wire->peer], attempts[i].handle, HANDLE_BYTES) != HANDLE_BYTES)
            rank_fail(rank, "every rank listens", "rank %d ended before it did", wire->peer);
    }
}

/* Connects come first, because the oldest interfaces block in accept. */
static void connect_all(struct wiring *wiring, struct wiring_attempt *attempts)
{
    size_t *pending = store_zeroed(wiring->count, sizeof *pending), count = 0;
    for (int sends = 1; sends >= 0; sends--)
        for (size_t i = 0; i < wiring->count; i++)
            if (wiring->wires[i].sends == sends)
                pending[count++] = i;
    while (count) {
        size_t left = 0;
        for (size_t i = 0; i < count; i++) {
            step(wiring, &wiring->wires[pending[i]], &attempts[pending[i]].end, plugin_end_poll);
            if (!wiring->wires[pending[i]].comm)
                pending[left++] = pending[i];
        }
        const struct wire *first = &wiring->wires[pending[0]];
        if (left < count) {
            player_advanced(wiring->player);
        } else {
            rank_waiting(wiring->player->rank, wiring->player->stage->seat_of[first->peer],
                         "%s on channel %d", first->sends ? "connect" : "accept", first->channel);
            rank_idle(wiring->player->rank);
        }
        count = left;
    }
    free(pending);
}

static size_t pool_bytes(const struct slot_pool *pool)
{
    return pool->slots * pool->slot_bytes;
}

static void open_pool(struct player *player, struct slot_pool *pool)
{
    pool->slot_bytes = round_up(MAX(pool->slot_bytes, 1), SLOT_ALIGNMENT);
    pool->base = rank_alloc(player->rank, player->painter.memory, pool_bytes(pool));
    NEW_ARRAY(pool->free_slots, pool->slots);
    for (; pool->free_count < pool->slots; pool->free_count++)
        pool->free_slots[pool->free_count] = pool->slots - 1 - pool->free_count;
}

static void register_buffers(struct wiring *wiring, struct wire *wire)
{
    struct player *player = wiring->player;
    int type = player->painter.memory == RANK_DEVICE ? NCCL_PTR_CUDA : NCCL_PTR_HOST;
    NEW_ARRAY(wire->messages, wire->capacity);
    wiring_require(wiring, wire, "regMr",
                   plugin_register(wiring->plugin, wire->comm, wire->pool->base,
                                   pool_bytes(wire->pool), type, &wire->slots_handle));
    wire->has_pattern = wire->sends && player->stage->shared_source;
    if (wire->has_pattern)
        wiring_require(wiring, wire, "regMr",
                       plugin_register(wiring->plugin, wire->comm, player->stage->pattern.bytes,
                                       PATTERN_BYTES, NCCL_PTR_HOST, &wire->pattern_handle));
    rank_advanced(player->rank);
}

void wiring_open(struct wiring *wiring)
{
    load_plugin(wiring);
    rank_advanced(wiring->player->rank);
    choose_devices(wiring);
    struct wiring_attempt *attempts = store_zeroed(wiring->count, sizeof *attempts);
    exchange_handles(wiring, attempts);
    connect_all(wiring, attempts);
    free(attempts);
    for (size_t i = 0; i < wiring->pool_count; i++)
        open_pool(wiring->player, &wiring->pools[i]);
    for (size_t i = 0; i < wiring->count; i++)
        register_buffers(wiring, &wiring->wires[i]);
    rank_barrier(wiring->player->rank);
}

static void close_wire(struct wiring *wiring, struct wire *wire)
{
    struct plugin *plugin = wiring->plugin;
    wiring_require(wiring, wire, "deregMr",
                   plugin_deregister(plugin, wire->comm, wire->slots_handle));
    if (wire->has_pattern)
        wiring_require(wiring, wire, "deregMr",
                       plugin_deregister(plugin, wire->comm, wire->pattern_handle));
    step(wiring, wire, &(struct plugin_end){plugin, .sends = wire->sends, .comm = wire->comm},
         plugin_end_close);
    free(wire->messages);
    rank_advanced(wiring->player->rank);
}

void wiring_close(struct wiring *wiring)
{
    struct player *player = wiring->player;
    rank_barrier(player->rank);
    for (size_t i = 0; i < wiring->count; i++)
        close_wire(wiring, &wiring->wires[i]);
    for (struct slot_pool *pool = wiring->pools; pool < wiring->pools + wiring->pool_count;
         pool++) {
        rank_free(player->rank, player->painter.memory, pool->base, pool_bytes(pool));
        free(pool->free_slots);
    }
    wiring_require(wiring, NULL, "finalize", plugin_finalize(wiring->plugin, wiring->context));
    plugin_close(wiring->plugin);
    free(wiring->wires);
    free(wiring->pools);
}
