#include "sim/provider/carriers/tcp_socket.h"

#include <sys/param.h>

enum {
    RECEIVE_BUFFER = 128 << 10, /* until Linux sees that the receiver keeps up with more */
    PIECES_AT_NIC = 2,
};

/* A guess at how soon a kernel reports a link that has gone down. */
#define GIVE_UP_TIME SIM_MS
/* For about so long Linux probes a closed window on behalf of a closed socket. */
#define ORPHAN_TIME (100 * SIM_SECOND)

static size_t size_of(const struct packet *packet)
{
    return TCP_HEADER + packet->wire.length;
}

static bool is_in_stream(const struct packet *packet)
{
    return packet->operation != NULL;
}

/* Bytes in flight are not counted against it, as if the window always matched the path. */
static size_t receive_buffer(const struct peer_link *link)
{
    size_t millisecond = (size_t)(sim_nic_rate(link->to->address.nic) / 1000);
    return RECEIVE_BUFFER + MIN(link->stream.socket.read, millisecond);
}

static void transmit(struct packet *packet)
{
    packet->wire.ordered = true;
    packet_send(&packet->wire);
}

void socket_signal(struct peer_link *link, enum packet_type type, uint32_t session)
{
    struct packet *packet = packet_new(type, link, NULL);
    packet->session = session;
    transmit(packet);
}

static void cut_short(struct peer_link *link, uint32_t session, size_t surviving)
{
    struct tcp_socket *socket = &link->stream.socket;
    socket->surviving = socket->cut == session ? MIN(socket->surviving, surviving) : surviving;
    socket->cut = session;
}

static void discard_unsent(struct tcp_socket *socket)
{
    for (struct packet *packet; (packet = packet_pop(&socket->unsent));)
        packet_free(packet);
    sim_timer_stop(&socket->orphan_timer);
}

void socket_abort(struct peer_link *link, uint32_t session)
{
    if (link->stream.socket.session != session)
        return;
    discard_unsent(&link->stream.socket);
    cut_short(link, session, receive_buffer(link));
}

bool socket_was_reset(const struct peer_link *link, uint32_t session)
{
    return link->stream.socket.reset == session;
}

static void end_orphan(struct sim_timer *timer)
{
    struct peer_link *link = SIM_CONTAINER(timer, struct peer_link, stream.socket.orphan_timer);
    socket_abort(link, link->stream.socket.session);
    socket_signal(link, PACKET_RESET, link->stream.socket.session);
}

static void send_more(struct peer_link *link);

static void left_nic(struct sim_transfer *transfer)
{
    const struct packet *packet = SIM_CONTAINER(transfer, struct packet, wire.transfer);
    packet->link->stream.socket.at_nic -= size_of(packet);
    send_more(packet->link);
}

static void send_more(struct peer_link *link)
{
    struct tcp_socket *socket = &link->stream.socket;
    for (struct packet *packet; socket->at_nic < PIECES_AT_NIC * packet_piece(link, TCP_PIECE) &&
                                socket->received < receive_buffer(link) &&
                                (packet = packet_pop(&socket->unsent));) {
        socket->at_nic += size_of(packet);
        packet->wire.transfer.sent = left_nic;
        transmit(packet);
    }
    if (TAILQ_EMPTY(&socket->unsent))
        sim_timer_stop(&socket->orphan_timer);
    else if (!link->from->alive)
        sim_timer_start(&socket->orphan_timer, ORPHAN_TIME, end_orphan);
}

void socket_write(struct packet *packet, uint32_t session)
{
    struct tcp_socket *socket = &packet->link->stream.socket;
    if (socket->session != session) {
        discard_unsent(socket);
        socket->session = session;
        socket->received = socket->read = 0;
    }
    packet->session = session;
    TAILQ_INSERT_TAIL(&socket->unsent, packet, entry);
    send_more(packet->link);
}

void socket_close(struct peer_link *link, uint32_t session)
{
    socket_write(packet_new(PACKET_FINISH, link, NULL), session);
}

bool socket_holds(const struct packet *packet)
{
    const struct tcp_socket *socket = &packet->link->stream.socket;
    return packet->session != socket->cut || size_of(packet) <= socket->surviving;
}

void socket_read(const struct packet *packet)
{
    struct tcp_socket *socket = &packet->link->stream.socket;
    if (socket->cut == packet->session)
        socket->surviving -= MIN(socket->surviving, size_of(packet));
    if (socket->session != packet->session)
        return;
    socket->received -= size_of(packet);
    socket->read += size_of(packet);
    send_more(packet->link);
}

void socket_arrived(struct nic_packet *wire)
{
    struct packet *packet = packet_of(wire);
    struct peer_link *link = packet->link;
    bool listens = link->to->alive && link->to->enabled;
    bool is_farewell = packet->type == PACKET_RESET || packet->type == PACKET_FINISH;
    if (packet->type == PACKET_RESET)
        link->back->stream.socket.reset = packet->session;
    /* A closed socket answers any byte with a reset, and so gives up what it still had to send. */
    if (packet->type == PACKET_RESET || (!listens && !is_farewell))
        socket_abort(link->back, packet->session);
    if (listens) {
        if (is_in_stream(packet) && link->stream.socket.session == packet->session)
            link->stream.socket.received += size_of(packet);
        endpoint_defer(link->to, packet);
        return;
    }
    if (!is_farewell)
        socket_signal(link->back, PACKET_RESET, packet->session);
    packet_free(packet);
}

static void reset_owner(struct peer_link *link, uint32_t session)
{
    struct packet *reset = packet_new(PACKET_RESET, link->back, NULL);
    reset->session = session;
    socket_arrived(&reset->wire);
}

static void give_up(struct sim_timer *timer)
{
    struct packet *packet = packet_of_timer(timer);
    reset_owner(packet->link, packet->session);
    if (packet->type == PACKET_WELCOME || packet->type == PACKET_RESET)
        reset_owner(packet->link->back, packet->session);
    packet_free(packet);
}

void socket_lost(struct nic_packet *wire, bool silently)
{
    struct packet *packet = packet_of(wire);
    (void)silently;
    cut_short(packet->link, packet->session, 0);
    sim_timer_start(&packet->wire.timer, GIVE_UP_TIME, give_up);
}
