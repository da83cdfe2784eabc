/* The records by which sends fill receives. For each tag, the nth send fills the nth buffer.
 *
 * A small message is sent eagerly, on credit, without knowing its buffer. Anything else waits for
 * an advert of the buffer. The receiver advertises only while that pays: from the sender's asking
 * until messages have been small for a while, and always where it has GPU memory.
 *
 * An advert and an eager message can cross. Each says how many of the other kind its sender had
 * seen, from which both ends work out alike that the message takes that buffer. */
#ifndef RAILYARD_CORE_NCCL_CHANNEL_H
#define RAILYARD_CORE_NCCL_CHANNEL_H

#include "core/endpoint/wire.h"
#include "core/nccl/net.h"

enum channel_record {
    /* To the receiver. */
    CHANNEL_EAGER = RECORD_CLIENT, /* struct message_header, and the payload */
    CHANNEL_INLINE,                /* the same, in answer to an advert */
    CHANNEL_ASK,                   /* empty: start advertising */
    /* To the sender. */
    CHANNEL_ADVERT,
    CHANNEL_QUIET, /* empty: advertising has stopped */
    CHANNEL_CREDIT,
};

enum {
    CREDIT_MESSAGES = 256,
    CREDIT_BYTES = 1024 * 1024,
    RECEIVES_MAX = 256, /* on one comm; further ones are refused until older ones finish */
    SENDS_MAX = RECEIVES_MAX * NET_GROUP_MAX,
};

struct message_header {
    int32_t tag;
    uint32_t advert; /* eager: the first that the sender had not seen; inline: the one it answers */
};

/* Adverts are numbered in the order sent. */
struct advert {
    int32_t tag;
    uint32_t eager_seen;
    uint32_t on_device;
    uint32_t unused;
    struct ticket ticket; /* of size 0 for an empty buffer */
};

/* Running totals of eager traffic, which wrap. In CHANNEL_CREDIT: how far the sender may go. */
struct eager_total {
    uint32_t messages;
    uint32_t bytes;
};

_Static_assert(sizeof(struct message_header) == 8, "wire layout");
_Static_assert(sizeof(struct advert) == 64, "wire layout");

#endif
