#include "common/random.h"
#include "common/unit/unit.h"
#include "transports/rdma/balance.h"

enum {
    MEBIBYTE = 1 << 20
};

static void shares_add_up_and_avoid_unusable_rails(void)
{
    struct random random = random_seeded(3, 0);
    struct balance balance = {0};
    struct rota rota = {.least = STRIPE_SIZE_LEAST_ON_EFA};
    uint64_t now = 0;
    int wrong = 0;
    for (int round = 0; round < 20000; round++) {
        size_t size = 1 + random_below(&random, (size_t)2 << random_below(&random, 31));
        unsigned usable = 1 + random_below(&random, 15);
        size_t backlog[RAILS_MAX], shares[RAILS_MAX] = {0}, total = 0;
        for (unsigned rail = 0; rail < RAILS_MAX; rail++)
            backlog[rail] = random_below(&random, 2) * random_below(&random, 8 * MEBIBYTE);
        balance_divide(&balance, &rota, size, usable, backlog, shares);
        for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
            total += shares[rail];
            wrong += shares[rail] > (usable & 1U << rail ? size : 0);
        }
        wrong += total != size;
        now += random_below(&random, 100000);
        balance_note_done(&balance, random_below(&random, RAILS_MAX), size, now);
    }
    CU_ASSERT_EQUAL(wrong, 0);
}

static void rails_finish_together(void)
{
    struct balance balance = {0};
    for (unsigned rail = 0; rail < RAILS_MAX; rail++)
        balance_note_done(&balance, rail, MEBIBYTE, rail == 2 ? 2000 : 1000);
    size_t backlog[RAILS_MAX] = {MEBIBYTE}, shares[RAILS_MAX] = {0};
    balance_divide(&balance, &(struct rota){.least = STRIPE_SIZE_LEAST}, 6 * MEBIBYTE, 15, backlog,
                   shares);
    CU_ASSERT_DOUBLE_EQUAL(shares[0], MEBIBYTE, 4);
    CU_ASSERT_DOUBLE_EQUAL(shares[1], 2 * MEBIBYTE, 4);
    CU_ASSERT_DOUBLE_EQUAL(shares[2], MEBIBYTE, 4);
    CU_ASSERT_DOUBLE_EQUAL(shares[3], 2 * MEBIBYTE, 4);
}

static void small_messages_to_many_peers_take_the_rails_in_turn(void)
{
    struct rota rota = {.least = STRIPE_SIZE_LEAST};
    size_t backlog[RAILS_MAX] = {0};
    for (unsigned peer = 0; peer < 2 * RAILS_MAX; peer++) {
        size_t shares[RAILS_MAX] = {0};
        balance_divide(&(struct balance){0}, &rota, 1000, 15, backlog, shares);
        CU_ASSERT_EQUAL(shares[peer % RAILS_MAX], 1000);
    }
}

static void a_long_backlog_makes_for_fewer_stripes_unless_a_rail_is_slow(void)
{
    size_t backlog[RAILS_MAX] = {2 * MEBIBYTE, 2 * MEBIBYTE, 2 * MEBIBYTE, 2 * MEBIBYTE};
    for (int slow = 0; slow < 2; slow++) {
        struct balance balance = {0};
        size_t shares[RAILS_MAX] = {0};
        for (unsigned rail = 0; rail < RAILS_MAX; rail++)
            balance_note_done(&balance, rail, MEBIBYTE, slow && rail == 3 ? 2000 : 1000);
        balance_divide(&balance, &(struct rota){0, STRIPE_SIZE_LEAST, true}, MEBIBYTE, 15, backlog,
                       shares);
        CU_ASSERT_EQUAL(shares[0] == MEBIBYTE, !slow);
    }
}

UNIT_TESTS(UNIT(a_long_backlog_makes_for_fewer_stripes_unless_a_rail_is_slow),
           UNIT(small_messages_to_many_peers_take_the_rails_in_turn),
           UNIT(shares_add_up_and_avoid_unusable_rails), UNIT(rails_finish_together));
