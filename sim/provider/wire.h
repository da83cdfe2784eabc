/* Packets between endpoints, and all that faults do to them on the way. */
#ifndef RAILYARD_SIM_PROVIDER_WIRE_H
#define RAILYARD_SIM_PROVIDER_WIRE_H

#include "sim/provider/operation.h"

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
    enum packet_type type;
    struct link *link;
    struct operation *operation; /* may be null */
    const struct failure *failure;
    size_t offset, length;
    uint32_t session;
    unsigned attempts;
    bool ordered;              /* among the ordered packets of its link */
    sim_time unbuffered_since; /* when it found efa's receiver not ready, or 0 */
    struct {
        const struct buffer *buffer;
        void (*landed)(struct packet *packet);
        bool torn;
        size_t rest;
    } placement;
    struct sim_transfer transfer;
    struct sim_timer timer;
    TAILQ_ENTRY(packet) entry;
    char bytes[];
};

struct packet *packet_new(enum packet_type type, struct link *link, struct operation *operation);
/* The operation's next bytes: at most `most`, ending on a 128-byte boundary of a write's target. */
struct packet *packet_cut(struct link *link, struct operation *operation, size_t most);
void packet_free(struct packet *packet);
struct packet *packet_pop(struct packet_list *list);

static inline struct packet *packet_of_timer(struct sim_timer *timer)
{
    return SIM_CONTAINER(timer, struct packet, timer);
}

/* Through the NIC's queue. Set `transfer.sent` first to learn when it has left. */
void wire_send(struct packet *packet);
/* For acknowledgements, which take time but no bandwidth. */
void wire_signal(struct packet *packet);
/* Lets it arrive, unless a rail is dead. */
void wire_deliver(struct packet *packet);
/* Lets held packets arrive, if their rails have returned. */
void wire_release(void);
bool wire_holds(const struct operation *operation);

/* Copies the packet's bytes into the buffer, then calls `landed`: later, if a fault tears them.
 * The packet then has a failure if some did not land. */
void place(struct packet *packet, const struct buffer *buffer, void (*landed)(struct packet *));

#endif
