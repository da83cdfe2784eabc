#include "traces/replay/proxy.h"

#include <sys/param.h>

enum {
    MESSAGES = 8,
    SHORTEST = 8, /* the first, since short messages have a set-up of their own */
    LONGEST = 512 << 10
};

static void ignore(struct wire *wire, const struct replayed_message *message)
{
    (void)wire, (void)message;
}

/* One message at a time, and none where a pool has fewer slots than connections. */
static bool serve(struct wiring *wiring, struct wire *wire, bool *advanced)
{
    const struct link_end *port = wire->owner;
    const struct planned_link *link = &port->gpu->plan->links[port->link];
    const struct graph *graph = &port->gpu->plan->graphs[link->comm];
    bool crowded = link->route == ROUTE_EXCHANGE && 2 * graph->size > exchange_width(graph) * SLOTS;
    if (crowded || wire->retired == MESSAGES)
        return false;
    uint64_t size = MIN(link->largest, wire->retired ? LONGEST : SHORTEST);
    struct replayed_message message = {
        .size = size, .length = size, .key = wire->posted, .tag = link->from};
    *advanced |=
        wire_is_busy(wire) ? wire_poll(wiring, wire) : wire_post(wiring, wire, &message, 1);
    return true;
}

void proxy_warm_up(struct proxy *proxy)
{
    struct wiring wiring = proxy->wiring;
    struct player *player = wiring.player;
    wiring.finished = ignore;
    for (const struct wire *unfinished = wiring.wires; unfinished;) {
        bool advanced = false;
        unfinished = NULL;
        for (struct wire *wire = wiring.wires; wire < wiring.wires + wiring.count; wire++)
            if (serve(&wiring, wire, &advanced))
                unfinished = wire;
        if (advanced || !unfinished)
            player_advanced(player);
        else if (player_idle(player, UINT64_MAX))
            wire_describe_wait(&wiring, unfinished, ", to warm up");
    }
    struct player_report record = {.kind = PLAYED_WARM_UP};
    for (struct wire *wire = wiring.wires; wire < wiring.wires + wiring.count; wire++) {
        record.count += wire->sends ? wire->posted : 0;
        wire->posted = wire->retired = 0;
    }
    player_tell(player, record);
    rank_barrier(player->rank);
}
