/* The sending half of link.h. */
#include "core/endpoint/control/link.h"

#include "core/base/tracepoints.h"
#include "core/endpoint/peer.h"

#include <string.h>

enum {
    GROWTH_MAX = 8192,    /* a frame that outgrows this is copied for the last time */
    SPREAD_LEAST = 16384, /* frames this long take turns among the NICs */
    /* A socket that holds more may be full, and then only sends that complete show what waits. */
    INJECT_BEHIND_MAX = 8192,
    MISSES_MAX = 3, /* since a ping may overtake a frame, on EFA and on ofi_rxm */
};

void link_init(struct link *link, unsigned rail)
{
    link->rail = link->ack_rail = rail;
    link->next_sequence = link->first_unsent = link->first_unsafe = link->first_unarrived =
        link->first_unacknowledged = link->after_last_data = link->after_last_awaited =
            link->after_ack_asked = link->next_expected = SEQUENCE_START;
    list_init(&link->frames);
    list_init(&link->early);
}

static struct frame_header *header_of(struct buffer *frame)
{
    return (struct frame_header *)(void *)frame->data;
}

static struct buffer *frame_after(const struct link *link, const struct buffer *frame)
{
    return frame->node.next == &link->frames ? NULL
                                             : owner_of(frame->node.next, struct buffer, node);
}

/* What the frame takes of a will. */
static size_t willed_size(const struct buffer *frame)
{
    return sizeof(uint64_t) + frame->size;
}

bool link_fits_will(struct peer *peer, uint32_t mark)
{
    struct link *link = &peer->link;
    if (link->safe_room == 0)
        peer_want_will(peer);
    for (struct buffer *frame; (frame = link->unsafe) && sequence_before(frame->sequence, mark);) {
        if (link->safe_size + willed_size(frame) > link->safe_room ||
            frame->sequence - link->first_unacknowledged >= LINK_SAFE_FRAMES)
            return false;
        if (frame == link->open) {
            /* The open frame fits the will so far, and must not outgrow it. */
            link->open_max =
                smaller(link->open_max, link->safe_room - link->safe_size - sizeof(uint64_t));
            link->open_room = smaller(link->open_room, link->open_max);
            return true;
        }
        link->safe_size += willed_size(frame);
        link->unsafe = frame_after(link, frame);
        link->first_unsafe++;
    }
    return !sequence_before(link->first_unsafe, mark);
}

static void note_arrival(struct peer *peer)
{
    struct link *link = &peer->link;
    struct buffer *frame = link->unarrived;
    link->unarrived = frame_after(link, frame);
    if (frame == link->unsafe) {
        link->unsafe = link->unarrived;
        link->first_unsafe++;
    } else {
        link->safe_size -= willed_size(frame);
    }
    link->promises[link->first_unarrived++ % LINK_SAFE_FRAMES] = 0;
    peer->moved_at = peer->endpoint->now;
}

bool link_has_arrived(struct peer *peer, uint32_t mark)
{
    struct link *link = &peer->link;
    while (peer->endpoint->control.arrives_on_completion && link->unarrived &&
           link->unarrived->completed)
        note_arrival(peer);
    return !sequence_before(link->first_unarrived, mark);
}

unsigned link_count_promises(struct peer *peer)
{
    unsigned count = 0;
    link_has_arrived(peer, peer->link.next_sequence);
    for (size_t i = 0; i < LINK_SAFE_FRAMES; i++)
        count += peer->link.promises[i];
    return count;
}

void link_discard(struct peer *peer)
{
    struct link *link = &peer->link;
    link_has_arrived(peer, link->next_sequence);
    link->first_unsafe = link->first_unarrived;
    buffer_release_all(&link->frames);
    buffer_release_all(&link->early);
    link->unsent = link->unsafe = link->unarrived = link->open = NULL;
    link->held = link->sent_size = link->safe_size = link->resends = 0;
}

