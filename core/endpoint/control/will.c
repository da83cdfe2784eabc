#include "core/endpoint/control/will.h"

#include <string.h>

enum {
    EAGER_TRIES = 32 /* at each turn, then as many at each tick, then seldom */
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

/* The provider refuses a post until it has a connection, so an empty will shows that there is one.
 */
static bool connect_to(struct peer *peer, unsigned rail)
{
    struct port *port = &port_of(peer, rail)->rx.port;
    struct path *path = &peer->paths[rail];
    struct frame_header empty = header_for(peer);
    struct cause ignored;
    if (!path->heir && address_book_acquire(&port->book, &path->address, &path->heir, &ignored))
        return false;
    return port_inject(port, path->heir, &empty, sizeof empty) == 0;
}

static unsigned unconnected(const struct peer *peer)
{
    const struct endpoint *endpoint = peer->endpoint;
    if (!endpoint->control.over_sockets || peer->state != PEER_OPEN || endpoint->closing)
        return 0;
    return peer->usable & ~peer->willing & ((1U << endpoint->domain.nic_count) - 1);
}

void will_prepare(struct peer *peer)
{
    unsigned wanted = unconnected(peer);
    peer->will_tried_at = peer->endpoint->now;
    for (unsigned rail = 0; wanted >> rail; rail++) {
        if (wanted & 1U << rail && connect_to(peer, rail)) {
            peer->willing |= 1U << rail;
            link_reroute(peer);
        }
    }
    if (unconnected(peer) && peer->will_tries++ < EAGER_TRIES)
        peer->duties |= DUTY_WILL;
}

bool will_tick(struct peer *peer)
{
    if (!unconnected(peer) || peer->connection_count == 0)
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

static bool post(struct peer *peer, struct buffer *will)
{
    bool posted = false;
    for (unsigned rail = 0; will && rail < peer->endpoint->domain.nic_count; rail++) {
        if (peer->willing & peer->usable & 1U << rail)
            posted |= control_post(port_of(peer, rail), peer->paths[rail].heir, will) == 0;
    }
    return posted;
}

struct buffer *will_write(struct peer *peer)
{
    if (!(peer->willing & peer->usable))
        return NULL;
    struct list *next = peer->link.frames.next;
    peer->link.open = NULL; /* the peer may get it as it is now */
    struct buffer *safe = pack(peer, &next, LINK_SAFE_ROOM);
    if (!post(peer, safe)) {
        if (safe)
            buffer_release(safe);
        return NULL;
    }
    /* Confirmations and goodbyes beyond the safe frames spare the peer an error, if they fit. */
    size_t room = peer->endpoint->control.frame_max - sizeof(struct frame_header);
    struct buffer *rest = next != &peer->link.frames ? pack(peer, &next, room) : NULL;
    post(peer, rest);
    if (rest)
        buffer_release(rest);
    return safe;
}

bool will_read(struct peer *peer, unsigned rail, const char *will, size_t size, link_reader *read)
{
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
