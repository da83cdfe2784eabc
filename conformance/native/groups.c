#include "conformance/native/rig.h"

#include "common/random.h"

NATIVE_CASE(nesting)
{
    ry_comm *other;
    MUST(comm_create(rig->context, &other));
    EXPECT(RY_MISUSE, group_end(rig->comm));
    rig_expect_error(rig, "group");
    MUST(group_start(rig->comm));
    EXPECT(RY_MISUSE, group_end(other));
    MUST(group_end(rig->comm));

    if (rig->me == 1) {
        rank_barrier(rig->rank);
        rig_received(rig, rig_recv(rig, SMALL, 0, RY_ANY_TAG), 0, 2, SMALL, 2);
        rig_tell(rig, 0, 0);
        rig_take(rig, LARGE, 0, 3, 3);
        return;
    }
    ry_request *inner;
    MUST(group_start(rig->comm));
    MUST(group_start(rig->comm));
    MUST(send(rig->comm, NULL, 0, 1, 1, NULL, &inner));
    MUST(group_end(rig->comm));
    MUST(cancel(inner)); /* so the inner end submitted nothing */
    rig_send(rig, SMALL, 1, 2, 2);
    rig_send(rig, LARGE, 1, 3, 3);
    MUST(group_end(rig->comm));
    EXPECT(RY_MISUSE, group_end(rig->comm));
    rank_barrier(rig->rank); /* the end did not wait for rank 1 */

    /* Only the other communicator is driven, so it was the end that submitted. */
    uint64_t heard;
    while (rank_try_receive(rig->rank, 1, &heard, sizeof heard) == RANK_NOTHING_YET) {
        rig->ry.progress(other);
        rank_idle(rig->rank);
    }
    rig_finish(rig, inner, RY_CANCELLED);
}

enum {
    EXCHANGE_RANKS = 3,
    EXCHANGED = 4, /* from each rank to each, all with one tag */
};

static size_t exchanged_size(int index)
{
    return index % 2 ? 70001 : SMALL;
}

static uint64_t exchanged_key(int from, int to, int index)
{
    return from * 100 + to * 10 + index;
}

NATIVE_CASE(any_order)
{
    struct random random = random_seeded(rank_seed(rig->rank), rig->me);
    struct receipt receipts[EXCHANGE_RANKS][EXCHANGED];
    int sent[EXCHANGE_RANKS] = {0}, posted[EXCHANGE_RANKS] = {0};

    MUST(group_start(rig->comm));
    for (int left = 2 * EXCHANGE_RANKS * EXCHANGED; left;) {
        int peer = random_below(&random, EXCHANGE_RANKS);
        bool sending = random_chance(&random, 0.5);
        int *count = sending ? &sent[peer] : &posted[peer], index = *count;
        if (index == EXCHANGED)
            continue;
        if (sending)
            rig_send(rig, exchanged_size(index), peer, 0, exchanged_key(rig->me, peer, index));
        else
            receipts[peer][index] = rig_recv(rig, exchanged_size(index), peer, 0);
        ++*count;
        left--;
    }
    MUST(group_end(rig->comm));
    for (int peer = 0; peer < EXCHANGE_RANKS; peer++)
        for (int index = 0; index < EXCHANGED; index++)
            rig_received(rig, receipts[peer][index], peer, 0, exchanged_size(index),
                         exchanged_key(peer, rig->me, index));
}

NATIVE_CASE(driving_inside)
{
    int peer = !rig->me;
    ry_request *later;
    MUST(group_start(rig->comm));
    rig_send(rig, LARGE, peer, 0, rig->me);
    rig_take(rig, LARGE, peer, 0, peer);
    MUST(send(rig->comm, NULL, 0, peer, 1, NULL, &later));
    MUST(cancel(later)); /* held, so the group is still open */
    MUST(group_end(rig->comm));
    rig_finish(rig, later, RY_CANCELLED);
}

NATIVE_CASE(members_alone)
{
    if (rig->me == 1) {
        rig_send(rig, LARGE, 0, 1, 1);
        rig_send(rig, SMALL, 0, 2, 2);
        rig_received(rig, rig_recv(rig, SMALL, 0, RY_ANY_TAG), 0, 5, SMALL, 5);
        rig_hear(rig, 0);
        rig_send(rig, SMALL, 0, 3, 3);
        return;
    }
    ry_request *dropped, *kept;
    MUST(group_start(rig->comm));
    struct receipt slow = rig_recv(rig, SMALL, 1, 3), too_short = rig_recv(rig, SMALL, 1, 1);
    struct receipt fine = rig_recv(rig, SMALL, 1, 2), never = rig_recv(rig, SMALL, 1, 9);
    MUST(send(rig->comm, rig_buffer(rig, SMALL, 4), SMALL, 1, 4, NULL, &dropped));
    MUST(send(rig->comm, rig_buffer(rig, SMALL, 5), SMALL, 1, 5, NULL, &kept));
    MUST(cancel(dropped));
    MUST(group_end(rig->comm));
    MUST(cancel(never.request));

    rig_finish(rig, dropped, RY_CANCELLED);
    rig_finish(rig, kept, RY_OK);
    rig_finish(rig, never.request, RY_CANCELLED);
    rig_finish(rig, too_short.request, RY_TRUNCATED);
    rig_received(rig, fine, 1, 2, SMALL, 2);
    rig_tell(rig, 1, 0);
    rig_received(rig, slow, 1, 3, SMALL, 3);
}

static const struct rule rules[] = {
    {"GROUP-1", RULE_MUST, "groups nest",
     "Groups belong to one communicator and nest. The outermost end submits the members and waits "
     "for no peer. A group may be empty. An end without a start is refused."},
    {"GROUP-2", RULE_MUST, "grouping does not change matching",
     "Messages match in a group as they do outside one. Sends and receives that pair up within "
     "groups finish, in whatever order they were posted."},
    {"GROUP-3", RULE_MUST, "driving in a group submits it",
     "Driving inside a group submits what is held, and the group stays open. A wait there for a "
     "member on a stream is refused. Neither hangs."},
    {"GROUP-4", RULE_MUST, "members end one by one",
     "Each member of a group completes, fails or is cancelled on its own."},
    {0},
};

static const struct check_case cases[] = {
    {"GROUP-1", "nested-groups", "Nests, empties and over-closes groups while the peer is idle.",
     nesting, STORMY},
    {"GROUP-2", "shuffled-exchange", "Posts an all-to-all, self included, in a seeded order.",
     any_order, STORMY, .ranks = EXCHANGE_RANKS},
    {"GROUP-3", "wait-in-a-group", "Both ranks wait for each other inside open groups.",
     driving_inside, STORMY},
    {"GROUP-4", "members-alone", "Has members succeed, truncate, be cancelled and come late.",
     members_alone, STORMY},
    {0},
};

CHECK_TOPIC(.order = 102, .title = "Native API: groups", .native = true, .rules = rules,
            .cases = cases);
