#include "core/endpoint/control/control.h"

#include "core/endpoint/peer.h"
#include "core/fabric/tcp_hang_up.h"

#include <string.h>

enum {
    /* One EFA packet; elsewhere a whole LL slot and its headers. */
    FRAME_MAX_EFA = 8192,
    FRAME_MAX_STREAM = 65536 + 256,
    RX_BUFFERS_EFA = 64,
    RX_BUFFERS_STREAM = 16,
    /* Any provider may refuse a post now and then. Only a long run of refusals means anything. */
    REFUSALS_MAX = 48,
    /* What the smallest socket buffer holds, and ofi_rxm sends without asking. */
    WILL_ROOM_LEAST = 14 * 1024,
    SPARE_DOUBLINGS_MAX = 4,
};

#define REFUSAL_TIME (2 * PROBE_PERIOD)
#define CLOG_TIME SECOND
#define SILENCE_TIME (4 * SECOND)
#define CALM_TIME (30 * SECOND)

struct control_send {
    struct operation operation;
    struct list of_port;
    struct control_port *port;
    struct destination *destination;
    struct buffer *frame;
    struct peer *peer; /* or NULL */
    bool is_ping;
    uint64_t stamp;
};

size_t control_frame_max(const struct provider *provider)
{
    return provider->sends_datagrams ? FRAME_MAX_EFA : FRAME_MAX_STREAM;
}

void control_init(struct endpoint *endpoint, rx_handler *received)
{
    const struct provider *provider = &endpoint->network->provider;
    struct control *control = &endpoint->control;
    *control = (struct control){
        .frame_max = control_frame_max(provider),
        /* On efa, only completions show that a lost send blocks all later ones. */
        .inject_max = provider->remembers_peers ? 0 : provider->inject_size,
        .arrives_on_completion = provider->sends_datagrams,
        .over_sockets = strcmp(provider->name, "tcp") == 0,
        .received = received,
    };
    pool_init(&control->sends, sizeof(struct control_send));
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        list_init(&control->rails[rail].main.sends);
        list_init(&control->rails[rail].spare.sends);
        list_init(&control->rails[rail].will.sends);
    }
}

void control_destroy(struct endpoint *endpoint)
{
    pool_destroy(&endpoint->control.sends);
}

static void note_error(struct peer *peer, unsigned rail, int error)
{
    peer->paths[rail].error = error;
    peer->erred |= 1U << rail;
    peer_assign(peer, DUTY_RAILS);
}

static void release(struct control_send *send)
{
    struct control_port *port = send->port;
    if (send->peer) {
        send->peer->paths[port->rx.port.rail].sends--;
        send->peer->holders--;
    }
    list_remove(&send->of_port);
    port->send_count--;
    address_vector_release(&port->rx.port.vector, send->destination);
    buffer_release(send->frame);
    pool_return(&port->rx.endpoint->control.sends, send);
}

static void note_gap(const struct control_send *send)
{
    if (send->port->rx.endpoint->network->provider.keeps_order)
        send->destination->blocked = send->port->blocked = true;
}

/* Whether a send of an earlier tick is still outstanding, and may block this one. If so, only an
 * acknowledgement shows that this one has arrived. */
static bool may_be_held_up(const struct control_send *send)
{
    if (!send->port->rx.endpoint->network->provider.remembers_peers)
        return false;
    list_for_each (earlier, &send->port->sends, struct control_send, of_port) {
        if (earlier->stamp >= send->stamp)
            break;
        if (earlier->destination == send->destination)
            return true;
    }
    return send->destination->blocked;
}

static void sent(struct operation *operation, int error, size_t size)
{
    (void)size;
    struct control_send *send = owner_of(operation, struct control_send, operation);
    struct port *port = &send->port->rx.port;
    send->frame->completed |= !error && !may_be_held_up(send);
    if (error)
        note_gap(send);
    else
        send->destination->completed_stamp = send->stamp;
    /* What our own closing cancels, or went to an address since replaced, is no sign of anything.
     */
    struct path *path = send->peer && port->handle ? &send->peer->paths[port->rail] : NULL;
    if (path && send->is_ping)
        path->evidence.stuck_pings = 0;
    if (path && !error)
        path->error = 0;
    else if (path && memcmp(&path->address, &send->destination->address, sizeof path->address) == 0)
        note_error(send->peer, port->rail, error);
    release(send);
}

static void close_port(struct control_port *port)
{
    port_stop(&port->rx.port);
    list_for_each_safe (send, &port->sends, struct control_send, of_port)
        release(send);
    rx_port_abandon(&port->rx);
    port->refusing_since = 0;
    port->blocked = false;
}

