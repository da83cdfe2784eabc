#include "conformance/native/rig.h"

enum {
    RANKS = 7
};

/* A copy of the rig whose communicator is a team's. Free it with leave_team. */
static struct rig join_team(struct rig *rig, uint32_t id, const int *members, int count)
{
    struct rig team = *rig;
    MUST(comm_create_team(rig->context, id, members, count, &team.comm));
    team.buffers = NULL;
    team.me = rig->ry.comm_rank(team.comm);
    team.ranks = rig->ry.comm_ranks(team.comm);
    return team;
}

static void leave_team(struct rig *rig)
{
    MUST(comm_destroy(rig->comm, RY_FOREVER));
    rig_free_buffers(rig);
}

NATIVE_CASE(tags_of_their_own)
{
    struct rig teams[] = {join_team(rig, 1, NULL, 0), join_team(rig, RY_TEAM_MAX, NULL, 0)};
    struct rig *all[] = {rig, &teams[0], &teams[1]};
    ry_comm *refused;
    EXPECT(RY_INVALID, comm_create_team(rig->context, 1, NULL, 0, &refused));
    EXPECT(RY_INVALID, comm_create_team(rig->context, 0, NULL, 0, &refused));
    EXPECT(RY_INVALID, comm_create_team(rig->context, 2, (int[]){rig->me, rig->me}, 2, &refused));
    EXPECT(RY_INVALID, comm_create_team(rig->context, 2, (int[]){!rig->me}, 1, &refused));
    ry_request *collective;
    MUST(barrier(teams[0].comm, NULL, &collective));
    for (int i = 0; i < 3; i++) {
        rig_send(all[i], SMALL, !rig->me, 0, i);
        rig_send(all[i], LARGE, !rig->me, 0, 3 + i);
    }
    for (int i = 3; i-- > 0;) {
        rig_received(all[i], rig_recv(all[i], LARGE, RY_ANY_SOURCE, RY_ANY_TAG), !rig->me, 0, SMALL,
                     i);
        rig_take(all[i], LARGE, !rig->me, 0, 3 + i);
    }
    rig_finish(&teams[0], collective, RY_OK);
    leave_team(&teams[0]);
    leave_team(&teams[1]);
}

static void talk_in_team(struct rig *rig, ry_window *window, const uint64_t *words)
{
    int peer = !rig->me;
    ry_status status;
    struct rig_tally sent = {0};
    struct receipt receipt = rig_recv(rig, SMALL, RY_ANY_SOURCE, 1);
    MUST(send(rig->comm, NULL, 0, peer, 2, TALLIED(&sent), NULL));
    rig_await_message(rig, peer, 2);
    MUST(probe(rig->comm, RY_ANY_SOURCE, 2, &status));
    rig_drive_until(rig, &sent.calls, 1);
    REQUIRE(status.peer == peer && sent.last.peer == peer, "statuses count in the team's ranks",
            "a probe says %d and a callback %d, for rank %d", status.peer, sent.last.peer, peer);
    EXPECT(RY_INVALID, send(rig->comm, NULL, 0, 2, 0, NULL, NULL));
    MUST(put(rig->comm, &(uint64_t){5}, sizeof *words, window, peer, 0, UNORDERED, NULL));
    MUST(signal(rig->comm, window, peer, sizeof *words, 6, NULL, NULL));
    MUST(barrier(rig->comm, BLOCKING, NULL));
    REQUIRE(words[0] == 5 && words[1] == 6, "the team's accesses are visible after its barrier",
            "the window holds %llu and %llu", (unsigned long long)words[0],
            (unsigned long long)words[1]);
    rig_send(rig, SMALL, peer, 1, 1);
    rig_received(rig, receipt, peer, 1, SMALL, 1);
}

