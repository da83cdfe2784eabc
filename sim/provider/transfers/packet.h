/* What the fake provider puts in the NIC's packets. */
#ifndef RAILYARD_SIM_PROVIDER_TRANSFERS_PACKET_H
#define RAILYARD_SIM_PROVIDER_TRANSFERS_PACKET_H

#include "sim/provider/transfers/operation.h"

enum packet_type {
    PACKET_DATA,
    PACKET_REQUEST, /* a read, or the announcement of a long send */
    PACKET_CLEAR,   /* to send the bytes that were announced */
    PACKET_ABORT,   /* they will not come */
    PACKET_ACK,
    PACKET_HELLO,
    PACKET_WELCOME,
    PACKET_FINISH,
    PACKET_RESET,
};

struct packet {
    struct nic_packet wire;
    enum packet_type type;
    struct peer_link *link;
    struct fake_operation *operation; /* may be null */
    const struct failure *failure;
    uint32_t session;
    unsigned attempts;
    sim_time unbuffered_since; /* when it found efa's receiver not ready, or 0 */
    void (*landed)(struct packet *packet);
    TAILQ_ENTRY(packet) entry;
    char bytes[];
};

struct packet *packet_new(enum packet_type type, struct peer_link *link,
                          struct fake_operation *operation);
/* How many bytes to send as one packet. Others cannot pass it, so on a slow link it is smaller. */
size_t packet_piece(const struct peer_link *link, size_t usual);
/* The operation's next bytes: at most `most`, ending on a 128-byte boundary of a write's target. */
struct packet *packet_cut(struct peer_link *link, struct fake_operation *operation, size_t most);
void packet_free(struct packet *packet);

static inline struct packet *packet_pop(struct packet_list *list)
{
    struct packet *packet = TAILQ_FIRST(list);
    if (packet)
        TAILQ_REMOVE(list, packet, entry);
    return packet;
}

static inline struct packet *packet_of(const struct nic_packet *wire)
{
    return SIM_CONTAINER(wire, struct packet, wire);
}

static inline struct packet *packet_of_timer(struct sim_timer *timer)
{
    return SIM_CONTAINER(timer, struct packet, wire.timer);
}

/* Copies the packet's bytes into the buffer, then calls `landed`: later, if a fault tears them.
 * The packet then has a failure if some did not land. */
void place(struct packet *packet, const struct nic_buffer *buffer, void (*landed)(struct packet *));

#endif
