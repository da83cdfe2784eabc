#include "sim/provider/wire.h"

#include <stdlib.h>
#include <sys/param.h>

/* EFA sprays packets over many paths, so even a healthy one reorders them a little. A guess. */
#define PATH_JITTER_NS 400

static struct packet_list held = TAILQ_HEAD_INITIALIZER(held);

static struct packet *allocate(enum packet_type type, struct link *link,
                               struct operation *operation, size_t length)
{
    struct packet *packet = sim_resize(NULL, sizeof *packet + length);
    *packet = (struct packet){.type = type,
                              .link = link,
                              .operation = operation ? operation_hold(operation) : NULL,
                              .length = length};
    return packet;
}

struct packet *packet_new(enum packet_type type, struct link *link, struct operation *operation)
{
    return allocate(type, link, operation, 0);
}

struct packet *packet_cut(struct link *link, struct operation *operation, size_t most)
{
    size_t length = operation->length - operation->sent;
    if (length > most)
        length = most - (operation->remote_range.addr + operation->sent + most) % 128;
    struct packet *packet = allocate(PACKET_DATA, link, operation, length);
    packet->offset = operation->sent;
    operation_read(operation, packet->offset, packet->bytes, length);
    operation->sent += length;
    return packet;
}

void packet_free(struct packet *packet)
{
    if (packet->operation)
        operation_release(packet->operation);
    free(packet);
}

struct packet *packet_pop(struct packet_list *list)
{
    struct packet *packet = TAILQ_FIRST(list);
    if (packet)
        TAILQ_REMOVE(list, packet, entry);
    return packet;
}

static const struct fault *either_end(enum fault_kind kind, const struct link *link)
{
    const struct fault *fault = fault_state(kind, link->from->object.site);
    return fault ? fault : fault_state(kind, link->to->object.site);
}

static bool is_held_up(const struct link *link)
{
    return either_end(FAULT_RAIL_LATE, link) ||
           (link->from->carrier->resends && either_end(FAULT_RAIL_SILENT, link));
}

void wire_deliver(struct packet *packet)
{
    const struct link *link = packet->link;
    if (is_held_up(link))
        TAILQ_INSERT_TAIL(&held, packet, entry);
    else if (either_end(FAULT_RAIL_DOWN, link))
        link->from->carrier->lost(packet, false);
    else if (either_end(FAULT_RAIL_SILENT, link))
        link->from->carrier->lost(packet, true);
    else
        link->from->carrier->arrived(packet);
    faults_step();
}

void wire_release(void)
{
    struct packet_list waiting = TAILQ_HEAD_INITIALIZER(waiting);
    TAILQ_CONCAT(&waiting, &held, entry);
    for (struct packet *packet; (packet = packet_pop(&waiting));)
        wire_deliver(packet);
}

bool wire_holds(const struct operation *operation)
{
    const struct packet *packet;
    TAILQ_FOREACH (packet, &held, entry)
        if (packet->operation == operation)
            return true;
    return false;
}

static void deliver_now(struct sim_timer *timer)
{
    wire_deliver(packet_of_timer(timer));
}

static sim_time straggle(const struct packet *packet)
{
    const struct operation *operation = packet->operation;
    const struct endpoint *from = packet->link->from;
    if (!operation)
        return 0;
    sim_time delay = packet->type == PACKET_ACK ? 0 : operation->delay;
    const struct fault *reorder =
        fault_hit(FAULT_REORDER, operation->link->from->object.site, operation->kind);
    if (reorder)
        delay += fault_random(reorder, reorder->amount);
    if (!packet->ordered && packet->type != PACKET_ACK)
        delay += sim_random_below(&rank_state(from->object.site.rank)->paths, PATH_JITTER_NS);
    return delay;
}

static void crossed(struct sim_transfer *transfer)
{
    struct packet *packet = SIM_CONTAINER(transfer, struct packet, transfer);
    struct link *link = packet->link;
    sim_time now = sim_now(), due = now + straggle(packet);
    bool queues = packet->ordered && link->last_due >= now;
    if (packet->ordered)
        due = link->last_due = MAX(due, link->last_due);
    if (due > now || queues)
        sim_timer_start(&packet->timer, due - now, deliver_now);
    else
        wire_deliver(packet);
}

void wire_send(struct packet *packet)
{
    const struct link *link = packet->link;
    const struct fault *slow = either_end(FAULT_SLOW_RAIL, link);
    struct sim_transfer *transfer = &packet->transfer;
    transfer->from = link->from->address.nic;
    transfer->to = link->to->address.nic;
    transfer->bytes = packet->length * (slow ? slow->amount : 1);
    transfer->what = packet->type == PACKET_DATA ? operation_name(packet->operation) : "control";
    transfer->rank = link->from->object.site.rank;
    transfer->peer = link->to->object.site.rank;
    transfer->arrived = crossed;
    sim_transfer_start(transfer);
}

void wire_signal(struct packet *packet)
{
    const struct link *link = packet->link;
    sim_timer_start(&packet->timer,
                    sim_latency(link->from->address.nic, link->to->address.nic) + straggle(packet),
                    deliver_now);
}
