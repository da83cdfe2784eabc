#include "core/endpoint/link.h"

#include "core/base/tracepoints.h"
#include "core/endpoint/connection.h"
#include "core/endpoint/probe.h"

#include <string.h>

enum {
    /* Unless a frame going back carries it sooner, an acknowledgement is sent for every 240 small
     * frames or 256 KiB, which bounds the copies that the sender keeps; or at the next tick. */
    FRAME_COST = 1024,
    ACK_COST = 256 * 1024,
    COALESCE_MAX = 8192, /* a frame this long is not copied to make room for more */
    RESENDS_MAX = 8,
};

void link_init(struct link *link, unsigned rail)
{
    *link = (struct link){
        .rail = rail,
        .next_sequence = SEQUENCE_START,
        .first_unsent = SEQUENCE_START,
        .first_unacknowledged = SEQUENCE_START,
        .after_last_data = SEQUENCE_START,
        .next_expected = SEQUENCE_START,
    };
    list_init(&link->queued);
    list_init(&link->sent);
    list_init(&link->early);
}

void link_discard(struct link *link)
{
    buffer_release_all(&link->queued);
    buffer_release_all(&link->sent);
    buffer_release_all(&link->early);
    link->open = NULL;
}

static struct frame_header *header_of(struct buffer *frame)
{
    return (struct frame_header *)(void *)frame->data;
}

/* Puts a copy with room for `capacity` in the frame's place. */
static struct buffer *replace(struct endpoint *endpoint, struct buffer *frame, size_t capacity)
{
    struct buffer *copy = buffer_take(&endpoint->buffers, capacity);
    if (!copy)
        return NULL;
    memcpy(copy->data, frame->data, frame->size);
    copy->size = frame->size;
    copy->sequence = frame->sequence;
    copy->stamp = frame->stamp;
    list_append(&frame->node, &copy->node);
    list_remove(&frame->node);
    buffer_release(frame);
    return copy;
}

static struct buffer *make_room(struct connection *connection, size_t needed)
{
    struct endpoint *endpoint = connection->endpoint;
    struct link *link = &connection->link;
    struct buffer *open = link->open;
    if (open && open->size <= COALESCE_MAX && open->size + needed <= endpoint->control.frame_max)
        return replace(endpoint, open, open->size + needed);

    struct buffer *frame = buffer_take(&endpoint->buffers, sizeof(struct frame_header) + needed);
    if (!frame)
        return NULL;
    frame->size = sizeof(struct frame_header);
    frame->sequence = link->next_sequence++;
    frame->stamp = endpoint->now;
    *header_of(frame) = (struct frame_header){
        .version = WIRE_VERSION, .kind = FRAME_RECORDS, .sequence = frame->sequence};
    list_append(&link->queued, &frame->node);
    connection_schedule(connection);
    connection_watch(connection);
    return frame;
}

void *link_append(struct connection *connection, unsigned type, size_t size)
{
    struct link *link = &connection->link;
    size_t needed = sizeof(struct record_header) + round_up(size, WIRE_ALIGNMENT);
    struct buffer *frame = link->open;
    if (!frame || frame->size + needed > frame->kind->capacity) {
        frame = make_room(connection, needed);
        if (!frame)
            return NULL;
        link->open = frame;
    }

    char *record = frame->data + frame->size;
    frame->size += needed;
    /* The padding, so that no stale bytes leave the host. */
    memset(record + needed - WIRE_ALIGNMENT, 0, WIRE_ALIGNMENT);
    memcpy(record, &(struct record_header){type, (uint32_t)size}, sizeof(struct record_header));
    if (type == RECORD_CLOSE)
        header_of(frame)->flags |= FRAME_ACK_NOW;
    else if (type != RECORD_HELLO && type != RECORD_REMINDER)
        link->after_last_data = link->next_sequence;
    return record + sizeof(struct record_header);
}

void link_address_listener(struct link *link, uint64_t listener)
{
    header_of(link->open)->kind = FRAME_CONNECT;
    link->listener = listener;
    link->open = NULL;
}

static bool post(struct connection *connection, struct buffer *frame)
{
    struct link *link = &connection->link;
    struct frame_header *header = header_of(frame);
    header->target = header->kind == FRAME_CONNECT ? link->listener : connection->remote_id;
    header->acknowledged = link->next_expected;
    if (control_send(connection->endpoint, connection->peer, link->rail, frame) != 0) {
        TRACE(retry, connection, header->sequence, frame->size, link->rail);
        return false;
    }
    TRACE(control, connection, header->sequence, frame->size, link->rail);
    link->ack_due = false;
    link->unacknowledged_cost = 0;
    return true;
}

static bool post_ack(struct connection *connection)
{
    struct frame_header header = {.version = WIRE_VERSION, .kind = FRAME_ACK};
    struct buffer *frame = buffer_copy(&connection->endpoint->buffers, &header, sizeof header);
    if (!frame)
        return false;
    bool posted = post(connection, frame);
    buffer_release(frame);
    return posted;
}

static bool may_post(const struct connection *connection, struct buffer *frame)
{
    return frame->sequence - connection->link.first_unacknowledged < LINK_WINDOW &&
           (connection->remote_id || header_of(frame)->kind == FRAME_CONNECT);
}

