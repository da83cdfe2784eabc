/* Packets between NICs, and all that faults do to them on the way and as they land. */
#ifndef RAILYARD_SIM_NIC_PACKET_H
#define RAILYARD_SIM_NIC_PACKET_H

#include "sim/engine/engine.h"
#include "sim/nic/registration.h"
#include "sim/nic/work.h"

#include <sys/queue.h>

struct nic_packet;

/* A wire protocol, such as EFA's SRD or TCP. */
struct nic_protocol {
    /* The NIC or kernel has the packet; its owner need not be in a call. */
    void (*arrived)(struct nic_packet *packet);
    /* A dead rail took it. */
    void (*lost)(struct nic_packet *packet, bool silently);
    bool resends; /* what a silent rail swallowed arrives when the rail returns */
};

struct nic_end {
    const struct sim_nic *nic;
    struct fault_site site;
};

/* One direction between two ends. */
struct nic_path {
    const struct nic_protocol *protocol;
    struct nic_end from, to;
    sim_time last_due; /* of the packets that must stay in order */
};

/* A face embeds one in each packet of its own, zeroed apart from the first group of fields. */
struct nic_packet {
    struct nic_path *path;
    const struct nic_work *work; /* may be null */
    bool ordered;                /* among the ordered packets of its path */
    bool acknowledges, carries_data;
    const char *bytes;
    size_t offset, length; /* within the work's message */

    struct {
        const struct nic_buffer *buffer;
        const struct nic_landing *landing;
        bool torn;
        size_t rest;
    } placement;
    struct sim_transfer transfer;
    struct sim_timer timer; /* the face's too, between its arrival and its next use here */
    TAILQ_ENTRY(nic_packet) held_entry;
};

void packets_start(void);
/* The stream from which a rank's NICs draw the order of packets. */
struct sim_random *packets_random(int rank);

/* Through the NIC's queue. Set `transfer.sent` first to learn when it has left. */
void packet_send(struct nic_packet *packet);
/* For acknowledgements, which take time but no bandwidth. */
void packet_signal(struct nic_packet *packet);
/* Lets it arrive, unless a rail is dead. */
void packet_deliver(struct nic_packet *packet);
/* Lets held packets arrive, if their rails have returned. */
void packets_release(void);
bool packets_held(const struct nic_work *work);

/* The size of what lands whole. A NIC writes cache lines; software copies as it likes. */
enum nic_grain {
    GRAIN_SOFTWARE = 4,
    GRAIN_CACHE_LINE = 64,
    GRAIN_BLOCK = 128, /* where the device promises so */
};

struct nic_landing {
    /* Asked before the rest of a torn packet lands: the buffer may have gone back to its owner. */
    bool (*still_lent)(const struct nic_packet *packet);
    void (*landed)(struct nic_packet *packet, bool whole);
};

/* Copies the packet's bytes into the buffer, then calls `landed`: later, if a fault tears them. */
void packet_place(struct nic_packet *packet, const struct nic_buffer *buffer, enum nic_grain grain,
                  const struct nic_landing *landing);

#endif
