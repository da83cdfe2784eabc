#include "core/endpoint/control/will.h"

#include <string.h>

enum {
    RECEIVES_AT_FIRST = 4,
    EAGER_TRIES = 32, /* at each turn, then as many at each tick, then seldom */
};

static struct control_port *port_of(const struct peer *peer, unsigned rail)
{
    return &peer->endpoint->control.rails[rail].will;
}

static struct frame_header header_for(const struct peer *peer)
{
    return (struct frame_header){.version = WIRE_VERSION,
                                 .kind = FRAME_WILL,
                                 .target = peer->remote_id,
                                 .acknowledged = peer->link.next_expected};
}

static bool ensure_open(struct peer *peer, unsigned rail)
{
    struct endpoint *endpoint = peer->endpoint;
    struct rx_port *rx = &port_of(peer, rail)->rx;
    struct rx_supply supply = {RECEIVES_AT_FIRST, endpoint->control.frame_max,
                               endpoint->control.received};
    struct cause ignored;
    return rx_port_is_open(rx) || (endpoint->rails_up & 1U << rail &&
                                   rx_port_open(rx, endpoint, rail, supply, &ignored) == 0);
}

static bool find_heir(struct peer *peer, unsigned rail, const struct address *address)
{
    struct destination **heir = &peer->paths[rail].heir;
    struct cause ignored;
    return *heir ||
           (ensure_open(peer, rail) && address_vector_acquire(&port_of(peer, rail)->rx.port.vector,
                                                              address, heir, &ignored) == 0);
}

/* The provider refuses a post until it has a connection, so an empty will shows that there is one.
 */
static bool connect_socket(struct peer *peer, unsigned rail)
{
    struct path *path = &peer->paths[rail];
    struct frame_header empty = header_for(peer);
    return find_heir(peer, rail, &path->address) &&
           port_inject(&port_of(peer, rail)->rx.port, path->heir, &empty, sizeof empty) == 0;
}

bool will_finds_socket(struct peer *peer)
{
    unsigned rails = peer->endpoint->control.over_sockets ? peer->willing : 0;
    for (unsigned rail = 0; rails >> rail; rail++) {
        for (int tries = 0; rails & 1U << rail && tries < EAGER_TRIES; tries++) {
            if (connect_socket(peer, rail))
                return true;
        }
    }
    return false;
}

static bool reserve_receive(struct peer *peer, unsigned rail)
{
    struct path *path = &peer->paths[rail];
    if (!(peer->will_asked & 1U << rail))
        link_send(peer, 0, RECORD_WILL_ASK, &(struct rail_address){.rail = rail},
                  sizeof(struct rail_address));
    peer->will_asked |= 1U << rail;
    return path->will_address.size > 0 && find_heir(peer, rail, &path->will_address);
}

/* A peer that gets no answer just waits for its sends to arrive. */
static void keep_receive(struct peer *peer, unsigned rail)
{
    struct control *control = &peer->endpoint->control;
    struct rx_port *rx = &port_of(peer, rail)->rx;
    control->testators += !peer->is_testator;
    peer->is_testator = true;
    if (ensure_open(peer, rail) && rx_port_reserve(rx, control->testators))
        link_send(peer, 0, RECORD_WILL_READY,
                  &(struct rail_address){.rail = rail, .address = rx->port.address},
                  sizeof(struct rail_address));
}

bool will_take_record(struct peer *peer, unsigned type, const void *body, size_t size)
{
    const struct rail_address *record = body;
    if (size != sizeof *record || record->rail >= peer->endpoint->rail_count ||
        !peer->endpoint->network->provider.is_efa)
        return false;
    if (type == RECORD_WILL_ASK)
        peer->will_owed |= 1U << record->rail;
    else
        peer->paths[record->rail].will_address = record->address;
    peer_assign(peer, DUTY_WILL);
    return true;
}

/* Sockets are connected before there is need: a receiver's last acknowledgement is a will too. */
static unsigned rails_to_prepare(const struct peer *peer)
{
    const struct endpoint *endpoint = peer->endpoint;
    if (endpoint->control.will_room == 0 || peer->state != PEER_OPEN || endpoint->closing)
        return 0;
    if (endpoint->control.over_sockets)
        return peer->usable & ~peer->willing & ((1U << endpoint->domain.nic_count) - 1);
    return peer->wants_will && !peer->willing ? 1U << peer->link.rail : 0;
}