/* A will must fit the socket of a peer that does not read. Linux lets data fill half of one. */
static size_t will_room_at(const struct control *control, const struct port *port)
{
    const struct provider *provider = port->nic->provider;
    size_t most = control->frame_max - sizeof(struct frame_header);
    if (!control->over_sockets)
        return provider->is_efa ? most : 0;
    if (port->sockets.receive_buffer == 0 || strchr(provider->infos->fabric_attr->prov_name, ';'))
        return WILL_ROOM_LEAST;
    return smaller(port->sockets.receive_buffer / 16 * 7, most);
}

int control_open_rail(struct endpoint *endpoint, unsigned rail, struct cause *cause)
{
    const struct provider *provider = &endpoint->network->provider;
    struct control *control = &endpoint->control;
    struct control_rail *ports = &control->rails[rail];
    struct rx_supply supply = {provider->sends_datagrams ? RX_BUFFERS_EFA : RX_BUFFERS_STREAM,
                               control->frame_max, control->received};
    int error = rx_port_open(&ports->main.rx, endpoint, rail, supply, cause);
    if (!error && ports->main.rx.port.send_max < control->frame_max)
        error = cause_set(cause, -ENOTSUP, "provider %s sends at most %zu bytes, and we need %zu",
                          provider->name, ports->main.rx.port.send_max, control->frame_max);
    if (!error && control->over_sockets && rail < endpoint->domain.nic_count)
        error = rx_port_open(&ports->will.rx, endpoint, rail, (struct rx_supply){0}, cause);
    if (error)
        control_close_rail(endpoint, rail);
    else if (control->will_room == 0)
        control->will_room = will_room_at(control, &ports->main.rx.port);
    return error;
}

void control_close_rail(struct endpoint *endpoint, unsigned rail)
{
    struct control_rail *ports = &endpoint->control.rails[rail];
    close_port(&ports->will);
    close_port(&ports->spare);
    close_port(&ports->main);
}

void control_stop(struct endpoint *endpoint)
{
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        struct port *port = &endpoint->control.rails[rail].main.rx.port;
        if (port->handle)
            tcp_hang_up(port);
        port_stop(port);
    }
    endpoint->control.inject_max = 0; /* so that every send goes through post */
}

static bool is_clogged(const struct control_port *port)
{
    return port->refusing_since && port->rx.endpoint->now - port->refusing_since >= CLOG_TIME;
}

/* It may be that no send behind a lost one completes. The peer then says that nothing arrives, or
 * is stuck in the same way. A paused peer looks like that, so ports are tried ever more seldom. */
static bool may_hold_up_all(const struct control_send *send)
{
    if (!send->peer)
        return false;
    const struct peer_evidence *evidence = &send->peer->evidence;
    uint64_t age = send->port->rx.endpoint->now - send->stamp;
    return (evidence->unreached_for >= CLOG_TIME && age >= CLOG_TIME) ||
           (evidence->silent_for >= SILENCE_TIME &&
            age >= larger(SILENCE_TIME, evidence->silent_for / 2));
}

static bool is_spoilt(struct control_port *port)
{
    list_for_each (send, &port->sends, struct control_send, of_port) {
        if (port->rx.endpoint->now - send->stamp < PROBE_PERIOD)
            break;
        if (send->destination->completed_stamp >= send->stamp + PROBE_PERIOD ||
            may_hold_up_all(send))
            note_gap(send);
    }
    return port->blocked || is_clogged(port) || !rx_port_is_open(&port->rx);
}

static void renew_spare(struct endpoint *endpoint, unsigned rail)
{
    struct control_rail *ports = &endpoint->control.rails[rail];
    if (!is_spoilt(&ports->main) || !is_spoilt(&ports->spare) || endpoint->now < ports->renew_from)
        return;
    if (rx_port_is_open(&ports->spare.rx)) {
        port_stop(&ports->spare.rx.port);
        nic_drain(ports->spare.rx.port.nic);
        close_port(&ports->spare);
    }
    bool calm = !ports->renew_from || endpoint->now - ports->renew_from >= CALM_TIME;
    ports->renewals = calm ? 0 : ports->renewals + 1;
    ports->renew_from =
        endpoint->now + (CLOG_TIME << smaller(ports->renewals, SPARE_DOUBLINGS_MAX));
    struct cause ignored;
    rx_port_open(&ports->spare.rx, endpoint, rail, (struct rx_supply){0}, &ignored);
}

int control_tick(struct endpoint *endpoint, unsigned rail)
{
    if (endpoint->network->provider.sends_datagrams)
        renew_spare(endpoint, rail);
    struct control_rail *ports = &endpoint->control.rails[rail];
    return rx_port_tick(&ports->main.rx) ?: rx_port_tick(&ports->will.rx);
}

