/* The receiving half of link.h. */
#include "core/endpoint/control/link.h"
#include "core/endpoint/peer.h"

enum {
    /* Unless a frame going back carries it sooner, an acknowledgement is sent for every 240 small
     * frames or 256 KiB, which bounds the copies that the sender keeps; or at the next tick. */
    FRAME_COST = 1024,
    ACK_COST = 256 * 1024,
    ASKED_ACK_COST = 64 * 1024, /* while more frames keep coming */
};

static bool client_polls(const struct peer *peer)
{
    return peer->endpoint->polls_while_expecting && peer->expected > 0;
}

/* On tcp an acknowledgement costs as much as receiving 16 KiB. */
static void take_request_for_ack(struct peer *peer)
{
    if (!client_polls(peer) || peer->link.unacknowledged_cost >= ASKED_ACK_COST)
        peer->link.ack_due = true;
    else if (!list_linked(&peer->awaiting_ack))
        list_append(&peer->endpoint->peers.awaiting_ack, &peer->awaiting_ack);
}

static bool deliver(struct peer *peer, const char *frame, size_t size, link_reader *read)
{
    struct link *link = &peer->link;
    const struct frame_header *header = (const void *)frame;
    link->next_expected++;
    link->unacknowledged_cost += FRAME_COST + size;
    link->ack_due |= link->unacknowledged_cost >= ACK_COST;
    if (header->flags & FRAME_ACK_NOW)
        take_request_for_ack(peer);
    return read(peer, frame + sizeof *header, size - sizeof *header);
}

static void keep_early(struct peer *peer, const void *frame, size_t size)
{
    struct list *early = &peer->link.early, *after = early->previous;
    uint32_t sequence = ((const struct frame_header *)frame)->sequence;
    while (after != early &&
           sequence_before(sequence, owner_of(after, struct buffer, node)->sequence))
        after = after->previous;
    if (after != early && owner_of(after, struct buffer, node)->sequence == sequence)
        return;
    /* Without memory it is dropped, and its sender finds out by asking. */
    struct buffer *copy = buffer_copy(&peer->endpoint->buffers, frame, size);
    if (copy) {
        copy->sequence = sequence;
        list_append(after->next, &copy->node);
    }
}

static bool deliver_in_order(struct peer *peer, const void *frame, size_t size, link_reader *read)
{
    struct link *link = &peer->link;
    bool good = deliver(peer, frame, size, read);
    for (struct buffer *next; good && (next = list_first(&link->early, struct buffer, node)) &&
                              next->sequence == link->next_expected;) {
        list_remove(&next->node);
        good = deliver(peer, next->data, next->size, read);
        buffer_release(next);
    }
    return good;
}

bool link_take_frame(struct peer *peer, unsigned rail, const void *frame, size_t size,
                     link_reader *read)
{
    struct link *link = &peer->link;
    const struct frame_header *header = frame;
    if (size % WIRE_ALIGNMENT)
        return false;
    link->ack_rail = rail;
    /* The peer has found a rail dead, so we need not. */
    if (header->flags & FRAME_RESENT && peer->usable & 1U << rail)
        link->rail = rail;

    if (header->sequence == link->next_expected) {
        if (!deliver_in_order(peer, frame, size, read))
            return false;
    } else if (sequence_before(header->sequence, link->next_expected)) {
        link->ack_due = true;
    } else if (header->sequence - link->next_expected < LINK_WINDOW) {
        keep_early(peer, frame, size);
    } else {
        return false;
    }

    peer_watch(peer);
    link->ack_due |= list_linked(&peer->awaiting_ack) && !client_polls(peer);
    if (!link->ack_due || peer->scheduled)
        return true;
    if (client_polls(peer))
        peer_defer(peer);
    else
        peer_schedule(peer);
    return true;
}