bool link_submit(struct connection *connection)
{
    struct link *link = &connection->link;
    for (struct buffer *frame; (frame = list_first(&link->queued, struct buffer, node));) {
        if (!may_post(connection, frame))
            break;
        bool again = frame->sequence != link->first_unsent;
        /* A dead rail may never give the original back. */
        if (frame->holders > 1 && !(frame = replace(connection->endpoint, frame, frame->size)))
            return false;
        if (again)
            header_of(frame)->flags |= FRAME_RESENT | FRAME_ACK_NOW;
        if (!post(connection, frame))
            return false;
        link->first_unsent += !again;
        frame->stamp = connection->endpoint->now;
        list_remove(&frame->node);
        list_append(&link->sent, &frame->node);
        if (frame == link->open)
            link->open = NULL;
    }
    return !link->ack_due || !connection->remote_id || post_ack(connection);
}

void link_resend(struct connection *connection)
{
    struct link *link = &connection->link;
    link->rail = peer_choose_rail(connection->peer, link->rail);
    list_move_all(&link->sent, &link->queued);
    list_move_all(&link->queued, &link->sent);
    connection_schedule(connection);
}

static void release_before(struct list *frames, uint32_t sequence)
{
    list_for_each_safe (frame, frames, struct buffer, node) {
        if (!sequence_before(frame->sequence, sequence))
            break;
        list_remove(&frame->node);
        buffer_release(frame);
    }
}

static bool take_ack(struct connection *connection, uint32_t acknowledged)
{
    struct link *link = &connection->link;
    if (!sequence_before(link->first_unacknowledged, acknowledged))
        return true;
    if (acknowledged - link->first_unacknowledged > link->first_unsent - link->first_unacknowledged)
        return false;
    link->first_unacknowledged = acknowledged;
    link->resends = 0;
    release_before(&link->sent, acknowledged);
    release_before(&link->queued, acknowledged);
    if (!list_empty(&link->queued) || connection->released)
        connection_schedule(connection);
    return true;
}

static void deliver(struct connection *connection, const char *frame, size_t size)
{
    struct link *link = &connection->link;
    const struct frame_header *header = (const void *)frame;
    link->next_expected++;
    link->unacknowledged_cost += FRAME_COST + size;
    link->ack_due |= link->unacknowledged_cost >= ACK_COST || (header->flags & FRAME_ACK_NOW);

    for (size_t at = sizeof *header; at < size;) {
        const struct record_header *record = (const void *)(frame + at);
        at += sizeof *record;
        if (record->size > size - at ||
            !connection_take_record(connection, record->type, frame + at, record->size)) {
            connection_fail(connection, -EPROTO, "malformed record (type %u, %u bytes)",
                            record->type, record->size);
            return;
        }
        at += round_up(record->size, WIRE_ALIGNMENT);
    }
}

static void keep_early(struct connection *connection, const void *frame, size_t size)
{
    struct list *early = &connection->link.early, *after = early->previous;
    uint32_t sequence = ((const struct frame_header *)frame)->sequence;
    while (after != early &&
           sequence_before(sequence, owner_of(after, struct buffer, node)->sequence))
        after = after->previous;
    if (after != early && owner_of(after, struct buffer, node)->sequence == sequence)
        return;
    /* Without memory it is dropped, and sent again. */
    struct buffer *copy = buffer_copy(&connection->endpoint->buffers, frame, size);
    if (copy) {
        copy->sequence = sequence;
        list_append(after->next, &copy->node);
    }
}

static void deliver_in_order(struct connection *connection, const void *frame, size_t size)
{
    struct link *link = &connection->link;
    deliver(connection, frame, size);
    for (struct buffer *next; (next = list_first(&link->early, struct buffer, node)) &&
                              next->sequence == link->next_expected;) {
        list_remove(&next->node);
        deliver(connection, next->data, next->size);
        buffer_release(next);
    }
}

void link_take_frame(struct connection *connection, unsigned rail, const void *frame, size_t size)
{
    struct link *link = &connection->link;
    struct peer *peer = connection->peer;
    const struct frame_header *header = frame;
    if (link->deaf)
        return;
    link->heard_at = connection->endpoint->now;
    peer->reached = peer->heard = true;
    if (size % WIRE_ALIGNMENT || !take_ack(connection, header->acknowledged)) {
        connection_fail(connection, -EPROTO, "malformed frame of %zu bytes", size);
        return;
    }
    if (header->kind == FRAME_ACK)
        return;

    /* The peer may have found our rail dead, and would not get the acknowledgement there. */
    if (header->flags & FRAME_RESENT)
        link->rail = peer_choose_rail(peer, rail);
    if (header->sequence == link->next_expected)
        deliver_in_order(connection, frame, size);
    else if (sequence_before(header->sequence, link->next_expected))
        link->ack_due = true;
    else if (header->sequence - link->next_expected < LINK_WINDOW)
        keep_early(connection, frame, size);
    else
        connection_fail(connection, -EPROTO, "a frame lies outside the window");

    if (link->ack_due)
        connection_schedule(connection);
    connection_watch(connection);
}

bool link_tick(struct connection *connection)
{
    struct link *link = &connection->link;
    if (link->unacknowledged_cost > 0) {
        link->ack_due = true;
        connection_schedule(connection);
    }
    if (link_delivered(link))
        return link->ack_due;

    bool waits_for_ack = !list_empty(&link->sent);
    const struct buffer *oldest =
        owner_of(waits_for_ack ? link->sent.next : link->queued.next, struct buffer, node);
    probe_want(connection->peer, connection->endpoint->now - oldest->stamp >= PROBE_PERIOD);

    /* Only a peer that has answered since can be missing the frame: a paused one is left alone. */
    uint64_t answered_at = connection->peer->rails[link->rail].answered_at;
    if (!waits_for_ack || answered_at < oldest->stamp + 2 * PROBE_PERIOD)
        return true;
    if (++link->resends > RESENDS_MAX)
        connection_lose(connection, -ECONNRESET, "it is alive, but has given this connection up");
    else
        link_resend(connection);
    return true;
}
