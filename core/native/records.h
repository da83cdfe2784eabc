/* What the native API sends over a connection. Payload, where there is some, follows its record. */
#ifndef RAILYARD_CORE_NATIVE_RECORDS_H
#define RAILYARD_CORE_NATIVE_RECORDS_H

#include "core/endpoint/direct.h"

enum {
    NATIVE_WIRE_VERSION = 2,
    NATIVE_HEADER_MAX = 64, /* the most that precedes a payload */
};

enum native_record {
    NATIVE_JOIN = RECORD_CLIENT,
    NATIVE_EAGER,
    NATIVE_OFFER,
    NATIVE_CREDIT,
    NATIVE_PULL,
    NATIVE_PIECE,
    NATIVE_FINISH,
    NATIVE_WINDOW,
    NATIVE_PUT,
    NATIVE_GET,
    NATIVE_FLUSH, /* empty */
    NATIVE_REPLY,
    NATIVE_FAULT,
    NATIVE_BARRIER, /* empty */
    NATIVE_ATOMIC,
    NATIVE_EXPOSE,
    NATIVE_WITHDRAW,
    NATIVE_WITHDRAWN,
    NATIVE_SEAL,
    NATIVE_SEALED, /* empty */
    NATIVE_GONE,
    NATIVE_EXIT, /* empty */
    NATIVE_RECORDS_END,
};

struct join_record {
    uint64_t rank;
    uint64_t messages, bytes; /* its room for those that are unmatched */
};

struct gone_record {
    uint32_t rank, result;
    uint64_t barriers, windows; /* the last that can be completed without it */
};

enum offer_flag {
    OFFER_STAGED = 1,  /* serves no piece larger than a staging slot */
    OFFER_DELAYED = 2, /* waits for its stream, so a pull may stay unanswered for long */
};

/* Bytes that the peer may pull. */
struct pull_offer {
    uint64_t pipeline;
    uint64_t length;
    uint64_t flags;
};

struct eager_record {
    uint32_t tag, space;
};

struct offer_record {
    uint32_t tag, space;
    struct pull_offer offer;
};

struct credit_record {
    uint64_t messages, bytes;
};

/* Answered by a transfer if it has a ticket, and otherwise or on failure by a piece record. */
struct pull_record {
    uint64_t source, sink;
    uint64_t offset, length;
    struct ticket ticket; /* size 0: none */
};

struct piece_record {
    uint64_t sink;
    uint64_t offset;
    uint64_t result;
};

/* The sink has all that it wants, or has failed. */
struct finish_record {
    uint64_t source;
    uint64_t result;
};

struct window_record {
    uint32_t window, rank;
    uint64_t length;
};

/* A later one for the same window replaces it. */
struct exposure_record {
    uint64_t window;
    struct exposure exposure;
};

struct withdrawal_record {
    uint64_t window;
};

enum withdrawal_answer {
    WITHDRAWN_NOW,
    WITHDRAWN_SOON, /* accesses are under way, and the next answer follows them */
    WITHDRAWN_AT_LAST,
};

struct withdrawn_record {
    uint64_t answer;
};

struct seal_record {
    struct address ports[RAILS_MAX];
};

struct signal {
    uint64_t window; /* 0: no signal */
    uint64_t offset;
    uint64_t add;
};

enum put_flag {
    PUT_SIGNAL = 1,  /* a struct signal follows */
    PUT_OFFERED = 2, /* then a struct pull_offer, in place of the payload */
    PUT_CONFIRM = 4, /* wants a reply; otherwise only a failure is told, by a fault record */
};

struct put_record {
    uint32_t window, flags;
    uint64_t offset;
    uint64_t comm;
};

struct get_record {
    uint64_t window;
    uint64_t offset, length;
};

struct atomic_update {
    uint32_t window;
    uint8_t op, width;
    uint16_t fetch; /* the reply carries the old value */
    uint64_t offset;
    uint64_t operand, compare;
};

/* Answers the oldest get, atomic, flush or confirmed put. A get's has its payload or a struct
 * pull_offer.
 */
struct reply_record {
    uint64_t result;
};

struct fault_record {
    uint64_t comm;
    uint64_t result;
};

enum collective_kind {
    COLLECTIVE_BARRIER,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_ALL_REDUCE,
};

/* What every rank must agree on. */
struct collective_call {
    uint16_t kind;
    uint8_t type, reduction;
    int32_t root;
    uint64_t length; /* of one rank's input */
};

/* Starts the payload of each of a collective's messages. After a failure nothing follows. */
struct collective_header {
    uint32_t result;
    int32_t culprit; /* a rank of the context */
    struct collective_call call;
};

_Static_assert(sizeof(struct atomic_update) == 32, "wire layout");
_Static_assert(sizeof(struct collective_header) == 24, "wire layout");
_Static_assert(sizeof(struct exposure_record) == 312, "wire layout");
_Static_assert(sizeof(struct offer_record) == 32, "wire layout");
_Static_assert(sizeof(struct pull_record) == 80, "wire layout");
_Static_assert(sizeof(struct put_record) == 24, "wire layout");
_Static_assert(sizeof(struct put_record) + sizeof(struct signal) <= NATIVE_HEADER_MAX,
               "a payload at the eager limit fits its record");

#endif
