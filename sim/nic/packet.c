#include "sim/nic/packet.h"

#include "sim/effect.h"
#include "sim/engine/lookahead.h"

#include <sys/param.h>

/* EFA sprays packets over many paths, so even a healthy one reorders them a little. A guess. */
#define PATH_JITTER_NS 400

static TAILQ_HEAD(held_packets, nic_packet) held = TAILQ_HEAD_INITIALIZER(held);
static struct sim_random *randoms;

void packets_start(void)
{
    randoms = sim_alloc(sim_config()->ranks * sizeof *randoms);
    for (int rank = 0; rank < sim_config()->ranks; rank++)
        randoms[rank] = sim_random_stream("paths", rank);
}

struct sim_random *packets_random(int rank)
{
    return &randoms[rank];
}

static const struct fault *either_end(enum fault_kind kind, const struct nic_path *path)
{
    const struct fault *fault = fault_state(kind, path->from.site);
    return fault ? fault : fault_state(kind, path->to.site);
}

/* What a NIC sends to itself never reaches the cable. */
static bool rail_is(enum fault_kind kind, const struct nic_path *path)
{
    return path->from.nic != path->to.nic && either_end(kind, path);
}

static bool is_silent(const struct nic_path *path)
{
    return rail_is(FAULT_RAIL_SILENT, path) ||
           (path->from.nic != path->to.nic && faults_cut_between(path->from.nic, path->to.nic));
}

static bool is_held_up(const struct nic_path *path)
{
    return rail_is(FAULT_RAIL_LATE, path) || (path->protocol->resends && is_silent(path));
}

void packet_deliver(struct nic_packet *packet)
{
    const struct nic_path *path = packet->path;
    if (is_held_up(path))
        TAILQ_INSERT_TAIL(&held, packet, held_entry);
    else if (rail_is(FAULT_RAIL_DOWN, path) || either_end(FAULT_NIC_GONE, path))
        path->protocol->lost(packet, false);
    else if (is_silent(path))
        path->protocol->lost(packet, true);
    else
        path->protocol->arrived(packet);
    faults_step();
}

void packets_release(void)
{
    struct held_packets waiting = TAILQ_HEAD_INITIALIZER(waiting);
    TAILQ_CONCAT(&waiting, &held, held_entry);
    for (struct nic_packet *packet; (packet = TAILQ_FIRST(&waiting));) {
        TAILQ_REMOVE(&waiting, packet, held_entry);
        packet_deliver(packet);
    }
}

bool packets_held(const struct nic_work *work)
{
    const struct nic_packet *packet;
    TAILQ_FOREACH (packet, &held, held_entry)
        if (packet->work == work)
            return true;
    return false;
}

static void deliver_now(struct sim_timer *timer)
{
    packet_deliver(SIM_CONTAINER(timer, struct nic_packet, timer));
}

static sim_time straggle(const struct nic_packet *packet)
{
    const struct nic_work *work = packet->work;
    if (!work)
        return 0;
    sim_time delay = packet->acknowledges ? 0 : work->delay;
    const struct fault *reorder = fault_hit(FAULT_REORDER, work->site, work->kind);
    if (reorder)
        delay += fault_random(reorder, reorder->amount);
    /* A sender's receivers may be out of step, and would draw from its stream in either order. */
    const struct nic_end *end = lookahead_is_on() ? &packet->path->to : &packet->path->from;
    if (!packet->ordered && !packet->acknowledges)
        delay += sim_random_below(packets_random(end->site.rank), PATH_JITTER_NS);
    return delay;
}

static void crossed(struct sim_transfer *transfer)
{
    struct nic_packet *packet = SIM_CONTAINER(transfer, struct nic_packet, transfer);
    struct nic_path *path = packet->path;
    sim_time now = sim_now(), due = now + straggle(packet);
    bool queues = packet->ordered && path->last_due >= now;
    if (packet->ordered)
        due = path->last_due = MAX(due, path->last_due);
    if (due > now || queues)
        sim_timer_start(&packet->timer, due - now, deliver_now);
    else
        packet_deliver(packet);
}

void packet_send(struct nic_packet *packet)
{
    const struct nic_path *path = packet->path;
    const struct fault *slow = either_end(FAULT_SLOW_RAIL, path);
    struct sim_transfer *transfer = &packet->transfer;
    transfer->from = path->from.nic;
    transfer->to = path->to.nic;
    transfer->bytes = packet->length;
    transfer->padding = slow ? packet->length * (slow->amount - 1) : 0;
    transfer->what = packet->carries_data ? work_name(packet->work) : "control";
    transfer->rank = path->from.site.rank;
    transfer->peer = path->to.site.rank;
    transfer->arrived = crossed;
    sim_effect((struct sim_effect){SIM_CARRIED, .length = packet->length, .rank = transfer->rank,
                                   .from_nic = transfer->from->index,
                                   .to_nic = transfer->to->index});
    sim_transfer_start(transfer);
}

void packet_signal(struct nic_packet *packet)
{
    const struct nic_path *path = packet->path;
    sim_timer_start_on(path->to.nic->host, &packet->timer,
                       sim_latency(path->from.nic, path->to.nic) + straggle(packet), deliver_now);
}
