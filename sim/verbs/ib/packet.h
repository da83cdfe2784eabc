/* What queue pairs say to each other. One packet here stands for many of the path's MTU. */
#ifndef RAILYARD_SIM_VERBS_IB_PACKET_H
#define RAILYARD_SIM_VERBS_IB_PACKET_H

#include "sim/verbs/ib/queues.h"

enum {
    IB_PACKET_BYTES = 256 << 10
};

enum ib_packet_kind {
    PACKET_REQUEST,
    PACKET_ANSWER, /* to a read or an atomic */
    /* These acknowledge all before their sequence number, and say what became of that one. */
    PACKET_ACKNOWLEDGEMENT,
    PACKET_OUT_OF_SEQUENCE,
    PACKET_NOT_READY,
    PACKET_REFUSAL,
};

struct ib_packet {
    struct nic_packet nic;
    struct nic_work work;
    enum ib_packet_kind kind;
    struct ib_qp *from, *to;
    unsigned life;   /* of `from`, and after its arrival of `to` */
    uint32_t number; /* of the queue pair that it is for; 0 for none */
    uint32_t psn;
    enum ibv_mtu mtu;
    struct ibv_send_wr wr;
    size_t total; /* of the message */
    enum ibv_wc_status status;
    sim_time wait;
    struct nic_buffer landing;
    bool is_relaxed;
    STAILQ_ENTRY(ib_packet) entry;
    char bytes[];
};

/* How many sequence numbers so many bytes take. */
static inline uint32_t psn_count(size_t bytes, enum ibv_mtu mtu)
{
    return bytes ? (bytes - 1) / (128U << mtu) + 1 : 1;
}

/* Above 0 if the first comes later. They have 24 bits. */
static inline int32_t psn_after(uint32_t one, uint32_t other)
{
    return (int32_t)((one - other) << 8) >> 8;
}

static inline bool packet_is_last(const struct ib_packet *packet)
{
    return ib_asks_for_bytes(packet->wr.opcode) ||
           packet->nic.offset + packet->nic.length == packet->total;
}

struct ib_packet *ib_packet_new(struct ib_qp *from, enum ib_packet_kind kind, uint32_t psn,
                                size_t length, const struct nic_work *work);

/* Each takes a packet for its queue pair, and frees it. */
void requester_hear(struct ib_packet *packet);
void responder_hear(struct ib_packet *packet);

#endif
