#include "core/native/messages/match.h"

#include "core/base/numbers.h"

#include <stdlib.h>
#include <string.h>

enum {
    ANY_SOURCE = 1,
    ANY_TAG = 2,
    SMALLEST_PAYLOAD = 64,
};

struct match_key {
    uint64_t source_and_tag;
    uint32_t space;
};

struct bucket {
    struct bucket *next;
    struct match_key key;
    struct list postings, messages;
};

/* Wildcards are -1, and tags have 32 bits. */
static struct match_key key_of(uint32_t space, int peer, int64_t tag, unsigned pattern)
{
    uint64_t source_part = pattern & ANY_SOURCE ? 0 : peer + 1;
    return (struct match_key){source_part << 33 | (pattern & ANY_TAG ? 0 : tag + 1), space};
}

static struct bucket **chain_of(const struct tag_matcher *matcher, struct match_key key)
{
    uint64_t word = key.source_and_tag + ((uint64_t)key.space << 20);
    uint64_t hash = (word ^ word >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    return &matcher->table[hash >> 32 & (matcher->size - 1)];
}

static inline struct bucket *find(const struct tag_matcher *matcher, struct match_key key)
{
    struct bucket *bucket = matcher->buckets ? *chain_of(matcher, key) : NULL;
    while (bucket &&
           (bucket->key.source_and_tag != key.source_and_tag || bucket->key.space != key.space))
        bucket = bucket->next;
    return bucket;
}

static void insert(struct tag_matcher *matcher, struct bucket *bucket)
{
    struct bucket **chain = chain_of(matcher, bucket->key);
    bucket->next = *chain;
    *chain = bucket;
}

static bool grow(struct tag_matcher *matcher)
{
    struct bucket **old = matcher->table;
    size_t old_size = matcher->size, size = larger(2 * old_size, 64);
    struct bucket **table = calloc(size, sizeof *table);
    if (!table)
        return false;
    matcher->table = table;
    matcher->size = size;
    for (size_t i = 0; i < old_size; i++) {
        for (struct bucket *bucket = old[i], *next; bucket; bucket = next) {
            next = bucket->next;
            insert(matcher, bucket);
        }
    }
    free(old);
    return true;
}

static struct bucket *find_or_add(struct tag_matcher *matcher, struct match_key key)
{
    struct bucket *bucket = find(matcher, key);
    if (bucket)
        return bucket;
    if (matcher->buckets == matcher->size && !grow(matcher))
        return NULL;
    bucket = pool_take(&matcher->bucket_pool);
    if (!bucket)
        return NULL;
    bucket->key = key;
    list_init(&bucket->postings);
    list_init(&bucket->messages);
    insert(matcher, bucket);
    matcher->buckets++;
    return bucket;
}

static void leave(struct tag_matcher *matcher, struct waiter *waiter)
{
    struct bucket *bucket = waiter->bucket;
    list_remove(&waiter->node);
    waiter->bucket = NULL;
    if (!list_empty(&bucket->postings) || !list_empty(&bucket->messages))
        return;
    struct bucket **place = chain_of(matcher, bucket->key);
    while (*place != bucket)
        place = &(*place)->next;
    *place = bucket->next;
    pool_return(&matcher->bucket_pool, bucket);
    matcher->buckets--;
}

void matcher_init(struct tag_matcher *matcher)
{
    *matcher = (struct tag_matcher){0};
    pool_init(&matcher->bucket_pool, sizeof(struct bucket));
    for (int i = 0; i < MESSAGE_POOLS; i++)
        pool_init(&matcher->message_pools[i], sizeof(struct unexpected) + (SMALLEST_PAYLOAD << i));
}

void matcher_destroy(struct tag_matcher *matcher)
{
    free(matcher->table);
    pool_destroy(&matcher->bucket_pool);
    for (int i = 0; i < MESSAGE_POOLS; i++)
        pool_destroy(&matcher->message_pools[i]);
}

bool match_post(struct tag_matcher *matcher, struct posted_receive *posting, uint32_t space,
                int peer, int64_t tag)
{
    struct bucket *bucket = find_or_add(matcher, key_of(space, peer, tag, 0));
    if (!bucket)
        return false;
    posting->order = matcher->posted++;
    posting->pattern = (peer < 0 ? ANY_SOURCE : 0) | (tag < 0 ? ANY_TAG : 0);
    posting->waiter.bucket = bucket;
    list_append(&bucket->postings, &posting->waiter.node);
    matcher->postings[posting->pattern]++;
    return true;
}

static struct unexpected *message_at(struct list *node, unsigned pattern)
{
    return owner_of(owner_of(node, struct waiter, node) - pattern, struct unexpected, waiters);
}

/* Last, unless it is an earlier message that a receive has given back. */
static struct list *place_for(struct bucket *bucket, unsigned pattern,
                              const struct envelope *envelope)
{
    struct list *place = envelope->credited ? bucket->messages.next : &bucket->messages;
    while (place != &bucket->messages &&
           message_at(place, pattern)->envelope.arrival < envelope->arrival)
        place = place->next;
    return place;
}

bool match_keep(struct tag_matcher *matcher, struct unexpected *message)
{
    const struct envelope *envelope = &message->envelope;
    for (unsigned pattern = 0; pattern < PATTERNS; pattern++) {
        struct bucket *bucket =
            find_or_add(matcher, key_of(envelope->space, envelope->peer, envelope->tag, pattern));
        if (!bucket) {
            while (pattern--)
                leave(matcher, &message->waiters[pattern]);
            return false;
        }
        message->waiters[pattern].bucket = bucket;
        list_append(place_for(bucket, pattern, envelope), &message->waiters[pattern].node);
    }
    matcher->unmatched.messages++;
    matcher->unmatched.bytes += envelope_payload(envelope);
    return true;
}

struct posted_receive *match_find_posting(const struct tag_matcher *matcher, uint32_t space,
                                          int peer, int64_t tag)
{
    struct posted_receive *oldest = NULL;
    for (unsigned pattern = 0; pattern < PATTERNS; pattern++) {
        struct bucket *bucket =
            matcher->postings[pattern] ? find(matcher, key_of(space, peer, tag, pattern)) : NULL;
        struct posted_receive *first =
            bucket ? list_first(&bucket->postings, struct posted_receive, waiter.node) : NULL;
        if (first && (!oldest || first->order < oldest->order))
            oldest = first;
    }
    return oldest;
}

struct unexpected *match_find_message(const struct tag_matcher *matcher, uint32_t space, int peer,
                                      int64_t tag)
{
    struct bucket *bucket =
        matcher->unmatched.messages ? find(matcher, key_of(space, peer, tag, 0)) : NULL;
    if (!bucket || list_empty(&bucket->messages))
        return NULL;
    unsigned pattern = (peer < 0 ? ANY_SOURCE : 0) | (tag < 0 ? ANY_TAG : 0);
    return message_at(bucket->messages.next, pattern);
}

void match_remove_posting(struct tag_matcher *matcher, struct posted_receive *posting)
{
    leave(matcher, &posting->waiter);
    matcher->postings[posting->pattern]--;
}

void match_remove_message(struct tag_matcher *matcher, struct unexpected *message)
{
    for (unsigned pattern = 0; pattern < PATTERNS; pattern++)
        leave(matcher, &message->waiters[pattern]);
    matcher->unmatched.messages--;
    matcher->unmatched.bytes -= envelope_payload(&message->envelope);
}

static struct pool *pool_for(struct tag_matcher *matcher, const struct envelope *envelope)
{
    int index = 0;
    while ((size_t)SMALLEST_PAYLOAD << index < envelope_payload(envelope))
        index++;
    return index < MESSAGE_POOLS ? &matcher->message_pools[index] : NULL;
}

struct unexpected *match_copy(struct tag_matcher *matcher, const struct envelope *envelope,
                              const void *payload)
{
    struct pool *pool = pool_for(matcher, envelope);
    struct unexpected *message = pool ? pool_take(pool) : NULL;
    if (!message)
        return NULL;
    message->envelope = *envelope;
    if (envelope_payload(envelope))
        memcpy(message->payload, payload, envelope_payload(envelope));
    return message;
}

void match_free(struct tag_matcher *matcher, struct unexpected *message)
{
    pool_return(pool_for(matcher, &message->envelope), message);
}