/* Puts a copy with room for `capacity` in the frame's place. */
static struct buffer *replace(struct peer *peer, struct buffer *frame, size_t capacity)
{
    struct link *link = &peer->link;
    struct buffer *copy = buffer_take(&peer->endpoint->buffers, capacity);
    if (!copy)
        return NULL;
    memcpy(copy->data, frame->data, frame->size);
    copy->size = frame->size;
    copy->sequence = frame->sequence;
    copy->stamp = frame->stamp;
    copy->rail = frame->rail;
    copy->resend = frame->resend;
    copy->completed = false;
    link->held += copy->kind->capacity - frame->kind->capacity;
    if (link->unsent == frame)
        link->unsent = copy;
    if (link->unsafe == frame)
        link->unsafe = copy;
    if (link->unarrived == frame)
        link->unarrived = copy;
    list_append(&frame->node, &copy->node);
    list_remove(&frame->node);
    buffer_release(frame);
    return copy;
}

static struct buffer *start_frame(struct peer *peer, size_t needed)
{
    struct endpoint *endpoint = peer->endpoint;
    struct link *link = &peer->link;
    struct buffer *frame =
        link->held < LINK_HELD_MAX
            ? buffer_take(&endpoint->buffers, sizeof(struct frame_header) + needed)
            : NULL;
    if (!frame)
        return NULL;
    frame->size = sizeof(struct frame_header);
    frame->sequence = link->next_sequence++;
    frame->stamp = endpoint->now;
    frame->resend = frame->completed = false;
    *header_of(frame) = (struct frame_header){
        .version = WIRE_VERSION, .kind = FRAME_RECORDS, .sequence = frame->sequence};
    list_append(&link->frames, &frame->node);
    link->held += frame->kind->capacity;
    link->open_max = endpoint->control.frame_max;
    if (!link->unsent)
        link->unsent = frame;
    if (!link->unsafe)
        link->unsafe = frame;
    if (!link->unarrived)
        link->unarrived = frame;
    peer_watch(peer);
    return frame;
}

static struct buffer *make_room(struct peer *peer, size_t needed)
{
    struct link *link = &peer->link;
    struct buffer *frame = link->open;
    size_t size = needed + (frame ? frame->size : 0);
    if (frame && size <= link->open_max)
        frame = replace(peer, frame, size <= GROWTH_MAX ? size : link->open_max);
    else
        frame = start_frame(peer, needed);
    if (frame) {
        link->open = frame;
        link->open_room = smaller(frame->kind->capacity, link->open_max);
    }
    return frame;
}

void *link_append(struct peer *peer, uint64_t connection, unsigned type, size_t size)
{
    struct link *link = &peer->link;
    size_t needed = sizeof(struct addressed_record) + round_up(size, WIRE_ALIGNMENT);
    struct buffer *frame = link->open;
    if ((!frame || frame->size + needed > link->open_room) && !(frame = make_room(peer, needed)))
        return NULL;

    char *record = frame->data + frame->size;
    frame->size += needed;
    /* The padding, so that no stale bytes leave the host. */
    memset(record + needed - WIRE_ALIGNMENT, 0, WIRE_ALIGNMENT);
    memcpy(record, &(struct addressed_record){connection, {type, (uint32_t)size}},
           sizeof(struct addressed_record));
    if (type >= RECORD_LANDED)
        link->after_last_data = link->next_sequence;
    peer_schedule(peer);
    return record + sizeof(struct addressed_record);
}

void link_send(struct peer *peer, uint64_t connection, unsigned type, const void *body, size_t size)
{
    if (peer->state == PEER_ENDED)
        return;
    void *space = link_append(peer, connection, type, size);
    if (space)
        memcpy(space, body, size);
    else if (peer->link.held >= LINK_HELD_MAX)
        peer_end(peer, -ENOBUFS, "it has left %d MiB unacknowledged", LINK_HELD_MAX >> 20);
    else
        peer_end(peer, -ENOMEM, "%s", peer->endpoint->buffers.failure.text);
}

