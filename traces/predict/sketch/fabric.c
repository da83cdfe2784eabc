#include "traces/predict/sketch/fabric.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

struct fabric_nic {
    struct alarm alarm;
    struct sketch_fabric *fabric;
    struct parcel *head, *tail;
    struct fabric_link out, in;
    uint64_t started_ns, last_arrival_ns;
    /* When the switch will have handed on all long parcels to here, and the one from here. */
    uint64_t drained_ns, handed_on_ns;

    /* Of the head, while it is a flow. */
    struct fabric_link *way[2 + 2 * TIERS];
    int way_count, place;
    double bytes_left, bytes_a_ns;
    uint64_t since_ns;
};

void fabric_open(struct sketch_fabric *fabric)
{
    const struct site *site = fabric->site;
    const struct platform *platform = fabric->platform;
    const struct switches *switches = &site->switches;
    int count = site_host_count(site) * platform->nics;
    double rate = platform->nic_gbps / 8;
    NEW_ARRAY(fabric->nics, count);
    fabric->flows = store_zeroed(count, sizeof(struct fabric_nic *));
    for (int i = 0; i < count; i++) {
        struct fabric_link link = {rate *
                                   site_nic_share(site, i / platform->nics, i % platform->nics)};
        fabric->nics[i] = (struct fabric_nic){.fabric = fabric, .out = link, .in = link};
    }
    if (site->star_is_oversubscribed)
        fabric->core.bytes_a_ns = rate * site->hosts * switches->uplinks[TIER_LEAF];
    fabric->can_fill[TIER_LEAF] = platform->oversubscription > 1;
    fabric->can_fill[TIER_POD] = platform->pod_oversubscription > 1;
    for (int tier = 0; tier < switches->tiers; tier++) {
        NEW_ARRAY(fabric->uplinks[tier], switches->count[tier]);
        for (int i = 0; i < switches->count[tier]; i++) {
            double share = site_uplink_share(site, tier, i);
            struct fabric_link *both = fabric->uplinks[tier][i];
            both[0].bytes_a_ns = both[1].bytes_a_ns = rate * switches->uplinks[tier] * share;
            fabric->can_fill[tier] |= share < 1;
        }
    }
}

void fabric_close(struct sketch_fabric *fabric)
{
    for (int tier = 0; tier < TIERS; tier++)
        free(fabric->uplinks[tier]);
    free(fabric->flows);
    free(fabric->nics);
}

static struct crossing crossing_of(const struct sketch_fabric *fabric, int from, int to)
{
    int nics = fabric->platform->nics;
    if (!fabric->site->switches.tiers)
        return (struct crossing){0};
    return switches_cross(&fabric->site->switches, from / nics, from % nics, to / nics, to % nics);
}

uint64_t fabric_latency_ns(const struct sketch_fabric *fabric, int from, int to)
{
    int hops = switches_extra_hops(&fabric->site->switches, crossing_of(fabric, from, to).tiers);
    return 1000 * (fabric->platform->latency_us + hops * fabric->platform->hop_latency_us);
}

double fabric_bytes_a_ns(const struct sketch_fabric *fabric, int nic)
{
    return fabric->nics[nic].out.bytes_a_ns;
}

static uint64_t wire_ns(const struct parcel *parcel, double bytes_a_ns)
{
    return (uint64_t)((parcel->bytes + PLATFORM_HEADER_BYTES) / bytes_a_ns) + 1;
}

static void send_next(struct fabric_nic *nic);

static void leave(struct fabric_nic *nic, bool as_flow)
{
    struct sketch_fabric *fabric = nic->fabric;
    struct parcel *parcel = nic->head;
    struct fabric_nic *to = &fabric->nics[parcel->to];
    uint64_t left_ns = MAX(fabric->agenda->now_ns, nic->handed_on_ns);
    nic->handed_on_ns = 0;
    if (fabric->platform->stream_gbps > 0)
        left_ns =
            MAX(left_ns, nic->started_ns + wire_ns(parcel, fabric->platform->stream_gbps / 8));
    to->last_arrival_ns =
        MAX(left_ns + fabric_latency_ns(fabric, parcel->from, parcel->to),
            to->last_arrival_ns + (as_flow ? 0 : wire_ns(parcel, to->in.bytes_a_ns)));
    if ((nic->head = parcel->next))
        send_next(nic);
    fabric->left(parcel, to->last_arrival_ns);
}

static void end_direct(struct alarm *alarm)
{
    leave((struct fabric_nic *)alarm, false);
}

static void end_flow(struct alarm *alarm);

static void pace(struct fabric_nic *nic)
{
    struct agenda *agenda = nic->fabric->agenda;
    double rate = nic->out.bytes_a_ns;
    for (int i = 0; i < nic->way_count; i++)
        rate = MIN(rate, nic->way[i]->bytes_a_ns / nic->way[i]->flows);
    if (rate == nic->bytes_a_ns)
        return;
    nic->bytes_left = MAX(nic->bytes_left - nic->bytes_a_ns * (agenda->now_ns - nic->since_ns), 0);
    nic->since_ns = agenda->now_ns;
    nic->bytes_a_ns = rate;
    alarm_set(agenda, &nic->alarm, agenda->now_ns + (uint64_t)ceil(nic->bytes_left / rate),
              end_flow);
}