NATIVE_CASE(subset)
{
    uint64_t *words = rig_zeroed(rig, 2 * sizeof *words);
    ry_window *window = rig_window(rig, words, 2 * sizeof *words);
    MUST(barrier(rig->comm, BLOCKING, NULL));
    if (rig->me == 1) {
        rig_hear(rig, 0);
        rig_hear(rig, 2);
        rank_die(rig->rank);
    }
    struct rig team = join_team(rig, 1, (int[]){2, 0}, 2);
    REQUIRE(team.me == !rig->me && team.ranks == 2 && rig->ry.comm_context_rank(team.comm, 0) == 2,
            "a team numbers its ranks in the order of its list", "rank %d is %d of %d", rig->me,
            team.me, team.ranks);
    struct receipt standing = rig_recv(&team, SMALL, RY_ANY_SOURCE, 3);
    rig_tell(rig, 1, 0);
    rig_finish(rig, rig_recv(rig, SMALL, 1, 0).request, RY_PEER_LOST);
    talk_in_team(&team, window, words);
    rig_send(&team, SMALL, !team.me, 3, 3);
    rig_received(&team, standing, !team.me, 3, SMALL, 3);
    leave_team(&team);
}

static void reduce_numbers(struct rig *rig)
{
    int64_t n = rig->ranks, me = rig->me, product = 1;
    for (int rank = 0; rank < n; rank++)
        product *= rank - 10;
    int32_t least = 2 - rig->me;
    uint32_t most = UINT32_C(1) << (31 - me);
    int64_t factors = me - 10;
    uint64_t bits[3] = {~(UINT64_C(1) << 9 * me), UINT64_C(1) << 9 * me, 1}, all_bits = 0;
    float half = 0.5F;
    double sums[2] = {(double)me, 0.1 * (double)me}, seen[RANKS][2];
    ry_request *requests[8];
    MUST(all_reduce(rig->comm, &least, &least, 1, RY_INT32, RY_MIN, NULL, &requests[0]));
    MUST(all_reduce(rig->comm, &most, &most, 1, RY_UINT32, RY_MAX, NULL, &requests[1]));
    MUST(all_reduce(rig->comm, &factors, &factors, 1, RY_INT64, RY_PRODUCT, NULL, &requests[2]));
    for (int i = 0; i < 3; i++)
        MUST(all_reduce(rig->comm, &bits[i], &bits[i], 1, RY_UINT64, RY_BIT_AND + i, NULL,
                        &requests[3 + i]));
    MUST(all_reduce(rig->comm, &half, &half, 1, RY_FLOAT, RY_SUM, NULL, &requests[6]));
    MUST(all_reduce(rig->comm, sums, sums, 2, RY_DOUBLE, RY_SUM, NULL, &requests[7]));
    for (size_t i = COUNT_OF(requests); i-- > 0;)
        rig_finish(rig, requests[i], RY_OK);
    for (int rank = 0; rank < n; rank++)
        all_bits |= UINT64_C(1) << 9 * rank;
    const bool right[] = {least == 3 - n,       most == UINT32_C(1) << 31,
                          factors == product,   bits[0] == ~all_bits,
                          bits[1] == all_bits,  bits[2] == (uint64_t)n % 2,
                          2 * half == (float)n, 2 * sums[0] == (double)(n * (n - 1))};
    for (size_t i = 0; i < COUNT_OF(right); i++)
        REQUIRE(right[i], "every reduction is right", "number %zu is wrong on rank %d of %d", i,
                rig->me, rig->ranks);
    MUST(all_gather(rig->comm, sums, seen, sizeof sums, BLOCKING, NULL));
    for (int rank = 0; rank < n; rank++)
        REQUIRE(seen[rank][1] == sums[1], "every rank gets the same bits", "rank %d differs", rank);
    EXPECT(RY_INVALID, all_reduce(rig->comm, sums, sums, 1, RY_DOUBLE, RY_BIT_OR, NULL, NULL));
}

static void spread_bytes(struct rig *rig, size_t size)
{
    for (int root = 0; root < rig->ranks; root += 2) {
        char *buffer = rig_buffer(rig, size, root == rig->me ? root : UNTOUCHED);
        MUST(broadcast(rig->comm, buffer, size, root, BLOCKING, NULL));
        rig_holds(rig, buffer, size, root, "the broadcast");
    }
    char *all = rig_zeroed(rig, size * rig->ranks);
    MUST(all_gather(rig->comm, rig_buffer(rig, size, rig->me), all, size, BLOCKING, NULL));
    for (int rank = 0; rank < rig->ranks; rank++)
        rig_holds(rig, all + rank * size, size, rank, "a part of the all-gather");
}

