/* Each NIC sends one transfer at a time, because many concurrent flows are ruinous in SimGrid. A
 * transfer of a packet or two is over before sharing could matter, so it is timed directly; so is
 * a long one for as long as it has no rival. But whatever crosses uplinks that can fill is a
 * flow, however short. */
#include "sim/net/net.h"

#include "sim/engine/lookahead.h"
#include "sim/engine/timers.h"
#include "sim/net/flows.h"
#include "sim/platform/pci.h"

#include <math.h>
#include <string.h>

#define COUNTER_NAME "nic.%d.%s"

enum counter {
    BYTES,
    PACKETS,
    BUSY_NS,
    COUNTERS
};

static const char *const counter_names[] = {"bytes", "packets", "busy_ns"};

struct transfer_queue {
    struct sim_transfer *head, *tail;
};

struct net_port {
    struct sim_nic nic;
    double speed;
    struct transfer_queue outgoing, incoming;
    struct sim_timer sender, receiver;
    sim_time last_arrival, occupied_until;
    /* When the switch will have handed on all long transfers to here, and the one from here. */
    sim_time drained_at, handed_on_at;
    int flows_in;
    bool holds_order;             /* with a transfer that may share links */
    struct net_port *sole_sender; /* of a long transfer to here that has not needed to be a flow */
    uint64_t counters[COUNTERS];
};

static const struct platform *platform;
static struct net_port **ports;
static int port_count;
static struct switches switches;
static double *uplink_speeds[TIERS];
static bool can_fill[TIERS]; /* the tier's uplinks, of which some are narrower than what is below */
static bool flows_ready;
static struct sim_timer flow_timer;

static void send_next(struct net_port *port);

static sim_time nanoseconds(double microseconds)
{
    return (sim_time)(microseconds * 1000 + 0.5);
}

void net_start(void)
{
    platform = &sim_config()->platform;
    port_count = sim_host_count() * platform->nics;
    ports = sim_alloc(port_count * sizeof *ports);
    if (!platform->leaf_hosts)
        return;
    if (!switches_open(&switches, platform, sim_host_count()))
        sim_fail(SIM_UNSUPPORTED, "out of memory for the cluster's switches");
    can_fill[TIER_LEAF] = platform->oversubscription > 1;
    can_fill[TIER_POD] = platform->pod_oversubscription > 1;
    for (int tier = 0; tier < switches.tiers; tier++) {
        uplink_speeds[tier] = sim_alloc(switches.count[tier] * sizeof(double));
        for (int number = 0; number < switches.count[tier]; number++)
            uplink_speeds[tier][number] = 1;
    }
}

const struct switches *net_switches(void)
{
    return &switches;
}

static int tiers_between(const struct sim_nic *from, const struct sim_nic *to)
{
    return switches.tiers
               ? switches_cross(&switches, from->host, from->index, to->host, to->index).tiers
               : 0;
}

const struct sim_nic *sim_nic_by_id(int id)
{
    if (!ports[id]) {
        struct pci_function function = pci_nic(platform, id % platform->nics);
        ports[id] = sim_alloc(sizeof(struct net_port));
        ports[id]->speed = 1;
        ports[id]->nic = (struct sim_nic){.id = id,
                                          .host = id / platform->nics,
                                          .index = id % platform->nics,
                                          .pci = {.bus = function.bus, .device = function.slot},
                                          .vendor_id = function.vendor,
                                          .device_id = function.device,
                                          .bits_per_second = (uint64_t)(platform->nic_gbps * 1e9)};
        snprintf(ports[id]->nic.name, sizeof ports[id]->nic.name, PCI_NIC_NAME, function.bus,
                 function.slot);
    }
    return &ports[id]->nic;
}

const struct sim_nic *sim_nic(int host, int index)
{
    return sim_nic_by_id(host * platform->nics + index);
}

sim_time sim_latency(const struct sim_nic *from, const struct sim_nic *to)
{
    int hops = switches.tiers ? switches_extra_hops(&switches, tiers_between(from, to)) : 0;
    return nanoseconds(platform->latency_us + hops * platform->hop_latency_us);
}