/* Adds the flow to its links or takes it off, and paces the others anew if that can slow them. */
static void count_flow(struct fabric_nic *nic, int change)
{
    struct sketch_fabric *fabric = nic->fabric;
    bool crowded = false;
    for (int i = 0; i < nic->way_count; i++) {
        int others = nic->way[i]->flows - (change < 0);
        nic->way[i]->flows += change;
        crowded |=
            others && (others + 1) * fabric->platform->nic_gbps / 8 > nic->way[i]->bytes_a_ns;
    }
    for (int i = 0; crowded && i < fabric->flow_count; i++)
        pace(fabric->flows[i]);
}

static void end_flow(struct alarm *alarm)
{
    struct fabric_nic *nic = (struct fabric_nic *)alarm;
    struct sketch_fabric *fabric = nic->fabric;
    (fabric->flows[nic->place] = fabric->flows[--fabric->flow_count])->place = nic->place;
    count_flow(nic, -1);
    leave(nic, true);
}

static void end_buffered(struct alarm *alarm)
{
    leave((struct fabric_nic *)alarm, true);
}

static bool can_fill(const struct sketch_fabric *fabric, int tiers)
{
    return (tiers > TIER_LEAF && fabric->can_fill[TIER_LEAF]) ||
           (tiers > TIER_POD && fabric->can_fill[TIER_POD]);
}

static bool waits_in_the_switch(struct fabric_nic *nic, int tiers)
{
    const struct sketch_fabric *fabric = nic->fabric;
    struct fabric_nic *to = &fabric->nics[nic->head->to];
    double rate = fabric->platform->nic_gbps / 8;
    if (!fabric->platform->switch_buffer_kib || nic->out.bytes_a_ns != rate ||
        to->in.bytes_a_ns != rate || fabric->core.bytes_a_ns || can_fill(fabric, tiers))
        return false;
    uint64_t now_ns = fabric->agenda->now_ns, wait_ns = MAX(to->drained_ns, now_ns) - now_ns;
    nic->handed_on_ns = to->drained_ns = now_ns + wait_ns + wire_ns(nic->head, rate);
    return wait_ns && wait_ns * rate < 1024.0 * fabric->platform->switch_buffer_kib;
}

static void start_flow(struct alarm *alarm)
{
    struct fabric_nic *nic = (struct fabric_nic *)alarm;
    struct sketch_fabric *fabric = nic->fabric;
    struct crossing crossing = crossing_of(fabric, nic->head->from, nic->head->to);
    if (waits_in_the_switch(nic, crossing.tiers)) {
        alarm_set(fabric->agenda, alarm,
                  fabric->agenda->now_ns + wire_ns(nic->head, nic->out.bytes_a_ns), end_buffered);
        return;
    }
    nic->way_count = 0;
    nic->way[nic->way_count++] = &fabric->nics[nic->head->to].in;
    if (fabric->core.bytes_a_ns)
        nic->way[nic->way_count++] = &fabric->core;
    for (int tier = 0; tier < crossing.tiers; tier++) {
        nic->way[nic->way_count++] = &fabric->uplinks[tier][crossing.from[tier]][0];
        nic->way[nic->way_count++] = &fabric->uplinks[tier][crossing.to[tier]][1];
    }
    count_flow(nic, 1);
    nic->bytes_left = nic->head->bytes + PLATFORM_HEADER_BYTES;
    nic->bytes_a_ns = 0;
    fabric->flows[nic->place = fabric->flow_count++] = nic;
    pace(nic);
}

static bool is_flow(const struct sketch_fabric *fabric, const struct parcel *parcel)
{
    if (parcel->bytes > PLATFORM_LONGEST_DIRECT || !fabric->site->switches.tiers)
        return parcel->bytes > PLATFORM_LONGEST_DIRECT;
    return fabric->nics[parcel->to].in.flows ||
           can_fill(fabric, crossing_of(fabric, parcel->from, parcel->to).tiers);
}

static void send_next(struct fabric_nic *nic)
{
    struct sketch_fabric *fabric = nic->fabric;
    nic->started_ns = MAX(nic->head->posted_ns, fabric->agenda->now_ns);
    uint64_t start_ns = nic->started_ns + (uint64_t)(1000 * fabric->platform->message_gap_us);
    if (is_flow(fabric, nic->head))
        alarm_set(fabric->agenda, &nic->alarm, start_ns, start_flow);
    else
        alarm_set(fabric->agenda, &nic->alarm, start_ns + wire_ns(nic->head, nic->out.bytes_a_ns),
                  end_direct);
}

void fabric_send(struct sketch_fabric *fabric, struct parcel *parcel)
{
    struct fabric_nic *nic = &fabric->nics[parcel->from];
    parcel->next = NULL;
    *(nic->head ? &nic->tail->next : &nic->head) = parcel;
    nic->tail = parcel;
    if (nic->head == parcel)
        send_next(nic);
}
