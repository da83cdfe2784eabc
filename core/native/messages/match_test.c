#include "core/native/messages/match.h"

#include "common/random.h"
#include "common/unit/unit.h"
#include "core/include/railyard.h"

#include <stdlib.h>

enum {
    STEPS = 4000,
    MANY = 100 * 1000,
};

/* The model: everything in one array, in order of age. */
struct item {
    struct posted_receive posting;
    struct unexpected *message;
    int peer;
    int64_t tag;
    bool waiting;
};

static bool accepts(const struct item *receive, const struct item *message)
{
    return (receive->peer < 0 || receive->peer == message->peer) &&
           (receive->tag < 0 || receive->tag == message->tag);
}

static struct item *oldest_partner(struct item *items, struct item *item, bool is_message)
{
    for (struct item *other = items; other < item; other++)
        if (other->waiting && !other->message == is_message &&
            (is_message ? accepts(other, item) : accepts(item, other)))
            return other;
    return NULL;
}

static void withdraw(struct tag_matcher *matcher, struct item *item)
{
    if (item->message) {
        match_remove_message(matcher, item->message);
        match_free(matcher, item->message);
    } else {
        match_remove_posting(matcher, &item->posting);
    }
    item->waiting = false;
}

static void leave_waiting(struct tag_matcher *matcher, struct item *item, bool is_message)
{
    const struct envelope envelope = {.peer = item->peer, .tag = item->tag};
    item->message = is_message ? match_copy(matcher, &envelope, NULL) : NULL;
    item->waiting = is_message ? match_keep(matcher, item->message)
                               : match_post(matcher, &item->posting, 0, item->peer, item->tag);
    CU_ASSERT_FATAL(item->waiting);
}

static void agrees_with_a_linear_search(void)
{
    static const int64_t tags[] = {RY_ANY_TAG, 0, 1, 2, 3, RY_TAG_MAX - 1, RY_TAG_MAX};
    struct random random = random_seeded(1, 0);
    struct item *items = calloc(STEPS, sizeof *items);
    struct tag_matcher matcher;
    matcher_init(&matcher);
    for (struct item *item = items; item < items + STEPS; item++) {
        bool is_message = random_chance(&random, (item - items) / 200 % 2 ? 0.8 : 0.2);
        item->peer = (int)random_between(&random, is_message, 4) - 1;
        item->tag = tags[random_between(&random, is_message, 6)];
        struct item *partner = oldest_partner(items, item, is_message);
        if (is_message)
            CU_ASSERT_PTR_EQUAL_FATAL(match_find_posting(&matcher, 0, item->peer, item->tag),
                                      partner ? &partner->posting : NULL)
        else
            CU_ASSERT_PTR_EQUAL_FATAL(match_find_message(&matcher, 0, item->peer, item->tag),
                                      partner ? partner->message : NULL)
        if (partner)
            withdraw(&matcher, partner);
        else
            leave_waiting(&matcher, item, is_message);
        struct item *cancelled = &items[random_below(&random, item - items)];
        if (cancelled->waiting)
            withdraw(&matcher, cancelled);
    }
    matcher_destroy(&matcher);
    free(items);
}

static void finds_each_of_many_and_keeps_nothing(void)
{
    struct item *items = calloc(MANY, sizeof *items);
    struct tag_matcher matcher;
    matcher_init(&matcher);
    for (int i = 0; i < MANY; i++) {
        items[i] = (struct item){.peer = i % 3, .tag = (int64_t)i << 15};
        leave_waiting(&matcher, &items[i], true);
    }
    int found = 0;
    for (int i = MANY; i-- > 0;) {
        found += match_find_message(&matcher, 0, RY_ANY_SOURCE, items[i].tag) == items[i].message;
        withdraw(&matcher, &items[i]);
    }
    CU_ASSERT_EQUAL(found, MANY);
    CU_ASSERT_EQUAL(matcher.buckets, 0);
    matcher_destroy(&matcher);
    free(items);
}

UNIT_TESTS(UNIT(agrees_with_a_linear_search), UNIT(finds_each_of_many_and_keeps_nothing));
