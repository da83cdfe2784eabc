/* Pairs receives with messages, oldest first, in constant time. A receive waits in the one bucket
 * of its source and tag, wildcards included; a message waits in the four that accept it. */
#ifndef RAILYARD_CORE_NATIVE_MESSAGES_MATCH_H
#define RAILYARD_CORE_NATIVE_MESSAGES_MATCH_H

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

struct posted_receive {
    struct waiter waiter;
    uint64_t order;
    unsigned pattern;
};

struct envelope {
    int peer;
    uint32_t space; /* of tags: see team.h */
    int64_t tag;
    bool offered;
    struct pull_offer offer;   /* has the length, offered or not */
    uint64_t arrival;          /* counts the context's messages */
    bool credited;             /* it was matched once, which freed its room */
    struct prefetch *prefetch; /* has its payload, if a receive began to pull it */
};

struct unexpected {
    struct waiter waiters[PATTERNS];
    struct envelope envelope;
    char payload[];
};

struct tag_matcher {
    struct bucket **table;
    size_t size, buckets;
    size_t postings[PATTERNS];
    uint64_t posted, arrived;
    struct allowance unmatched;
    struct pool bucket_pool, message_pools[MESSAGE_POOLS];
};

static inline size_t envelope_payload(const struct envelope *envelope)
{
    return envelope->offered ? 0 : envelope->offer.length;
}

void matcher_init(struct tag_matcher *matcher);
void matcher_destroy(struct tag_matcher *matcher);

/* These two fail only for lack of memory, and then change nothing. */
bool match_post(struct tag_matcher *matcher, struct posted_receive *posting, uint32_t space,
                int peer, int64_t tag);
bool match_keep(struct tag_matcher *matcher, struct unexpected *message);

/* The oldest that fits, left in place; or NULL. */
struct posted_receive *match_find_posting(const struct tag_matcher *matcher, uint32_t space,
                                          int peer, int64_t tag);
struct unexpected *match_find_message(const struct tag_matcher *matcher, uint32_t space, int peer,
                                      int64_t tag);

void match_remove_posting(struct tag_matcher *matcher, struct posted_receive *posting);
void match_remove_message(struct tag_matcher *matcher, struct unexpected *message);

/* A copy of an arrival, in no bucket yet. NULL without memory. */
struct unexpected *match_copy(struct tag_matcher *matcher, const struct envelope *envelope,
                              const void *payload);
void match_free(struct tag_matcher *matcher, struct unexpected *message);

#endif
