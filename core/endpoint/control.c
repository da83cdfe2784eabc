#include "core/endpoint/control.h"

#include "core/endpoint/handshake.h"
#include "core/endpoint/probe.h"

enum {
    /* One EFA packet; elsewhere a whole LL slot and its headers. */
    FRAME_MAX_EFA = 8192,
    FRAME_MAX_STREAM = 65536 + 256,
    RX_BUFFERS_EFA = 64,
    RX_BUFFERS_STREAM = 16,
};

struct control_send {
    struct operation operation;
    struct endpoint *endpoint;
    struct peer *peer; /* NULL for a reply */
    struct destination *destination;
    struct buffer *frame;
    unsigned rail;
    bool is_ping;
};

size_t control_frame_max(const struct provider *provider)
{
    return provider->is_efa ? FRAME_MAX_EFA : FRAME_MAX_STREAM;
}

/* What names nothing of ours is dropped: it may be late, or not meant for us at all. */
static void take_frame(struct endpoint *endpoint, unsigned rail, const void *frame, size_t size)
{
    const struct frame_header *header = wire_header(frame, size);
    if (!header)
        return;
    switch (header->kind) {
    case FRAME_RECORDS:
    case FRAME_ACK: {
        struct connection *connection = connection_find(endpoint, header->target);
        if (connection)
            link_take_frame(connection, rail, frame, size);
        break;
    }
    case FRAME_CONNECT:
        handshake_take_request(endpoint, rail, frame, size);
        break;
    case FRAME_REFUSE:
        handshake_take_refusal(endpoint, frame, size);
        break;
    case FRAME_PING:
    case FRAME_PONG:
        probe_take_frame(endpoint, rail, frame, size);
        break;
    default:
        break;
    }
}

static int open_rail(struct endpoint *endpoint, unsigned rail, struct cause *cause)
{
    const struct provider *provider = &endpoint->network->provider;
    struct control_rail *control = &endpoint->control.rails[rail];
    size_t frame_max = endpoint->control.frame_max;
    int error = port_open(&control->port, domain_nic(&endpoint->domain, rail), rail, cause);
    if (error)
        return error;
    if (control->port.send_max < frame_max)
        return cause_set(cause, -ENOTSUP, "provider %s sends at most %zu bytes, and we need %zu",
                         provider->name, control->port.send_max, frame_max);
    if (provider->device_memory) {
        error = address_book_acquire(&control->port.book, &control->port.address, &control->self,
                                     cause);
        if (error)
            return error;
    }
    return rx_pool_open(&control->rx, endpoint, &control->port,
                        provider->is_efa ? RX_BUFFERS_EFA : RX_BUFFERS_STREAM, frame_max,
                        take_frame, cause);
}

int control_open(struct endpoint *endpoint, struct cause *cause)
{
    const struct provider *provider = &endpoint->network->provider;
    endpoint->control = (struct control){.frame_max = control_frame_max(provider),
                                         .inject_max = provider->inject_size};
    pool_init(&endpoint->control.sends, sizeof(struct control_send));
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        int error = open_rail(endpoint, rail, cause);
        if (error) {
            control_close(endpoint);
            return error;
        }
    }
    return 0;
}

void control_close(struct endpoint *endpoint)
{
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        port_close(&endpoint->control.rails[rail].port);
        rx_pool_close(&endpoint->control.rails[rail].rx);
    }
    pool_destroy(&endpoint->control.sends);
}

void control_stop(struct endpoint *endpoint)
{
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++)
        port_stop(&endpoint->control.rails[rail].port);
    endpoint->control.inject_max = 0; /* so that every send goes through post */
}

static void sent(struct operation *operation, int error, size_t size)
{
    (void)size;
    struct control_send *send = owner_of(operation, struct control_send, operation);
    struct control *control = &send->endpoint->control;
    struct peer *peer = send->peer;
    if (peer) {
        struct peer_rail *rail = &peer->rails[send->rail];
        rail->sends--;
        if (send->is_ping)
            rail->stuck_pings = 0;
        rail->error = 0;
        if (error)
            probe_suspect_rail(peer, send->rail, error);
        peer_release(peer);
    }
    control->rails[send->rail].sends--;
    address_book_release(&control->rails[send->rail].port.book, send->destination);
    buffer_release(send->frame);
    pool_return(&control->sends, send);
}

