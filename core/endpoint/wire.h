/* What peers send each other. A frame is one libfabric message on a control port. */
#ifndef RAILYARD_CORE_ENDPOINT_WIRE_H
#define RAILYARD_CORE_ENDPOINT_WIRE_H

#include "core/fabric/address_book.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire is little-endian");

enum {
    WIRE_VERSION = 1,
    WIRE_ALIGNMENT = 8,
    PEER_NAME_SIZE = 64,
    REASON_SIZE = 192,

    /* A connection or listener id is its slot under random bits of generation. */
    ID_INDEX_BITS = 24,
    LANDING_INDEX_BITS = 18,
    LANDING_GENERATION_BITS = 6,
    STRIPES_MAX = 8,
};

enum frame_kind {
    FRAME_RECORDS = 1,
    FRAME_ACK,
    FRAME_CONNECT, /* to a listener: takes the first sequence number, and holds one RECORD_HELLO */
    FRAME_REFUSE,
    FRAME_PING,
    FRAME_PONG,
};

enum frame_flag {
    FRAME_ACK_NOW = 1,
    FRAME_RESENT = 2,
};

struct frame_header {
    uint8_t version;
    uint8_t kind;
    uint8_t flags;
    uint8_t unused[5];
    uint64_t target; /* a connection, a listener or an endpoint's identity, by kind */
    uint32_t sequence;
    uint32_t acknowledged; /* the first sequence number that the sender has not received */
};

enum record_type {
    RECORD_HELLO = 1, /* struct hello */
    RECORD_ACCEPT,    /* empty */
    RECORD_CLOSE,     /* why, as text; empty for an orderly close */
    RECORD_LANDED,    /* a landing's id */
    RECORD_LANE_OPEN, /* struct lane_offer: the sender's outbound port */
    RECORD_LANE_READY,
    RECORD_LANE_FENCE, /* struct lane_fence */
    RECORD_LANE_FENCED,
    RECORD_REMINDER, /* empty: only its acknowledgement matters */
    RECORD_TRANSPORT = 16,
    RECORD_CLIENT = 32,
};

/* The body follows, padded to WIRE_ALIGNMENT. */
struct record_header {
    uint32_t type;
    uint32_t size;
};

struct hello {
    uint64_t identity;
    uint64_t connection;
    uint32_t transport;
    uint32_t rail_count;
    char name[PEER_NAME_SIZE];
    struct address rails[RAILS_MAX];
};

struct refusal_frame {
    struct frame_header header;
    char reason[REASON_SIZE];
};

/* A pong has `source` as its target, and says in `answered` whom the ping was meant for. */
struct probe_frame {
    struct frame_header header;
    uint64_t source;
    uint64_t answered;
    struct address reply_to;
};

struct lane_offer {
    uint32_t rail;
    uint32_t attempt; /* echoed, to tell a stale answer */
    struct address port;
};

struct lane_fence {
    uint32_t rail;
    uint32_t asked; /* in RECORD_LANE_FENCED: by this connection, not for another's sake */
};

/* Permission for one transfer. Clients put it in their records. */
struct ticket {
    uint32_t landing;
    uint32_t size;
    uint64_t address;
    uint64_t keys[RAILS_MAX];
};

_Static_assert(sizeof(struct frame_header) == 24, "wire layout");
_Static_assert(sizeof(struct record_header) == 8, "wire layout");
_Static_assert(sizeof(struct hello) == 344, "wire layout");
_Static_assert(sizeof(struct refusal_frame) == 216, "wire layout");
_Static_assert(sizeof(struct probe_frame) == 104, "wire layout");
_Static_assert(sizeof(struct lane_offer) == 72, "wire layout");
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

/* Copies text that a peer sent, made printable. */
void wire_text(char *to, size_t to_size, const void *from, size_t from_size);

#endif
