/* The tcp provider. One connection joins two endpoints, made on first use. Apart from the kernel's
 * work, everything happens only in the client's calls, even placing a remote write. */
#include "sim/provider/carriers/tcp_socket.h"
#include "sim/provider/transfers/receive.h"

#include <sys/param.h>

enum {
    SOCKET_BUFFERS = 4 << 20, /* of both ends together */
    STAGING_BUFFER = 9000,
    SAVED_MESSAGES = 4,
};

static const struct failure dropped = {FI_ECANCELED, "the connection was lost"};
static const struct failure truncated = {FI_ETRUNC, "the receive is too short"};

/* Has the owner's next call resume both directions of the connection. */
static void mark_due(struct peer_link *link)
{
    if (link->stream.due || !link->from->alive)
        return;
    link->stream.due = true;
    TAILQ_INSERT_TAIL(&link->from->due_links, link, stream.due_entry);
    endpoint_defer(link->from, NULL);
}

/* Connections. */

static void forget_incoming(struct peer_link *inbound)
{
    if (inbound->stream.incoming)
        operation_release(inbound->stream.incoming);
    inbound->stream.incoming = NULL;
    inbound->stream.stalled = false;
}

static void discard_inbound(struct peer_link *inbound)
{
    struct fake_operation *incoming = inbound->stream.incoming;
    if (incoming) {
        incoming->refused = true;
        if (inbound->stream.stalled)
            receive_withdraw(incoming);
        else if (incoming->receive)
            receive_complete(incoming, &dropped);
    }
    forget_incoming(inbound);
    inbound->stream.placing = false;
    for (struct packet *packet; (packet = packet_pop(&inbound->stream.arrived));)
        packet_free(packet);
}

/* Ends the owner's side, and tells the peer with `farewell` unless that is PACKET_ACK. */
static void disconnect(struct peer_link *link, enum packet_type farewell)
{
    uint32_t session = link->stream.session;
    if (!session)
        return;
    link->stream.session = 0;
    link->stream.up = link->stream.stuck = false;
    link->stream.unread = 0;
    for (struct fake_operation *operation; (operation = operation_dequeue(&link->waiting));)
        operation_release(operation);
    for (struct fake_operation *operation = TAILQ_FIRST(&link->from->outstanding), *next; operation;
         operation = next) {
        next = TAILQ_NEXT(operation, outstanding_entry);
        if (operation->link == link)
            operation_complete(operation, &dropped);
    }
    discard_inbound(link->back);
    if (farewell == PACKET_FINISH)
        socket_close(link, session);
    else
        socket_abort(link, session);
    if (farewell == PACKET_RESET)
        socket_signal(link, farewell, session);
}

static bool admit(struct peer_link *link, bool is_rma)
{
    static uint32_t sessions;
    (void)is_rma;
    if (link->stream.up)
        return true;
    endpoints_progress(link->from->domain, NULL);
    if (!link->stream.session) {
        link->stream.session = ++sessions;
        socket_signal(link, PACKET_HELLO, link->stream.session);
    }
    return link->stream.up;
}

static void accept_connection(struct peer_link *link, uint32_t session)
{
    bool connecting = link->stream.session && !link->stream.up;
    /* When both connect at once, the older endpoint's attempt stands. */
    if (connecting && link->from->id < link->to->id)
        return;
    disconnect(link, PACKET_ACK);
    link->stream.session = session;
    link->stream.up = true;
    if (link != link->back)
        socket_signal(link, PACKET_WELCOME, session);
}

/* Sending. */

static size_t window(const struct peer_link *link)
{
    const struct fault *small = fault_state(FAULT_SMALL_QUEUE, link->from->object.site);
    return small ? MIN(small->amount << 14, SOCKET_BUFFERS) : SOCKET_BUFFERS;
}

static void handed_over(struct fake_operation *operation)
{
    if (operation->work.kind == FAULT_CALL_READ)
        return;
    operation_check_unchanged(operation);
    operation->state = "waits for the peer to read it";
    if (!operation->late_ack)
        operation_complete(operation, NULL);
}

/* Small messages are reported done from a buffer that only a later call empties. */
static void stage(struct peer_link *link)
{
    size_t staged = 0;
    struct fake_operation *operation;
    TAILQ_FOREACH (operation, &link->waiting, queue_entry) {
        staged += TCP_HEADER + operation->length;
        if (staged > STAGING_BUFFER || operation->work.kind == FAULT_CALL_READ)
            break;
        if (operation->done || operation->late_ack)
            continue;
        operation_check_unchanged(operation);
        if (!operation->copy)
            operation_copy(operation);
        operation_complete(operation, NULL);
    }
}