NATIVE_CASE(collectives)
{
    static const int members[RANKS] = {3, 0, 6, 1, 5, 2, 4};
    reduce_numbers(rig);
    spread_bytes(rig, rig->info.eager_limit + 3);
    for (int count = 1; count <= RANKS; count++) {
        bool is_member = false;
        for (int i = 0; i < count; i++)
            is_member |= members[i] == rig->me;
        if (!is_member)
            continue;
        struct rig team = join_team(rig, count, members, count);
        reduce_numbers(&team);
        spread_bytes(&team, count - 1);
        leave_team(&team);
    }
}

static void meet_late(struct rig *rig, int late)
{
    ry_request *request;
    if (rig->me == late)
        for (int peer = 0; peer < rig->ranks; peer++)
            if (peer != late)
                rig_hear(rig, peer);
    MUST(barrier(rig->comm, NULL, &request));
    if (rig->me != late) {
        EXPECT(RY_TIMED_OUT, wait(rig->comm, request, RY_MILLISECONDS(1), NULL));
        rig_tell(rig, late, 0);
    }
    rig_finish(rig, request, RY_OK);
}

static void fail_together(struct rig *rig)
{
    uint64_t words[2] = {1, 1};
    ry_request *request;
    meet_late(rig, 3);
    EXPECT(RY_MISMATCH, all_reduce(rig->comm, words, words, rig->me == 3 ? 2 : 1, RY_UINT64, RY_SUM,
                                   BLOCKING, NULL));
    rig_expect_error(rig, "rank 3");
    EXPECT(RY_MISMATCH, broadcast(rig->comm, words, sizeof words, rig->me == 4, BLOCKING, NULL));
    REQUIRE(words[0] == 1, "a collective that fails leaves its output alone", "it wrote there");
    MUST(barrier(rig->comm, BLOCKING, NULL));
    rig_meet(rig);
    if (rig->me == 2)
        rank_die(rig->rank);
    MUST(barrier(rig->comm, NULL, &request));
    int culprit = rig_finish(rig, request, RY_PEER_LOST).peer;
    REQUIRE(culprit == 2, "every member is told that rank 2 is lost", "rank %d is told %d", rig->me,
            culprit);
}

NATIVE_CASE(failed_collectives)
{
    struct rig team = join_team(rig, 1, NULL, 0);
    fail_together(&team);
    rig_meet(rig);
    leave_team(&team);
    rig->ry.context_close(rig->context, RY_MILLISECONDS(50)); /* may tell of messages to rank 2 */
}

static const struct rule rules[] = {
    {"TEAM-1", RULE_MUST, "a team has tags and ranks of its own",
     "Its messages match only its own receives, wildcards included. Peers and statuses count in "
     "the "
     "order of its list, and the loss of an outsider does not disturb it."},
    {"TEAM-2", RULE_MUST, "collectives give every rank the right result",
     "Broadcast, all-gather and all-reduce work for any number of ranks, several at a time, and "
     "every "
     "rank gets the same bits."},
    {"TEAM-3", RULE_MUST, "a collective fails on every rank, and names the culprit",
     "Nobody leaves one before all have entered. Ranks that disagree about it all get "
     "`RY_MISMATCH`, and "
     "a member that was lost before it is named to all the others."},
    {0},
};

static const struct check_case cases[] = {
    {"TEAM-1", "tags-of-their-own",
     "Sends with one tag on three communicators, and receives the other way round.",
     tags_of_their_own, STORMY},
    {"TEAM-1", "subset",
     "Talks and accesses in a team of two, in reverse order, after the third rank has died.",
     subset, STORMY, .ranks = 3},
    {"TEAM-2", "small-collectives", "Runs each collective in teams of one to seven.", collectives,
     STORMY, .ranks = RANKS},
    {"TEAM-3", "failed-collectives", "Has one rank come late, then disagree, and another die.",
     failed_collectives, STORMY, .ranks = 5},
    {0},
};

CHECK_TOPIC(.order = 112, .title = "Native API: teams and collectives", .native = true,
            .rules = rules, .cases = cases);
