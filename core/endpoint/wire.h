/* What peers send each other. A frame is one libfabric message on a control port. */
#ifndef RAILYARD_CORE_ENDPOINT_WIRE_H
#define RAILYARD_CORE_ENDPOINT_WIRE_H

#include "core/fabric/address_vector.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire is little-endian");

enum {
    WIRE_VERSION = 3,
    WIRE_ALIGNMENT = 8,
    PEER_NAME_SIZE = 64,
    REASON_SIZE = 192,
    PING_SIZE_MAX = 12288, /* more than a jumbo packet */

    /* The id of a session, connection or listener is its slot under random bits. */
    ID_INDEX_BITS = 24,
    LANDING_INDEX_BITS = 18,
    LANDING_GENERATION_BITS = 6,
    STRIPE_INDEX_BITS = 6,
    STRIPES_MAX = 1 << STRIPE_INDEX_BITS,
};

enum frame_kind {
    FRAME_RECORDS = 1,
    FRAME_ACK,
    FRAME_PING, /* struct probe_frame */
    FRAME_PONG,
    FRAME_WILL, /* copies of frames, each after its size as a uint64_t */
};

enum frame_flag {
    FRAME_ACK_NOW = 1,
    FRAME_RESENT = 2,
    FRAME_GREETS = 4, /* a struct greeting_frame */
    FRAME_DOUBTS = 8, /* in a ping: answers have been missed, so the peer should test its side */
    FRAME_LAST_ACK =
        16, /* in a pong that disowns: the session has ended, but `acknowledged` holds */
    FRAME_UNWELCOME = 32, /* in a pong that disowns: the ping was a first greeting */
};

struct frame_header {
    uint8_t version;
    uint8_t kind;
    uint8_t flags;
    uint8_t unused[5];
    uint64_t target;       /* the receiver's id for the session; 0 in a first greeting */
    uint32_t sequence;     /* in a probe: the round of the ping */
    uint32_t acknowledged; /* the first sequence number that the sender has not received */
};

/* Padding may follow. */
struct probe_frame {
    struct frame_header header;
    uint64_t from, to; /* identities of endpoints */
    uint64_t session;  /* the sender's id for it; 0 in a pong says that it has no such session */
    /* By rail, what has reached the sender: how many frames and stripes, and the latest ping. So
     * each end judges the direction in which it sends, whatever the way back. */
    uint32_t arrivals[RAILS_MAX], pinged_round[RAILS_MAX];
    struct address reply_to;
};

struct greeting_frame {
    struct probe_frame probe;
    uint64_t serial; /* higher for each later session of that endpoint */
    uint16_t transport;
    uint16_t rail_count;
    uint32_t will_room;
    char name[PEER_NAME_SIZE];
    struct address rails[RAILS_MAX]; /* empty where the NIC has failed */
};

enum record_type {
    /* For the session. */
    RECORD_CONNECT = 1,     /* struct connect_request */
    RECORD_GOODBYE,         /* a uint32_t: 1 if the endpoint is closing, 0 if only the session is */
    RECORD_ADDRESS,         /* struct rail_address: a NIC has failed, or is back */
    RECORD_WILL_ASK,        /* struct rail_address, with no address: see control/will.h */
    RECORD_WILL_READY,      /* the same, of the port where a receive now waits */
    RECORD_LANE_OPEN,       /* struct rail_address, of the sender's outbound lane */
    RECORD_LANE_READY,      /* the same, of the receiver's inbound lane */
    RECORD_LANE_REFUSED,    /* struct lane_refusal */
    RECORD_LANE_RESET,      /* struct lane_reset */
    RECORD_LANE_RESET_DONE, /* the same */
    RECORD_LANE_QUERY,      /* struct lane_query */
    RECORD_LANE_REPORT,     /* the same, filled in */
    /* For a connection. */
    RECORD_ACCEPT, /* the accepting side's id for it */
    RECORD_CLOSE,  /* struct close_notice, cut short after the reason */
    RECORD_LANDED, /* a landing's id */
    RECORD_TRANSPORT = 24,
    RECORD_CLIENT = 32,
};

/* The body follows, padded to WIRE_ALIGNMENT. */
struct record_header {
    uint32_t type;
    uint32_t size;
};

/* On the wire, a record names the receiver's connection, or 0 for the session. */
struct addressed_record {
    uint64_t connection;
    struct record_header header;
};

struct connect_request {
    uint64_t listener;
    uint64_t connection;
};

struct close_notice {
    uint32_t transferring;    /* stripes of this connection may still be on their way */
    char reason[REASON_SIZE]; /* empty for an orderly close */
};

struct rail_address {
    uint32_t rail;
    uint32_t attempt; /* echoed, to tell a stale answer; in RECORD_ADDRESS, the sender's era */
    struct address address;
};

struct lane_refusal {
    uint32_t rail;
    uint32_t attempt;
    char reason[REASON_SIZE];
};

struct lane_reset {
    uint32_t rail;
    uint32_t asked; /* in the answer: by this peer, and not for another reason */
};

struct lane_query {
    uint32_t rail;
    uint32_t landing;
    uint32_t arrived; /* its stripes that have come over this rail; STRIPES_MAX once it is over */
};

/* Permission for one transfer. Clients put it in their records. */
struct ticket {
    uint32_t landing : LANDING_INDEX_BITS + LANDING_GENERATION_BITS;
    uint32_t era : 8; /* a NIC that was opened again in a later one has forgotten its key */
    uint32_t size;
    uint64_t address;
    uint64_t keys[RAILS_MAX]; /* REGION_NO_KEY where that rail's NIC cannot reach the buffer */
};

_Static_assert(sizeof(struct frame_header) == 24, "wire layout");
_Static_assert(sizeof(struct probe_frame) == 144, "wire layout");
_Static_assert(sizeof(struct greeting_frame) == 480, "wire layout");
_Static_assert(sizeof(struct addressed_record) == 16, "wire layout");
_Static_assert(sizeof(struct rail_address) == 72, "wire layout");
_Static_assert(sizeof(struct ticket) == 48, "wire layout");

/* Never 0, which stands for "not known yet". */
static inline uint64_t wire_id(uint64_t secret, uint32_t index)
{
    return (secret | 1) << ID_INDEX_BITS | index;
}

static inline uint32_t wire_id_index(uint64_t id)
{
    return id & ((1U << ID_INDEX_BITS) - 1);
}

/* NULL if the frame is too short to have one, or is of another wire version. */
static inline const struct frame_header *wire_header(const void *frame, size_t size)
{
    const struct frame_header *header = frame;
    return size >= sizeof *header && header->version == WIRE_VERSION ? header : NULL;
}

/* The pong by which endpoint `identity` says that it has no session with a ping's sender. Only its
 * start is sent, which tcp can inject. */
#define DISOWNAL_SIZE offsetof(struct probe_frame, arrivals)
struct probe_frame wire_disown(const struct probe_frame *ping, uint64_t identity);

/* Copies text that a peer sent, made printable. */
void wire_text(char *to, size_t to_size, const void *from, size_t from_size);

#endif