static void push(struct peer_link *link)
{
    struct fake_operation *operation;
    while ((operation = TAILQ_FIRST(&link->waiting)) && !link->stream.stuck) {
        if (link->stream.unread >= window(link)) {
            stage(link);
            return;
        }
        bool asks = operation->work.kind == FAULT_CALL_READ && !operation->requested;
        struct packet *packet =
            asks ? packet_new(PACKET_REQUEST, link, operation)
                 : packet_cut(link, operation, MIN(packet_piece(link, TCP_PIECE), window(link)));
        operation->requested = true;
        link->stream.unread += TCP_HEADER + packet->wire.length;
        socket_write(packet, link->stream.session);
        if (asks || operation->sent == operation->length) {
            operation_dequeue(&link->waiting);
            handed_over(operation);
            operation_release(operation);
        }
    }
}

static void start(struct fake_operation *operation)
{
    struct peer_link *link = operation->link;
    if (socket_was_reset(link, link->stream.session)) {
        operation_complete(operation, &dropped);
        return;
    }
    if (operation->work.fate == FATE_FAILS || operation->work.fate == FATE_ARRIVES_BUT_FAILS) {
        disconnect(link, PACKET_RESET);
        return;
    }
    link->stream.stuck |= operation->work.fate == FATE_VANISHES;
    operation->state = link->stream.stuck ? "is in a connection that has silently stopped"
                                          : "waits for room in the socket";
    operation_enqueue(&link->waiting, operation);
    push(link);
}

/* Receiving. */

static void finish(struct fake_operation *operation, uint32_t session)
{
    if (operation->work.kind == FAULT_CALL_READ) {
        operation_complete(operation, NULL);
        return;
    }
    receive_complete(operation, NULL);
    if (operation->late_ack)
        socket_write(packet_new(PACKET_ACK, operation->link->back, operation), session);
}

static void make_room(const struct packet *packet)
{
    struct peer_link *link = packet->link;
    socket_read(packet);
    if (link->stream.session != packet->session)
        return;
    link->stream.unread -= TCP_HEADER + packet->wire.length;
    if (!TAILQ_EMPTY(&link->waiting))
        mark_due(link);
}

static void landed(struct packet *packet)
{
    struct peer_link *inbound = packet->link;
    struct fake_operation *operation = packet->operation;
    if (inbound->stream.incoming == operation) {
        inbound->stream.placing = false;
        operation->landed += packet->wire.length;
        if (operation->landed == operation->length) {
            forget_incoming(inbound);
            finish(operation, packet->session);
        }
        if (packet->wire.placement.torn)
            mark_due(inbound->back);
    }
    packet_free(packet);
}

static void saved_landed(struct packet *packet)
{
    if (packet->link->to->alive)
        finish(packet->operation, packet->session);
    packet_free(packet);
}

/* False if the message does not fit the receive, which then has its error. */
static bool can_receive(struct fake_operation *operation)
{
    const struct failure *failure = receive_obstacle(operation);
    if (operation->length > operation->receive->buffer.length)
        failure = &truncated;
    if (failure)
        receive_complete(operation, failure);
    return !failure;
}

/* A few small tagged messages are set aside. Any other without a receive stops the stream. */
static void wait_for_receive(struct peer_link *inbound, struct packet *packet)
{
    struct fake_operation *operation = packet->operation;
    receive_expect(operation);
    if (!(operation->flags & FI_TAGGED) || inbound->stream.saved == SAVED_MESSAGES ||
        operation->length > inbound->to->limits.inject) {
        inbound->stream.stalled = true;
        return;
    }
    inbound->stream.saved++;
    operation->held = packet_pop(&inbound->stream.arrived);
    make_room(packet);
    forget_incoming(inbound);
}

static const struct nic_buffer *destination(struct fake_operation *operation)
{
    if (operation->work.kind == FAULT_CALL_SEND)
        return operation->landed || can_receive(operation) ? &operation->receive->buffer : NULL;
    if (operation->work.kind == FAULT_CALL_READ)
        return &operation->local;
    if (!operation->landed && !operation_resolve(operation))
        return NULL;
    /* The key is checked once: closing the registration does not stop a write under way. */
    operation->remote.segments[0].registration = NULL;
    return &operation->remote;
}