static void push(struct transfer_queue *queue, struct sim_transfer *transfer)
{
    transfer->next = NULL;
    *(queue->head ? &queue->tail->next : &queue->head) = transfer;
    queue->tail = transfer;
}

static size_t load_of(const struct sim_transfer *transfer)
{
    return transfer->bytes + transfer->padding;
}

static sim_time wire_time(size_t bytes, double gbps)
{
    return (sim_time)((double)(bytes + PLATFORM_HEADER_BYTES) * 8 / gbps) + 1;
}

static sim_time later(sim_time first, sim_time second)
{
    return first > second ? first : second;
}

static void receive(struct sim_timer *timer)
{
    struct net_port *port = SIM_CONTAINER(timer, struct net_port, receiver);
    struct sim_transfer *transfer = port->incoming.head;
    port->incoming.head = transfer->next;
    if (port->incoming.head)
        sim_timer_start(timer, port->incoming.head->due - sim_now(), receive);
    if (sim_config()->transferred)
        sim_config()->transferred(transfer);
    transfer->arrived(transfer);
}

static void join_receivers_queue(struct sim_timer *timer)
{
    struct sim_transfer *transfer = SIM_CONTAINER(timer, struct sim_transfer, timer);
    struct net_port *to = ports[transfer->to->id];
    transfer->due = to->last_arrival =
        later(later(transfer->due, sim_now()), to->last_arrival + transfer->occupancy);
    if (!to->incoming.head)
        sim_timer_start(&to->receiver, transfer->due - sim_now(), receive);
    push(&to->incoming, transfer);
}

/* `occupancy` is what the transfer takes of the receiver's link, unless SimGrid has shared that. */
static void leave(struct net_port *port, sim_time occupancy)
{
    struct sim_transfer *transfer = port->outgoing.head;
    port->outgoing.head = transfer->next;

    sim_time left = sim_now();
    port->counters[BYTES] += transfer->bytes;
    port->counters[PACKETS]++;
    port->counters[BUSY_NS] += left - transfer->started;
    if (platform->stream_gbps > 0)
        left = later(left, transfer->started + wire_time(load_of(transfer), platform->stream_gbps));
    left = later(left, port->handed_on_at);
    port->handed_on_at = 0;
    sim_time latency = sim_latency(&port->nic, transfer->to);
    transfer->due = left + latency;
    transfer->occupancy = occupancy;
    /* Senders that are out of step must still queue in the order in which they sent. */
    if (lookahead_is_on())
        sim_timer_start_on(transfer->to->host, &transfer->timer, latency, join_receivers_queue);
    else
        join_receivers_queue(&transfer->timer);

    if (port->holds_order)
        sim_release_order();
    port->holds_order = false;
    if (port->outgoing.head)
        send_next(port);
    if (transfer->sent)
        transfer->sent(transfer);
}

static struct net_port *receiver_of(const struct net_port *port)
{
    return ports[port->outgoing.head->to->id];
}

static void packet_left(struct sim_timer *timer)
{
    struct net_port *port = SIM_CONTAINER(timer, struct net_port, sender);
    leave(port,
          wire_time(load_of(port->outgoing.head), platform->nic_gbps * receiver_of(port)->speed));
}

static void flow_left(int from)
{
    receiver_of(ports[from])->flows_in--;
    leave(ports[from], 0);
}

static double byte_rate(double speed)
{
    return platform->nic_gbps * speed * 1e9 / 8;
}

static void catch_up(void)
{
    flows_advance((double)sim_now() / SIM_SECOND);
}

static void follow_flows(struct sim_timer *timer)
{
    catch_up();
    double end = flows_next_end();
    if (end >= 0)
        sim_timer_start(timer, later((sim_time)ceil(end * SIM_SECOND), sim_now() + 1) - sim_now(),
                        follow_flows);
}

static int switch_above(int id, int tier)
{
    return switches_above(&switches, tier, id / platform->nics, id % platform->nics);
}

static bool has_narrow_core(void)
{
    return !switches.tiers && platform->oversubscription > 1;
}

