/* Another endpoint, for the length of one session. All connections to it share its link and its
 * use of the lanes, and so its bounds and its fate. */
#ifndef RAILYARD_CORE_ENDPOINT_PEER_H
#define RAILYARD_CORE_ENDPOINT_PEER_H

#include "core/endpoint/control/link.h"
#include "core/endpoint/endpoint.h"
#include "core/endpoint/liveness/evidence.h"

/* One rail to one peer. */
struct path {
    struct address address;          /* empty while unknown, or while its NIC is out */
    struct destination *destination; /* NULL then, and while our own NIC is out */
    struct address will_address;     /* on EFA, where the peer keeps a receive for our will */
    struct destination *heir;        /* where the will goes, as its port knows it */
    uint8_t era;                     /* the peer's, when its NIC last came back */
    uint32_t arrivals;               /* frames and stripes that have come from the peer */
    unsigned sends;                  /* not yet complete */
    int error;                       /* of the last send */
    bool has_carried;                /* the provider has taken a send */
    bool cut_off;                    /* and now keeps refusing, for no reason of ours */
    unsigned refusals;               /* in a row, with nothing in the way */
    uint64_t refused_since;
    struct path_evidence evidence;
};

enum peer_state {
    PEER_GREETING, /* until each end knows the other's id for the session */
    PEER_OPEN,
    PEER_LEAVING, /* it has been sent a goodbye, since the session was idle */
    PEER_ENDED,
};

/* Work that a handler leaves for the pending queue, besides frames to send. */
enum peer_duty {
    DUTY_LANES = 1 << 0,
    DUTY_ENDINGS = 1 << 1,
    DUTY_PROBES = 1 << 2,
    DUTY_RAILS = 1 << 3,
    DUTY_WILL = 1 << 4,
    DUTY_END_SESSION = 1 << 5,
};

struct peer {
    uint64_t identity; /* first: it is the key */
    struct endpoint *endpoint;
    enum peer_state state;
    unsigned duties;
    bool scheduled;
    bool aged; /* it has had no connection since the last sweep */
    struct list pending, watched, awaiting_ack, of_endpoint;
    uint64_t id, remote_id;
    uint64_t serial, remote_serial;
    unsigned holders;

    struct list connections, endings;
    unsigned connection_count;
    unsigned expected; /* by all its connections */
    uint64_t heard_at;
    uint64_t moved_at; /* when it last acknowledged a frame or confirmed a transfer */

    /* Sets of rails, as masks. */
    unsigned usable;                /* empty only if we have no NIC left in common */
    unsigned reopened;              /* the peer's NIC has come back, in this session */
    unsigned erred;                 /* since the last look */
    unsigned dropped;               /* its tcp connection has, and nothing has been heard since */
    unsigned willing;               /* the will can go there */
    unsigned will_asked, will_owed; /* a receive for it: by us, and of us */

    struct link link;
    struct path paths[RAILS_MAX];
    struct inlet inlets[RAILS_MAX];
    struct outlet outlets[RAILS_MAX];
    struct peer_evidence evidence;
    size_t will_room; /* that both ends allow */
    bool wants_will, is_testator;
    unsigned will_tries;
    uint64_t will_tried_at;
    bool has_will;                 /* the peer can leave us one, and so its last acknowledgement */
    struct buffer *will, *codicil; /* ours, and what did not fit it */
    unsigned will_unposted;        /* by rail */

    /* Why the session ended: -ESHUTDOWN, the peer's endpoint has closed; -EAGAIN, it was idle;
     * -ECONNRESET, the peer has given it up; or as for a connection. */
    int error;
    bool unwelcome; /* it was closing when we first greeted it */
    char reason[REASON_SIZE];
    char name[PEER_NAME_SIZE];
    _Alignas(8) char transport_state[];
};

void peers_init(struct peers *peers);
/* After the ports have closed. */
void peers_destroy(struct peers *peers);

/* NULL without memory. It replaces any other of that identity for new connections. */
struct peer *peer_create(struct endpoint *endpoint, uint64_t identity);
/* It has ended, and nothing holds it. */
void peer_destroy(struct peer *peer);
struct peer *peer_by_identity(const struct endpoint *endpoint, uint64_t identity);
/* From now on, a connection to that endpoint starts a new session. */
void peer_retire(struct peer *peer);
/* An empty address forgets the one there was. Also for when our own NIC has failed or is back. */
int peer_set_address(struct peer *peer, unsigned rail, const struct address *address,
                     struct cause *cause);
/* Only marks, so it is allowed anywhere. Its connections end when it is next served. */
void peer_end(struct peer *peer, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A session that has ended is found until the next sweep. */
static inline struct peer *peer_by_id(const struct endpoint *endpoint, uint64_t id)
{
    struct peer *peer = slots_find(&endpoint->peers.by_id, wire_id_index(id));
    return peer && peer->id == id ? peer : NULL;
}

static inline void peer_schedule(struct peer *peer)
{
    if (peer->scheduled)
        return;
    peer->scheduled = true;
    list_remove(&peer->pending);
    list_append(&peer->endpoint->peers.pending, &peer->pending);
}

/* Leaves its work for the client's next call, or the progress thread. */
static inline void peer_defer(struct peer *peer)
{
    peer->scheduled = false;
    list_remove(&peer->pending);
    list_append(&peer->endpoint->peers.unhurried, &peer->pending);
}

static inline void peer_assign(struct peer *peer, enum peer_duty duty)
{
    peer->duties |= duty;
    peer_schedule(peer);
}

static inline void peer_want_will(struct peer *peer)
{
    if (!peer->wants_will)
        peer_assign(peer, DUTY_WILL);
    peer->wants_will = true;
}

static inline void peer_watch(struct peer *peer)
{
    if (!list_linked(&peer->watched))
        list_append(&peer->endpoint->peers.watched, &peer->watched);
}

static inline void peer_hear(struct peer *peer, unsigned rail)
{
    peer->paths[rail].arrivals++;
    peer->heard_at = peer->endpoint->now;
    peer->evidence.heard = true;
}

/* Something has waited for a whole PROBE_PERIOD. Say so at each tick while it lasts. */
static inline void peer_note_stall(struct peer *peer)
{
    peer->evidence.stalled = true;
    peer_watch(peer);
}

/* The rails on which both ends have a working NIC. */
unsigned peer_common_rails(const struct peer *peer);

/* `preferred` if it is in the mask or the mask is empty, else the next that is. */
static inline unsigned rail_among(unsigned rails, unsigned preferred)
{
    unsigned rail = preferred % RAILS_MAX;
    while (rails && !(rails & 1U << rail))
        rail = (rail + 1) % RAILS_MAX;
    return rail;
}

#endif
