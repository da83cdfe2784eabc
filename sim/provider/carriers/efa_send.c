/* The initiator's side: handshakes, cutting operations into packets, and giving up. */
#include "sim/provider/carriers/efa.h"

enum {
    PIECE = 256 << 10,
    PIECES_AT_NIC = 2,
    HANDSHAKE_QUEUE = 16,
};

/* A guess: no figure was found. */
#define GIVE_UP_TIME SIM_MS

static const struct failure unreachable = {FI_EHOSTUNREACH, "the peer never answered"};
const struct failure efa_unresponsive = {FI_ECONNABORTED, "the peer stopped answering"};
const struct failure efa_bad_remote = {FI_EINVAL, "the remote key or address is not valid"};
const struct failure efa_bad_local = {FI_EINVAL, "its registration was closed"};
const struct failure efa_not_ready = {FI_ENORX, "the receiver was not ready"};

/* Handshakes. */

static bool awaits_handshake(const struct peer_link *link)
{
    return has_software(link->from) && !link->datagram.greeted && !link->from->homogeneous &&
           link->from != link->to;
}

void efa_say_hello(struct peer_link *link)
{
    if (link->datagram.hello_sent || link->from == link->to)
        return;
    link->datagram.hello_sent = true;
    packet_signal(&packet_new(PACKET_HELLO, link, NULL)->wire);
}

void efa_end_handshake(struct peer_link *link, const struct failure *failure)
{
    link->datagram.greeted = !failure;
    link->datagram.hello_sent &= !failure;
    for (struct fake_operation *operation; (operation = operation_dequeue(&link->waiting));) {
        link->from->datagram.ungreeted--;
        operation->state = "is on its way";
        if (failure)
            operation_complete(operation, failure);
        else
            operation_enqueue(&link->from->datagram.outbox, operation);
        operation_release(operation);
    }
    efa_pump(link->from);
}

/* Sending. */

bool efa_admit(struct peer_link *link, bool is_rma)
{
    if (link->datagram.unbuffered || sim_now() < link->datagram.backoff_until)
        return false;
    if (!is_rma || !awaits_handshake(link))
        return true;
    efa_say_hello(link);
    return link->from->datagram.ungreeted < HANDSHAKE_QUEUE;
}

void efa_start(struct fake_operation *operation)
{
    struct peer_link *link = operation->link;
    if (link->from->profile->id == PROFILE_EFA && operation->work.kind == FAULT_CALL_SEND)
        operation->number = ++link->datagram.sends;
    if (operation->work.kind != FAULT_CALL_SEND && awaits_handshake(link)) {
        operation->state = "waits for a handshake, for which both sides must read their queues";
        link->from->datagram.ungreeted++;
        operation_enqueue(&link->waiting, operation);
        return;
    }
    operation_enqueue(&link->from->datagram.outbox, operation);
    efa_pump(link->from);
}

static void left_nic(struct sim_transfer *transfer)
{
    const struct packet *packet = SIM_CONTAINER(transfer, struct packet, wire.transfer);
    packet->link->from->datagram.bytes_at_nic -= packet->wire.length;
    efa_pump(packet->link->from);
}

/* Keeps later sends from taking the receive that was meant for one that will never come. */
void efa_leave_gap(struct peer_link *link, bool silently)
{
    if (!link->datagram.gap)
        link->datagram.gap_is_silent = silently;
    link->datagram.gap = true;
}

static bool opens_message(const struct packet *packet)
{
    const struct fake_operation *operation = packet->operation;
    return operation && operation->number && packet->link == operation->link &&
           (packet->type == PACKET_REQUEST || !is_long_send(operation));
}

/* Whatever the hints say, efa's receiver waits for ever for a message number that never comes. */
void efa_note_missing(const struct packet *packet)
{
    if (opens_message(packet) && !efa_follows_missing(packet))
        packet->link->datagram.first_missing = packet->operation->number;
}

bool efa_follows_missing(const struct packet *packet)
{
    uint64_t missing = packet->link->datagram.first_missing;
    return missing && opens_message(packet) && packet->operation->number > missing;
}

void efa_note_arrival(const struct packet *packet)
{
    if (!opens_message(packet) || packet->wire.ordered)
        return;
    if (packet->operation->number < packet->link->datagram.last_arrived)
        note_harshness("a send overtook another, as FI_ORDER_SAS was not asked for; the real efa "
                       "keeps their order all the same, as --libfabric will show");
    packet->link->datagram.last_arrived = packet->operation->number;
}

static struct packet *next_packet(struct fake_operation *operation)
{
    bool reads = operation->work.kind == FAULT_CALL_READ;
    bool is_header = !operation->requested && (reads || is_long_send(operation));
    struct peer_link *link = reads && !is_header ? operation->link->back : operation->link;
    struct packet *packet;
    if (!buffer_registered(reads && !is_header ? &operation->remote : &operation->local)) {
        packet = packet_new(PACKET_ABORT, link, operation);
        packet->failure = reads && !is_header ? &efa_bad_remote : &efa_bad_local;
    } else if (is_header) {
        packet = packet_new(PACKET_REQUEST, link, operation);
    } else {
        bool is_whole = operation->work.kind == FAULT_CALL_SEND && !is_long_send(operation);
        packet = packet_cut(link, operation, is_whole ? PIECE : packet_piece(link, PIECE));
    }
    packet->wire.ordered = operation->work.kind == FAULT_CALL_SEND && !operation->requested &&
                           link->from->sends_in_order;
    operation->requested |= is_header;
    return packet;
}

void efa_pump(struct fake_endpoint *endpoint)
{
    struct operation_list *outbox = &endpoint->datagram.outbox;
    struct fake_operation *operation;
    while ((operation = TAILQ_FIRST(outbox)) &&
           endpoint->datagram.bytes_at_nic < PIECES_AT_NIC * packet_piece(operation->link, PIECE)) {
        bool finished = true;
        if (endpoint->alive && !operation->done) {
            struct packet *packet = next_packet(operation);
            finished = packet->type != PACKET_DATA || operation->sent == operation->length;
            if (packet->wire.length > EFA_MTU) {
                endpoint->datagram.bytes_at_nic += packet->wire.length;
                packet->wire.transfer.sent = left_nic;
            }
            packet_send(&packet->wire);
        }
        if (finished)
            operation_release(operation_dequeue(outbox));
    }
}

/* Losses. */

void efa_give_up(struct sim_timer *timer)
{
    struct packet *packet = packet_of_timer(timer);
    struct fake_operation *operation = packet->operation;
    if (!operation) {
        if (!packet->link->datagram.greeted)
            efa_end_handshake(packet->link, packet->failure);
        if (!packet->link->back->datagram.greeted)
            efa_end_handshake(packet->link->back, packet->failure);
        packet->link->datagram.hello_sent = false;
    } else {
        if (packet->type == PACKET_CLEAR)
            receive_complete(operation, packet->failure);
        operation_complete(operation, packet->failure);
    }
    packet_free(packet);
}

void efa_lost(struct nic_packet *wire, bool silently)
{
    struct packet *packet = packet_of(wire);
    struct fake_operation *operation = packet->operation;
    efa_note_missing(packet);
    if (packet->wire.ordered)
        efa_leave_gap(packet->link, silently);
    if (silently) {
        if (operation)
            operation->state = "has been lost in the network, and nothing will say so";
        packet_free(packet);
        return;
    }
    const struct peer_link *link = operation ? operation->link : packet->link;
    packet->failure = link->datagram.answered ? &efa_unresponsive : &unreachable;
    sim_timer_start(&packet->wire.timer, GIVE_UP_TIME, efa_give_up);
}
