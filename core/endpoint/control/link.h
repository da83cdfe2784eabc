/* The frames between two endpoints: numbered, kept until acknowledged, and put back in order on
 * arrival. That makes any rail as good as any other, and a duplicate harmless.
 *
 * A frame is sent again only when its rail has been set aside, or when the peer keeps answering
 * later pings on that rail without it.
 *
 * A frame is *safe* once it will reach the peer even if this process closes now: when it has
 * *arrived*, which the peer's acknowledgement or EFA's completion shows, or while it fits the will
 * (will.h). */
#ifndef RAILYARD_CORE_ENDPOINT_CONTROL_LINK_H
#define RAILYARD_CORE_ENDPOINT_CONTROL_LINK_H

#include "core/base/numbers.h"
#include "core/endpoint/control/buffer.h"

struct peer;

enum {
    LINK_WINDOW = 1024,             /* frames sent and not acknowledged */
    LINK_BACKLOG = 4 * 1024 * 1024, /* of buffers, at which clients stop adding data */
    LINK_HELD_MAX = 256 * 1024 * 1024,
    LINK_SAFE_FRAMES = 512, /* in a will */
};

struct link {
    unsigned rail;

    struct list frames;                         /* not yet acknowledged, in order */
    struct buffer *unsent, *unsafe, *unarrived; /* the first of each, or NULL */
    struct buffer *open;                        /* the last, while it takes more records */
    size_t open_room, open_max;                 /* its limit in this buffer, and in any */
    uint32_t next_sequence, first_unsent, first_unsafe, first_unarrived, first_unacknowledged;
    uint32_t after_last_data;    /* frames from here on hold nothing that the peer could miss */
    uint32_t after_last_awaited; /* the client waits for those before this to be safe */
    uint32_t after_ack_asked;
    size_t held, sent_size, safe_size, safe_room;
    unsigned resends; /* frames that are marked for it */
    unsigned spread;

    /* Answers that lacked the oldest frame. */
    uint32_t missing, missed_first_in;
    unsigned misses;

    struct list early; /* arrived before their turn, in order */
    uint32_t next_expected;
    size_t unacknowledged_cost;
    unsigned ack_rail;
    bool ack_due;

    /* Messages reported done, by frame, that are not known to have arrived. */
    uint16_t promises[LINK_SAFE_FRAMES];
};

/* Gets the records of one frame. False if they are malformed. */
typedef bool link_reader(struct peer *peer, const char *records, size_t size);

void link_init(struct link *link, unsigned rail);
/* Drops every frame. Only what the peer has stays safe. */
void link_discard(struct peer *peer);

/* Queues a record and returns its body. NULL without memory, or past LINK_HELD_MAX. */
void *link_append(struct peer *peer, uint64_t connection, unsigned type, size_t size);
/* The same for a record that the session cannot do without: it ends if there is no room. */
void link_send(struct peer *peer, uint64_t connection, unsigned type, const void *body,
               size_t size);
/* Posts queued frames and a due acknowledgement. False if the provider refused. */
bool link_submit(struct peer *peer);
/* Whether every frame before `mark` fits the will. */
bool link_fits_will(struct peer *peer, uint32_t mark);
unsigned link_count_promises(struct peer *peer);

/* Each is false if the peer has broken the protocol. */
bool link_take_ack(struct peer *peer, uint32_t acknowledged);
bool link_take_frame(struct peer *peer, unsigned rail, const void *frame, size_t size,
                     link_reader *read);
/* The peer says that it has our ping of that round on that rail. Take its acknowledgement first. */
void link_take_answer(struct peer *peer, unsigned rail, uint32_t round);
/* Moves to the usable rails, and sends again what was last sent on any other. */
void link_reroute(struct peer *peer);
/* Sends all that has not arrived again, on no evidence: for the last words of a session. */
void link_try_next_rail(struct peer *peer);
/* Returns whether the link still needs ticks. */
bool link_tick(struct peer *peer);

static inline bool link_backlogged(const struct link *link)
{
    return link->held >= LINK_BACKLOG ||
           link->next_sequence - link->first_unacknowledged >= LINK_WINDOW;
}

/* Whether the peer has every frame before `mark`. */
bool link_has_arrived(struct peer *peer, uint32_t mark);

#endif
