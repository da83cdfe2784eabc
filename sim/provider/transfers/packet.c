#include "sim/provider/transfers/packet.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SMALLEST_PIECE = 16 << 10,
    PIECES_A_SECOND = 100, /* at least */
};

static struct packet *allocate(enum packet_type type, struct peer_link *link,
                               struct fake_operation *operation, size_t length)
{
    struct packet *packet = sim_resize(NULL, sizeof *packet + length);
    *packet = (struct packet){.type = type,
                              .link = link,
                              .operation = operation ? operation_hold(operation) : NULL,
                              .wire = {.path = &link->path,
                                       .work = operation ? &operation->work : NULL,
                                       .acknowledges = type == PACKET_ACK,
                                       .carries_data = type == PACKET_DATA,
                                       .bytes = packet->bytes,
                                       .length = length}};
    return packet;
}

struct packet *packet_new(enum packet_type type, struct peer_link *link,
                          struct fake_operation *operation)
{
    return allocate(type, link, operation, 0);
}

size_t packet_piece(const struct peer_link *link, size_t usual)
{
    double rate = MIN(sim_nic_rate(link->path.from.nic), sim_nic_rate(link->path.to.nic));
    size_t piece = usual;
    while (piece > SMALLEST_PIECE && (double)piece > rate / PIECES_A_SECOND)
        piece /= 2;
    return piece;
}

struct packet *packet_cut(struct peer_link *link, struct fake_operation *operation, size_t most)
{
    size_t length = operation->length - operation->sent;
    if (length > most)
        length = most - (operation->remote_range.addr + operation->sent + most) % 128;
    struct packet *packet = allocate(PACKET_DATA, link, operation, length);
    packet->wire.offset = operation->sent;
    operation_read(operation, packet->wire.offset, packet->bytes, length);
    operation->sent += length;
    return packet;
}

void packet_free(struct packet *packet)
{
    if (packet->operation)
        operation_release(packet->operation);
    free(packet);
}

static enum nic_grain grain_of(const struct fake_operation *operation)
{
    /* The options are the initiator's: they shape the packets that it sends. */
    const struct fake_endpoint *initiator = operation->link->from;
    bool sends = operation->work.kind == FAULT_CALL_SEND;
    if (sends ? initiator->sends_by_block : initiator->writes_by_block)
        return GRAIN_BLOCK;
    enum profile_id profile = initiator->profile->id;
    /* A NIC that withholds the promise because it may write twice still places whole blocks. */
    if (!sim_config()->platform.in_order_option &&
        (profile == PROFILE_EFA_DIRECT || (profile == PROFILE_EFA && !sends)))
        return GRAIN_BLOCK;
    return profile == PROFILE_TCP || (sends && profile == PROFILE_EFA) ? GRAIN_SOFTWARE
                                                                       : GRAIN_CACHE_LINE;
}

static bool still_lent(const struct nic_packet *wire)
{
    const struct packet *packet = packet_of(wire);
    const struct fake_operation *operation = packet->operation;
    return packet->link->to->alive &&
           (operation->work.kind == FAULT_CALL_READ ? !operation->done : !operation->refused);
}

static void placed(struct nic_packet *wire, bool whole)
{
    static const struct failure interrupted = {FI_EINVAL, "its buffer went away as it was landing"};
    struct packet *packet = packet_of(wire);
    const struct platform *platform = &sim_config()->platform;
    if (wire->placement.torn && profile_is_efa(packet->link->to->profile) && platform->rdma_write &&
        grain_of(packet->operation) == GRAIN_CACHE_LINE)
        note_harshness("it split 128-byte blocks, as the in-order option was not set; the device "
                       "behind --libfabric keeps them whole all the same");
    if (!whole)
        packet->failure = &interrupted;
    packet->landed(packet);
}

void place(struct packet *packet, const struct nic_buffer *buffer, void (*landed)(struct packet *))
{
    static const struct nic_landing landing = {still_lent, placed};
    packet->landed = landed;
    packet_place(&packet->wire, buffer, grain_of(packet->operation), &landing);
}
