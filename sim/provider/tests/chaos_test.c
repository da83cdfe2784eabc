/* Lawful calls in any order, under any faults, with endpoints closed and reopened among them. */
#include "common/unit/unit.h"
#include "sim/provider/tests/rig.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    STEPS = 400,
    SLOT = 70000, /* each operation has its own bytes at both ends */
};

struct chaos_player {
    struct rig_side *side;
    struct chaos_player *other;
    bool outstanding[STEPS];

    size_t fenced; /* the slots below belonged to an endpoint that has closed */
    uint64_t fenced_sum;
};

struct game {
    struct provider_rig *rig;
    struct chaos_player players[2];
    unsigned short random[3];
    size_t step;
};

static size_t below(struct game *game, size_t bound)
{
    return (size_t)nrand48(game->random) % bound;
}

static uint64_t sum(const struct chaos_player *player)
{
    uint64_t total = 0;
    for (size_t slot = 0; slot < player->fenced; slot++)
        for (size_t i = 0; i < SLOT; i += 4999)
            total = 31 * total + (unsigned char)player->side->memory[slot * SLOT + i];
    return total;
}

static void reap(struct chaos_player *player)
{
    struct rig_side *side = player->side;
    struct fi_cq_err_entry entry = {0};
    ssize_t count = fi_cq_read(side->cq, &entry, 1);
    if (count == -FI_EAVAIL)
        count = fi_cq_readerr(side->cq, &entry, 0);
    if (count != 1 || !entry.op_context)
        return;
    size_t step = (struct fi_context2 *)entry.op_context - side->contexts;
    CHECK(step < STEPS && player->outstanding[step]);
    player->outstanding[step] = false;
}

static void post(struct game *game, struct chaos_player *player)
{
    static const size_t sizes[] = {0, 1, 100, 8000, SLOT};
    struct rig_side *side = player->side;
    size_t offset = game->step * SLOT, length = sizes[below(game, 5)];
    size_t message = strcmp(game->rig->profile, "efa-direct") ? length : length % 8001;
    ssize_t status;
    side->contexts_used = game->step;
    switch (below(game, 6)) {
    case 0:
        memset(side->memory + offset, 1, length);
        status = side_write(side, player->other->side, offset, length);
        break;
    case 1:
        status = fi_read(side->ep, side->memory + offset, length, side->desc, side->peer,
                         side_address(player->other->side, offset),
                         fi_mr_key(player->other->side->mr), fresh(side));
        break;
    case 2:
    case 3:
        memset(side->memory + offset, 1, message);
        status = side_send(side, offset, message);
        break;
    default:
        status = side_receive(side, offset, below(game, 10) ? SLOT : length);
    }
    player->outstanding[game->step] = !status;
}

static void reopen(struct game *game, struct chaos_player *player)
{
    struct rig_side *side = player->side;
    CHECK(sum(player) == player->fenced_sum);
    side_close_endpoint(side);
    player->fenced = game->step;
    player->fenced_sum = sum(player);
    CHECK_EQUAL(fi_endpoint(side->domain, side->info, &side->ep, NULL), 0);
    side_enable(side);
    side_meet(player->other->side, side);
}

static void disturb(struct game *game)
{
    static const char *const faults[] = {"rail-down:rail=0",
                                         "rail-silent:rail=1",
                                         "rail-late:rail=0",
                                         "error:call=transfer",
                                         "lose",
                                         "tear:by=30us",
                                         "lazy"};
    char spec[64];
    snprintf(spec, sizeof spec, "%s:for=%zuus", faults[below(game, 7)], 1 + below(game, 300));
    inject(spec);
}

static void play(struct provider_rig *rig)
{
    struct game game = {rig, .random = {rank_seed(rig->rank), rank_seed(rig->rank) >> 16}};
    game.players[0] = (struct chaos_player){&rig->a, .other = &game.players[1]};
    game.players[1] = (struct chaos_player){&rig->b, .other = &game.players[0]};
    rig->hints->tx_attr->msg_order =
        strcmp(rig->profile, "efa-direct") != 0 && below(&game, 2) ? FI_ORDER_SAS : 0;
    rig->hints->mode |= below(&game, 2) ? FI_RX_CQ_DATA : 0;
    inject("random");
    rig_open(rig);
    for (; game.step < STEPS; game.step++) {
        struct chaos_player *player = &game.players[below(&game, 2)];
        size_t choice = below(&game, 100);
        if (choice < 2)
            reopen(&game, player);
        else if (choice < 4)
            disturb(&game);
        else if (choice < 14)
            rank_sleep(rig->rank, below(&game, 100 * US));
        else if (choice < 60)
            reap(player);
        else
            post(&game, player);
    }
    rank_stop_faults(rig->rank);
    for (size_t i = 0; i < 2 * STEPS; i++)
        reap(&game.players[i % 2]);
    for (size_t i = 0; i < 2; i++)
        CHECK(sum(&game.players[i]) == game.players[i].fenced_sum);
    rig_close(rig);
    CHECK(!counter("live_objects") && !counter("posted_receives"));
    rank_sleep(rig->rank, 100 * MS);
}

static void nothing_completes_twice_or_lands_past_a_close(void)
{
    static const char *const profiles[] = {"efa-direct", "efa", "tcp"};
    const char *asked = getenv("SEEDS");
    uint64_t seeds = asked ? strtoull(asked, NULL, 10) : getenv("SANITIZED") ? 9 : 60;
    for (uint64_t seed = 0; seed < seeds; seed++) {
        struct world_outcome outcome = rig_run(rig_options(profiles[seed % 3], seed), play);
        if (outcome.verdict != WORLD_PASSED)
            printf("\nseed %llu:", (unsigned long long)seed);
        rig_expect_passed(&outcome);
    }
}

UNIT_TESTS(UNIT(nothing_completes_twice_or_lands_past_a_close));