static void set_uplink_rate(enum tier tier, int number)
{
    flows_set_uplink_rate(tier, number,
                          byte_rate(switches.uplinks[tier] * uplink_speeds[tier][number]));
}

/* Many runs share no link, and are spared SimGrid's start. */
static void open_flows(void)
{
    struct flow_network network = {
        .nics = port_count,
        .nic_rate = byte_rate(1),
        .core_rate = has_narrow_core() ? byte_rate(port_count) / platform->oversubscription : 0,
        .tiers = switches.tiers,
        .switch_counts = switches.count,
        .switch_above = switch_above,
        .finished = flow_left,
    };
    flows_open(&network);
    for (int tier = 0; tier < switches.tiers; tier++)
        for (int number = 0; number < switches.count[tier]; number++)
            set_uplink_rate(tier, number);
    for (int id = 0; id < port_count; id++)
        if (ports[id] && ports[id]->speed != 1)
            flows_set_rate(id, byte_rate(ports[id]->speed));
    flows_ready = true;
}

static void start_flow(struct net_port *port, size_t bytes)
{
    if (!flows_ready)
        open_flows();
    catch_up();
    receiver_of(port)->flows_in++;
    flows_start(port->nic.id, receiver_of(port)->nic.id,
                tiers_between(&port->nic, &receiver_of(port)->nic), bytes);
    sim_timer_start(&flow_timer, 0, follow_flows);
}

static double unshared_speed(const struct net_port *port)
{
    return fmin(port->speed, receiver_of(port)->speed);
}

static void left_unshared(struct sim_timer *timer)
{
    struct net_port *port = SIM_CONTAINER(timer, struct net_port, sender);
    receiver_of(port)->sole_sender = NULL;
    leave(port, 0);
}

/* Hands what is left of the transfer that had this receiver to itself over to SimGrid. */
static void start_sharing(struct net_port *to)
{
    struct net_port *port = to->sole_sender;
    if (!port)
        return;
    double seconds = (double)(timers_due(&port->sender) - sim_now()) / SIM_SECOND;
    sim_timer_stop(&port->sender);
    to->sole_sender = NULL;
    start_flow(port, (size_t)(seconds * byte_rate(unshared_speed(port))) + 1);
}

static bool crosses_uplinks_that_fill(const struct sim_transfer *transfer)
{
    int tiers = tiers_between(transfer->from, transfer->to);
    return (tiers > TIER_LEAF && can_fill[TIER_LEAF]) || (tiers > TIER_POD && can_fill[TIER_POD]);
}

static bool meets_others_at_a_switch(const struct sim_transfer *transfer)
{
    const struct net_port *to = ports[transfer->to->id];
    return switches.tiers &&
           (crosses_uplinks_that_fill(transfer) || to->flows_in || to->sole_sender);
}

static void left_for_the_buffer(struct sim_timer *timer)
{
    leave(SIM_CONTAINER(timer, struct net_port, sender), 0);
}

/* Takes its turn at the receiver's link. True if it must wait for that, and the switch can hold it
 * meanwhile, so that its sender need not slow down. */
static bool waits_in_the_switch(struct net_port *port, size_t bytes)
{
    struct net_port *to = receiver_of(port);
    if (!platform->switch_buffer_kib || port->speed != 1 || to->speed != 1 || has_narrow_core() ||
        crosses_uplinks_that_fill(port->outgoing.head))
        return false;
    sim_time wait = later(to->drained_at, sim_now()) - sim_now();
    port->handed_on_at = to->drained_at = sim_now() + wait + wire_time(bytes, platform->nic_gbps);
    return wait && wait < wire_time((size_t)platform->switch_buffer_kib << 10, platform->nic_gbps);
}