static bool post(struct peer *peer, struct buffer *frame, unsigned rail, enum send_manner manner)
{
    struct link *link = &peer->link;
    struct frame_header *header = header_of(frame);
    header->target = peer->remote_id;
    header->acknowledged = link->next_expected;
    if (link->sent_size > INJECT_BEHIND_MAX && peer->endpoint->control.over_sockets)
        manner = SEND_WATCHED;
    if (control_send(peer, rail, frame, manner) != 0) {
        TRACE(retry, peer, header->sequence, frame->size, rail);
        return false;
    }
    TRACE(control, peer, header->sequence, frame->size, rail);
    link->ack_due = false;
    link->unacknowledged_cost = 0;
    list_remove(&peer->awaiting_ack);
    return true;
}

static bool post_records(struct peer *peer, struct buffer *frame)
{
    struct endpoint *endpoint = peer->endpoint;
    struct link *link = &peer->link;
    unsigned rail = link->rail;
    if (frame->size >= SPREAD_LEAST && endpoint->domain.nic_count > 1)
        rail = rail_among(peer->usable, link->spread++ % endpoint->domain.nic_count);
    if (!post(peer, frame, rail,
              endpoint->control.arrives_on_completion ? SEND_WATCHED : SEND_CHEAPLY))
        return false;
    frame->rail = (uint8_t)rail;
    frame->round = peer->evidence.round;
    frame->stamp = endpoint->now;
    return true;
}

/* Goes back the way that the peer's last frame came, which is known to work. */
static bool post_ack(struct peer *peer)
{
    struct frame_header header = {.version = WIRE_VERSION, .kind = FRAME_ACK};
    struct buffer *frame = buffer_copy(&peer->endpoint->buffers, &header, sizeof header);
    if (!frame)
        return false;
    bool posted = post(peer, frame, rail_among(peer->usable, peer->link.ack_rail), SEND_CHEAPLY);
    buffer_release(frame);
    return posted;
}

static bool post_resends(struct peer *peer)
{
    struct link *link = &peer->link;
    for (struct buffer *frame = list_first(&link->frames, struct buffer, node);
         frame && link->resends > 0; frame = frame_after(link, frame)) {
        if (!frame->resend)
            continue;
        /* A dead rail may never give the original back. */
        if (frame->holders > 1 && !(frame = replace(peer, frame, frame->size)))
            return false;
        header_of(frame)->flags |= FRAME_RESENT | FRAME_ACK_NOW;
        if (!post_records(peer, frame))
            return false;
        frame->resend = false;
        link->resends--;
    }
    return true;
}

/* Asks early enough that a steady stream of small messages never runs out of safe room. Where a
 * completion shows arrival, it makes room as soon as an answer could. */
static void ask_for_ack_if_needed(struct link *link, struct buffer *frame)
{
    size_t size = link->sent_size + willed_size(frame);
    if (size <= link->safe_room / 2 || !sequence_before(frame->sequence, link->after_last_awaited))
        return;
    if (size <= link->safe_room &&
        sequence_before(link->first_unacknowledged, link->after_ack_asked))
        return;
    header_of(frame)->flags |= FRAME_ACK_NOW;
    link->after_ack_asked = frame->sequence + 1;
}

bool link_submit(struct peer *peer)
{
    struct link *link = &peer->link;
    if (peer->state == PEER_GREETING || peer->state == PEER_ENDED)
        return true;
    if (link->resends > 0 && !post_resends(peer))
        return false;
    for (struct buffer *frame;
         (frame = link->unsent) && frame->sequence - link->first_unacknowledged < LINK_WINDOW;) {
        if (!peer->endpoint->control.arrives_on_completion)
            ask_for_ack_if_needed(link, frame);
        if (!post_records(peer, frame))
            return false;
        link->sent_size += willed_size(frame);
        link->first_unsent++;
        link->unsent = frame_after(link, frame);
        if (frame == link->open)
            link->open = NULL;
    }
    return !link->ack_due || post_ack(peer);
}

