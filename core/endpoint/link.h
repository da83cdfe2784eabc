/* A connection's frames: numbered, kept until acknowledged, and put back in order on arrival. That
 * makes any rail as good as any other, and a duplicate harmless. */
#ifndef RAILYARD_CORE_ENDPOINT_LINK_H
#define RAILYARD_CORE_ENDPOINT_LINK_H

#include "core/base/numbers.h"
#include "core/endpoint/buffer.h"

struct connection;

enum {
    LINK_WINDOW = 512
}; /* frames sent and not acknowledged */

struct link {
    unsigned rail;

    struct list queued;  /* to send, or to send again */
    struct list sent;    /* waiting for their acknowledgement */
    struct buffer *open; /* the last queued frame, while it takes more records */
    uint32_t next_sequence, first_unsent, first_unacknowledged;
    uint32_t after_last_data; /* frames from here on hold nothing that the peer could miss */
    uint64_t listener;        /* where the first frame goes, on the connecting side */
    unsigned resends;         /* since the last acknowledgement */

    struct list early; /* arrived before their turn, in order */
    uint32_t next_expected;
    size_t unacknowledged_cost;
    bool ack_due;
    bool deaf; /* the connection was given up, and silence is how a live peer learns it */
    uint64_t heard_at;
};

void link_init(struct link *link, unsigned rail);
/* Drops every frame, for a peer that no longer wants them. */
void link_discard(struct link *link);

/* NULL without memory. */
void *link_append(struct connection *connection, unsigned type, size_t size);
/* Turns the one frame queued so far into a FRAME_CONNECT. */
void link_address_listener(struct link *link, uint64_t listener);
/* Posts queued frames and a due acknowledgement. False if the provider refused. */
bool link_submit(struct connection *connection);
void link_take_frame(struct connection *connection, unsigned rail, const void *frame, size_t size);
/* Sends again what is not acknowledged, on a rail that is not suspect. */
void link_resend(struct connection *connection);
/* Returns whether the link still needs ticks. */
bool link_tick(struct connection *connection);

static inline bool link_backlogged(const struct link *link)
{
    return link->next_sequence - link->first_unacknowledged >= LINK_WINDOW;
}

static inline bool link_delivered(const struct link *link)
{
    return list_empty(&link->queued) && list_empty(&link->sent);
}

#endif
