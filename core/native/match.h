/* Pairs receives with messages, oldest first, in constant time. A receive waits in the one bucket
 * of its source and tag, wildcards included; a message waits in the four that accept it. */
#ifndef RAILYARD_CORE_NATIVE_MATCH_H
#define RAILYARD_CORE_NATIVE_MATCH_H

#include "core/base/list.h"
#include "core/base/pool.h"
#include "core/native/records.h"

enum {
    PATTERNS = 4,       /* exact, any source, any tag, both */
    MESSAGE_POOLS = 12, /* for payloads of up to 64 B, 128 B and so on */
};

struct allowance {
    uint64_t messages, bytes;
};

struct bucket;

/* A place in a bucket. */
struct waiter {
    struct list node;
    struct bucket *bucket; /* NULL when it is in none */
};

struct posting {
    struct waiter waiter;
    uint64_t order;
    unsigned pattern;
};

struct envelope {
    int peer;
    int64_t tag;
    bool offered;
    struct offer offer; /* has the length, offered or not */
};

struct message {
    struct waiter waiters[PATTERNS];
    struct envelope envelope;
    char payload[];
};

struct matcher {
    struct bucket **table;
    size_t size, buckets;
    size_t postings[PATTERNS];
    uint64_t posted;
    struct allowance unmatched;
    struct pool bucket_pool, message_pools[MESSAGE_POOLS];
};

static inline size_t envelope_payload(const struct envelope *envelope)
{
    return envelope->offered ? 0 : envelope->offer.length;
}

void matcher_init(struct matcher *matcher);
void matcher_destroy(struct matcher *matcher);

/* These two fail only for lack of memory, and then change nothing. */
bool match_post(struct matcher *matcher, struct posting *posting, int peer, int64_t tag);
bool match_keep(struct matcher *matcher, struct message *message);

/* The oldest that fits, left in place; or NULL. */
struct posting *match_find_posting(const struct matcher *matcher, int peer, int64_t tag);
struct message *match_find_message(const struct matcher *matcher, int peer, int64_t tag);

void match_remove_posting(struct matcher *matcher, struct posting *posting);
void match_remove_message(struct matcher *matcher, struct message *message);

/* A copy of an arrival, in no bucket yet. NULL without memory. */
struct message *match_copy(struct matcher *matcher, const struct envelope *envelope,
                           const void *payload);
void match_free(struct matcher *matcher, struct message *message);

#endif