static void release_oldest(struct peer *peer)
{
    struct link *link = &peer->link;
    struct buffer *frame = owner_of(link->frames.next, struct buffer, node);
    link->sent_size -= willed_size(frame);
    link->held -= frame->kind->capacity;
    link->resends -= frame->resend;
    if (frame == link->unarrived)
        note_arrival(peer);
    link->first_unacknowledged++;
    endpoint_note_arrival(peer->endpoint, frame->rail, frame->stamp);
    list_remove(&frame->node);
    buffer_release(frame);
}

bool link_take_ack(struct peer *peer, uint32_t acknowledged)
{
    struct link *link = &peer->link;
    if (!sequence_before(link->first_unacknowledged, acknowledged))
        return true;
    /* After a will, the peer may have frames that were never posted. */
    if (sequence_before(link->first_unsent, acknowledged))
        return peer->endpoint->closing && link_take_ack(peer, link->first_unsent);
    while (link->first_unacknowledged != acknowledged)
        release_oldest(peer);
    peer->moved_at = peer->endpoint->now;
    if (link->unsent)
        peer_schedule(peer);
    return true;
}

static void mark_for_resend(struct peer *peer, struct buffer *frame)
{
    peer->link.resends += !frame->resend;
    frame->resend = true;
    peer_schedule(peer);
}

void link_take_answer(struct peer *peer, unsigned rail, uint32_t round)
{
    struct link *link = &peer->link;
    struct buffer *oldest = list_first(&link->frames, struct buffer, node);
    if (!oldest || oldest == link->unsent || oldest->resend || oldest->rail != rail ||
        !sequence_before(oldest->round, round))
        return;
    if (link->misses == 0 || link->missing != oldest->sequence) {
        link->missing = oldest->sequence;
        link->missed_first_in = round;
        link->misses = 0;
    }
    if (++link->misses < MISSES_MAX)
        return;
    link->misses = 0;
    for (struct buffer *frame = oldest; frame != link->unsent; frame = frame_after(link, frame)) {
        if (frame->rail == rail && sequence_before(frame->round, link->missed_first_in))
            mark_for_resend(peer, frame);
    }
}

void link_reroute(struct peer *peer)
{
    struct link *link = &peer->link;
    link->rail = rail_among(peer->usable, link->rail);
    const struct control *control = &peer->endpoint->control;
    /* On tcp, only the peer's last acknowledgement can tell us that a promise was kept. */
    bool may_promise = peer->willing & peer->usable && (peer->has_will || !control->over_sockets) &&
                       peer->state != PEER_ENDED && !peer->endpoint->closing;
    link->safe_room = may_promise ? peer->will_room : 0;
    for (struct buffer *frame = list_first(&link->frames, struct buffer, node);
         frame != link->unsent; frame = frame_after(link, frame)) {
        if (!(peer->usable & 1U << frame->rail))
            mark_for_resend(peer, frame);
    }
}

void link_try_next_rail(struct peer *peer)
{
    struct link *link = &peer->link;
    link->rail = rail_among(peer->usable, link->rail + 1);
    for (struct buffer *frame = link->unarrived; frame != link->unsent;
         frame = frame_after(link, frame))
        mark_for_resend(peer, frame);
}

bool link_tick(struct peer *peer)
{
    struct link *link = &peer->link;
    if (link->unacknowledged_cost > 0) {
        link->ack_due = true;
        peer_schedule(peer);
    }
    const struct buffer *oldest = list_first(&link->frames, struct buffer, node);
    if (oldest && peer->endpoint->now - oldest->stamp >= PROBE_PERIOD)
        peer_note_stall(peer);
    return oldest || link->ack_due;
}