static void start_long(struct sim_timer *timer)
{
    struct net_port *port = SIM_CONTAINER(timer, struct net_port, sender), *to = receiver_of(port);
    size_t bytes = load_of(port->outgoing.head);
    if (waits_in_the_switch(port, bytes)) {
        sim_timer_start(timer, wire_time(bytes, platform->nic_gbps), left_for_the_buffer);
        return;
    }
    start_sharing(to);
    if (to->flows_in || has_narrow_core() || meets_others_at_a_switch(port->outgoing.head)) {
        start_flow(port, bytes + PLATFORM_HEADER_BYTES);
        return;
    }
    to->sole_sender = port;
    sim_timer_start(timer, wire_time(bytes, platform->nic_gbps * unshared_speed(port)),
                    left_unshared);
}

static void send_next(struct net_port *port)
{
    struct sim_transfer *transfer = port->outgoing.head;
    transfer->started = later(transfer->started, later(sim_now(), port->occupied_until));
    sim_time gap = transfer->started - sim_now() + nanoseconds(platform->message_gap_us);
    port->holds_order =
        (load_of(transfer) > PLATFORM_LONGEST_DIRECT || meets_others_at_a_switch(transfer)) &&
        transfer->from != transfer->to;
    if (port->holds_order) {
        sim_hold_order();
        sim_timer_start(&port->sender, gap, start_long);
    } else {
        sim_timer_start_on(port->nic.host, &port->sender,
                           gap + wire_time(load_of(transfer), platform->nic_gbps * port->speed),
                           packet_left);
    }
}

void sim_transfer_start(struct sim_transfer *transfer)
{
    struct net_port *port = ports[transfer->from->id];
    transfer->started = sim_now() + sim_ahead();
    transfer->timer = (struct sim_timer){0};
    push(&port->outgoing, transfer);
    if (port->outgoing.head == transfer)
        send_next(port);
}

void sim_nic_set_speed(const struct sim_nic *nic, double share)
{
    struct net_port *port = ports[nic->id];
    if (port->speed == share)
        return;
    start_sharing(port);
    if (port->outgoing.head)
        start_sharing(receiver_of(port));
    port->speed = share;
    if (!flows_ready)
        return;
    catch_up();
    flows_set_rate(nic->id, byte_rate(share));
    sim_timer_start(&flow_timer, 0, follow_flows);
}

void sim_uplinks_set_speed(enum tier tier, int number, double share)
{
    if (uplink_speeds[tier][number] == share)
        return;
    uplink_speeds[tier][number] = share;
    for (int id = 0; !can_fill[tier] && id < port_count; id++)
        if (ports[id])
            start_sharing(ports[id]);
    can_fill[tier] = true;
    if (!flows_ready)
        return;
    catch_up();
    set_uplink_rate(tier, number);
    sim_timer_start(&flow_timer, 0, follow_flows);
}

double sim_nic_rate(const struct sim_nic *nic)
{
    return byte_rate(ports[nic->id]->speed);
}

void sim_nic_occupy(const struct sim_nic *nic, sim_time duration)
{
    struct net_port *port = ports[nic->id];
    port->occupied_until = later(port->occupied_until, sim_now() + duration);
}

static uint64_t counted(int host, int index, enum counter counter)
{
    const struct net_port *port = ports[host * platform->nics + index];
    return port ? port->counters[counter] : 0;
}

bool net_counter(int host, const char *name, uint64_t *value)
{
    for (int index = 0; index < platform->nics; index++)
        for (enum counter counter = 0; counter < COUNTERS; counter++) {
            char known[32];
            snprintf(known, sizeof known, COUNTER_NAME, index, counter_names[counter]);
            if (strcmp(name, known) != 0)
                continue;
            *value = counted(host, index, counter);
            return true;
        }
    return false;
}

void net_report(void)
{
    for (int index = 0; index < platform->nics; index++)
        for (enum counter counter = 0; counter < COUNTERS; counter++) {
            uint64_t total = 0;
            for (int host = 0; host < sim_host_count(); host++) {
                uint64_t count = counted(host, index, counter);
                total += count;
                if (count)
                    sim_report(SIM_REPORT_COUNTER, -1, count, "host.%d." COUNTER_NAME, host, index,
                               counter_names[counter]);
            }
            if (total)
                sim_report(SIM_REPORT_COUNTER, -1, total, COUNTER_NAME, index,
                           counter_names[counter]);
        }
}