static void read_data(struct peer_link *inbound, struct packet *packet)
{
    struct fake_operation *operation = packet->operation;
    if (!inbound->stream.incoming) {
        inbound->stream.incoming = operation_hold(operation);
        if (operation->work.kind == FAULT_CALL_SEND && !receive_match(operation)) {
            wait_for_receive(inbound, packet);
            return;
        }
    }
    const struct nic_buffer *buffer = destination(operation);
    if (!buffer) {
        disconnect(inbound->back, PACKET_RESET);
        return;
    }
    make_room(packet_pop(&inbound->stream.arrived));
    inbound->stream.placing = true;
    place(packet, buffer, landed);
}

static void read_request(struct peer_link *inbound, struct packet *packet)
{
    if (!operation_resolve(packet->operation)) {
        disconnect(inbound->back, PACKET_RESET);
        return;
    }
    make_room(packet_pop(&inbound->stream.arrived));
    operation_enqueue(&inbound->back->waiting, packet->operation);
    packet_free(packet);
    push(inbound->back);
}

static void read_stream(struct peer_link *inbound)
{
    struct packet *packet;
    while (!inbound->stream.stalled && !inbound->stream.placing &&
           (packet = TAILQ_FIRST(&inbound->stream.arrived))) {
        if (packet->type == PACKET_FINISH || !socket_holds(packet))
            disconnect(inbound->back, PACKET_ACK);
        else if (packet->type == PACKET_REQUEST)
            read_request(inbound, packet);
        else
            read_data(inbound, packet);
    }
}

static void matched(struct fake_operation *operation)
{
    struct peer_link *inbound = operation->link;
    struct packet *packet = operation->held;
    if (!packet) {
        inbound->stream.stalled = false;
        read_stream(inbound);
        return;
    }
    operation->held = NULL;
    inbound->stream.saved--;
    if (can_receive(operation))
        place(packet, &operation->receive->buffer, saved_landed);
    else
        packet_free(packet);
}

static void process(struct packet *packet)
{
    struct peer_link *link = packet->link->back;
    if (packet->type == PACKET_HELLO) {
        accept_connection(link, packet->session);
    } else if (packet->session != link->stream.session) {
        if (packet->operation || packet->type == PACKET_WELCOME)
            socket_signal(link, PACKET_RESET, packet->session);
    } else if (packet->type == PACKET_WELCOME) {
        link->stream.up = true;
    } else if (packet->type == PACKET_RESET) {
        disconnect(link, PACKET_ACK);
    } else if (packet->type == PACKET_ACK) {
        socket_read(packet);
        operation_complete(packet->operation, NULL);
    } else {
        TAILQ_INSERT_TAIL(&packet->link->stream.arrived, packet, entry);
        read_stream(packet->link);
        return;
    }
    packet_free(packet);
}

static void progress(struct fake_endpoint *endpoint)
{
    for (struct packet *packet; (packet = endpoint_next_deferred(endpoint));)
        process(packet);
    for (struct peer_link *link; (link = TAILQ_FIRST(&endpoint->due_links));) {
        TAILQ_REMOVE(&endpoint->due_links, link, stream.due_entry);
        link->stream.due = false;
        read_stream(link->back);
        push(link);
    }
}

/* Closing a socket with unread bytes resets it. */
static void died(struct fake_endpoint *endpoint)
{
    for (struct packet *packet; (packet = endpoint_next_deferred(endpoint));)
        socket_arrived(&packet->wire);
    struct peer_link *link;
    STAILQ_FOREACH (link, &endpoint->links, of_endpoint)
        disconnect(link, TAILQ_EMPTY(&link->back->stream.arrived) ? PACKET_FINISH : PACKET_RESET);
}

static void nic_gone(struct fake_endpoint *endpoint)
{
    struct peer_link *link;
    STAILQ_FOREACH (link, &endpoint->links, of_endpoint)
        disconnect(link, PACKET_RESET);
    receives_fail(endpoint, &nic_gone_failure);
}

const struct carrier tcp_carrier = {
    .protocol = {socket_arrived, socket_lost, .resends = true},
    .admit = admit,
    .start = start,
    .progress = progress,
    .matched = matched,
    .died = died,
    .nic_gone = nic_gone,
};