static int note_post(struct control_port *port, int error)
{
    if (!error) {
        port->refusing_since = 0;
        nic_push(port->rx.port.nic);
    } else if (error == -EAGAIN && !port->refusing_since) {
        port->refusing_since = port->rx.endpoint->now;
    }
    return error;
}

static int post(struct control_port *port, struct destination *to, struct buffer *frame,
                struct peer *peer, bool is_ping)
{
    struct endpoint *endpoint = port->rx.endpoint;
    unsigned rail = port->rx.port.rail;
    if (!rx_port_is_open(&port->rx))
        return -ENOTCONN;
    if (!(region_rails(&endpoint->domain, frame->region) & 1U << rail))
        return -EIO;
    struct control_send *send = pool_take(&endpoint->control.sends);
    if (!send)
        return -EAGAIN;
    send->operation.complete = sent;
    struct span data = {frame->data, frame->size, frame->region};
    int error = port_send(&port->rx.port, to, data, &send->operation);
    if (error) {
        pool_return(&endpoint->control.sends, send);
        return note_post(port, error);
    }
    send->port = port;
    send->destination = to;
    send->frame = frame;
    send->peer = peer;
    send->is_ping = is_ping;
    send->stamp = endpoint->now;
    list_append(&port->sends, &send->of_port);
    port->send_count++;
    to->users++;
    frame->holders++;
    if (peer) {
        peer->holders++;
        peer->paths[rail].sends++;
    }
    return note_post(port, 0);
}

int control_post(struct control_port *port, struct destination *to, struct buffer *frame)
{
    return post(port, to, frame, NULL, false);
}

static int post_to_address(struct control_port *port, const struct address *address,
                           struct buffer *frame, struct peer *peer, bool is_ping)
{
    struct destination *to;
    struct cause ignored;
    if (!rx_port_is_open(&port->rx) ||
        address_vector_acquire(&port->rx.port.vector, address, &to, &ignored) != 0)
        return -EAGAIN;
    int error = to->blocked ? -EAGAIN : post(port, to, frame, peer, is_ping);
    address_vector_release(&port->rx.port.vector, to);
    return error;
}

/* With nothing in the way, refusal is how tcp says that it has no connection and can get none. EFA
 * reports a death as an error, and refuses while it backs off from a paused peer. */
static void note_refusal(struct peer *peer, unsigned rail)
{
    const struct endpoint *endpoint = peer->endpoint;
    const struct control_port *port = &endpoint->control.rails[rail].main;
    struct path *path = &peer->paths[rail];
    if (endpoint->network->provider.sends_datagrams || path->sends > 0 ||
        port->send_count >= port->rx.port.send_depth)
        return;
    if (path->refusals++ == 0)
        path->refused_since = endpoint->now;
    if (path->refusals < REFUSALS_MAX || endpoint->now - path->refused_since < REFUSAL_TIME)
        return;
    /* Sends to others may have filled the queue, unless it has taken another since. */
    if (port->send_count > 0 && port->refusing_since <= path->refused_since)
        return;
    /* Until one rail has had a connection, the peer may only be slow to accept. */
    for (unsigned any = 0; any < endpoint->rail_count; any++)
        peer->dropped |= peer->paths[any].has_carried ? 1U << rail : 0;
    if (path->has_carried && port->send_count == 0)
        path->cut_off = true;
}

int control_send(struct peer *peer, unsigned rail, struct buffer *frame, enum send_manner manner)
{
    struct control *control = &peer->endpoint->control;
    struct control_rail *ports = &control->rails[rail];
    struct path *path = &peer->paths[rail];
    struct destination *to = path->destination;
    if (!to)
        return -ENOTCONN;
    int error = -EAGAIN;
    if (manner == SEND_CHEAPLY && frame->size <= control->inject_max)
        error = note_post(&ports->main,
                          port_inject(&ports->main.rx.port, to, frame->data, frame->size));
    else if (!to->blocked)
        error = post(&ports->main, to, frame, peer, manner == SEND_PING);
    if (error == -EAGAIN && (to->blocked || is_clogged(&ports->main)))
        error = post_to_address(&ports->spare, &path->address, frame, peer, manner == SEND_PING);

    if (!error) {
        path->has_carried = true;
        path->cut_off = false;
        path->refusals = 0;
    } else if (error == -EAGAIN) {
        note_refusal(peer, rail);
    } else {
        note_error(peer, rail, error);
    }
    return error;
}

void control_reply(struct endpoint *endpoint, unsigned rail, const struct address *to,
                   const void *frame, size_t size)
{
    struct control_rail *ports = &endpoint->control.rails[rail];
    struct buffer *copy = buffer_copy(&endpoint->buffers, frame, size);
    if (!copy)
        return;
    if (post_to_address(&ports->main, to, copy, NULL, false) == -EAGAIN)
        post_to_address(&ports->spare, to, copy, NULL, false);
    buffer_release(copy);
}