static bool is_connecting(const struct peer *peer)
{
    return peer->endpoint->control.over_sockets && rails_to_prepare(peer);
}

static void post(struct peer *peer, unsigned rail)
{
    struct destination *heir = peer->paths[rail].heir;
    int error = heir ? control_post(port_of(peer, rail), heir, peer->will) : -ENOTCONN;
    if (error != -EAGAIN)
        peer->will_unposted &= ~(1U << rail);
    if (!error && peer->codicil)
        control_post(port_of(peer, rail), heir, peer->codicil);
}

void will_serve(struct peer *peer)
{
    unsigned wanted = rails_to_prepare(peer);
    peer->will_tried_at = peer->endpoint->now;
    for (unsigned rail = 0; peer->will_unposted >> rail; rail++) {
        if (peer->will_unposted & 1U << rail)
            post(peer, rail);
    }
    for (unsigned rail = 0; (wanted | peer->will_owed) >> rail; rail++) {
        if (peer->will_owed & 1U << rail)
            keep_receive(peer, rail);
        if (wanted & 1U << rail &&
            (peer->endpoint->control.over_sockets ? connect_socket(peer, rail)
                                                  : reserve_receive(peer, rail))) {
            peer->willing |= 1U << rail;
            link_reroute(peer);
        }
    }
    peer->will_owed = 0;
    if ((is_connecting(peer) || peer->will_unposted) && peer->will_tries++ < EAGER_TRIES)
        peer->duties |= DUTY_WILL;
    /* A socket that has dropped refuses for ever. */
    if (peer->will_tries >= 2 * EAGER_TRIES)
        peer->will_unposted = 0;
}

bool will_tick(struct peer *peer)
{
    if (!peer->will_unposted && (!is_connecting(peer) || peer->connection_count == 0))
        return false;
    uint64_t waited = peer->endpoint->now - peer->will_tried_at;
    if (peer->will_tries < 2 * EAGER_TRIES || waited >= PROBE_PERIOD)
        peer_assign(peer, DUTY_WILL);
    return true;
}

/* Takes frames from `*next` on, while they fit `room` and the peer's window. */
static struct buffer *pack(struct peer *peer, struct list **next, size_t room)
{
    struct link *link = &peer->link;
    struct frame_header header = header_for(peer);
    struct buffer *will = buffer_take(&peer->endpoint->buffers, sizeof header + room);
    if (!will)
        return NULL;
    memcpy(will->data, &header, sizeof header);
    will->size = sizeof header;
    will->completed = false;
    for (; *next != &link->frames; *next = (*next)->next) {
        const struct buffer *frame = owner_of(*next, struct buffer, node);
        uint64_t size = frame->size;
        if (will->size + sizeof size + size > sizeof header + room ||
            frame->sequence - link->first_unacknowledged >= LINK_WINDOW)
            break;
        memcpy(will->data + will->size, &size, sizeof size);
        memcpy(will->data + will->size + sizeof size, frame->data, size);
        will->size += sizeof size + size;
    }
    return will;
}

void will_write(struct peer *peer)
{
    const struct control *control = &peer->endpoint->control;
    struct link *link = &peer->link;
    if (peer->will || !(peer->willing & peer->usable))
        return;
    struct list *next = link->unarrived ? &link->unarrived->node : &link->frames;
    link->open = NULL; /* the peer may get it as it is now */
    if (!(peer->will = pack(peer, &next, peer->will_room)))
        return;
    /* Confirmations and goodbyes beyond the safe frames spare the peer an error, if the socket has
     * room for them. */
    if (next != &link->frames && control->over_sockets)
        peer->codicil = pack(peer, &next, control->frame_max - sizeof(struct frame_header));
    peer->will_unposted = peer->willing & peer->usable;
    peer->will_tries = 0;
    peer_assign(peer, DUTY_WILL);
    peer_watch(peer);
}

bool will_read(struct peer *peer, unsigned rail, const char *will, size_t size, link_reader *read)
{
    if (!peer->has_will) {
        peer->has_will = true;
        link_reroute(peer);
    }
    for (size_t at = sizeof(struct frame_header); at < size && peer->state != PEER_ENDED;) {
        uint64_t length;
        if (size - at < sizeof length)
            return false;
        memcpy(&length, will + at, sizeof length);
        at += sizeof length;
        if (length > size - at || !wire_header(will + at, length) ||
            !link_take_frame(peer, rail, will + at, length, read))
            return false;
        at += length;
    }
    return true;
}