static int post(struct control_send wanted)
{
    struct control *control = &wanted.endpoint->control;
    if (!control->rails[wanted.rail].port.handle)
        return -ENOTCONN;
    struct control_send *send = pool_take(&control->sends);
    if (!send)
        return -EAGAIN;
    *send = wanted;
    send->operation.complete = sent;
    struct span data = {send->frame->data, send->frame->size, send->frame->region};
    int error =
        port_send(&control->rails[send->rail].port, send->destination, data, &send->operation);
    if (error) {
        pool_return(&control->sends, send);
        return error;
    }
    control->rails[send->rail].sends++;
    send->destination->users++;
    send->frame->holders++;
    if (send->peer) {
        peer_hold(send->peer);
        send->peer->rails[send->rail].sends++;
        send->peer->rails[send->rail].stuck_pings += send->is_ping;
    }
    return 0;
}

static int send_to_peer(struct endpoint *endpoint, struct peer *peer, unsigned rail,
                        struct buffer *frame, bool is_ping)
{
    struct destination *to = peer->rails[rail].destination;
    int error;
    if (frame->size <= endpoint->control.inject_max && !is_ping)
        error = port_inject(&endpoint->control.rails[rail].port, to, frame->data, frame->size);
    else
        error = post((struct control_send){.endpoint = endpoint,
                                           .peer = peer,
                                           .destination = to,
                                           .frame = frame,
                                           .rail = rail,
                                           .is_ping = is_ping});
    if (!error)
        nic_push(endpoint->control.rails[rail].port.nic);
    else if (error != -EAGAIN)
        probe_suspect_rail(peer, rail, error);
    return error;
}

int control_send(struct endpoint *endpoint, struct peer *peer, unsigned rail, struct buffer *frame)
{
    return send_to_peer(endpoint, peer, rail, frame, false);
}

int control_send_ping(struct endpoint *endpoint, struct peer *peer, unsigned rail,
                      struct buffer *frame)
{
    return send_to_peer(endpoint, peer, rail, frame, true);
}

/* False if it is worth another try. */
static bool try_reply(struct endpoint *endpoint, unsigned rail, const struct reply *reply)
{
    int error = post((struct control_send){
        .endpoint = endpoint, .destination = reply->to, .frame = reply->frame, .rail = rail});
    if (error == -EAGAIN && endpoint->now - reply->frame->stamp < PROBE_PERIOD)
        return false;
    buffer_release(reply->frame);
    address_book_release(&endpoint->control.rails[rail].port.book, reply->to);
    return true;
}

void control_reply(struct endpoint *endpoint, unsigned rail, const struct address *to,
                   const void *frame, size_t size)
{
    struct control_rail *control = &endpoint->control.rails[rail];
    struct reply reply;
    struct cause ignored;
    if (control->reply_count == REPLIES_MAX ||
        address_book_acquire(&control->port.book, to, &reply.to, &ignored) != 0)
        return;
    reply.frame = buffer_copy(&endpoint->buffers, frame, size);
    if (!reply.frame) {
        address_book_release(&control->port.book, reply.to);
        return;
    }
    reply.frame->stamp = endpoint->now;
    if (!try_reply(endpoint, rail, &reply))
        control->replies[control->reply_count++] = reply;
}

void control_retry_replies(struct endpoint *endpoint)
{
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        struct control_rail *control = &endpoint->control.rails[rail];
        unsigned kept = 0;
        for (unsigned i = 0; i < control->reply_count; i++) {
            if (!try_reply(endpoint, rail, &control->replies[i]))
                control->replies[kept++] = control->replies[i];
        }
        control->reply_count = kept;
    }
}
