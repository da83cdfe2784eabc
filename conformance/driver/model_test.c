#include "common/unit/unit.h"
#include "conformance/driver/model.h"

enum {
    CAPACITY = 8
};

static struct model_buffer buffers[CAPACITY];
static struct model_send sends[CAPACITY];

static struct model fresh(void)
{
    return (struct model){.buffers = buffers, .sends = sends, .capacity = CAPACITY};
}

static bool offer(struct model *model, int lane, size_t room, bool opens)
{
    return model_offer(model,
                       (struct model_buffer){.lane = lane, .room = room, .opens_receive = opens});
}

static void sends_match_by_tag_and_then_by_order(void)
{
    struct model model = fresh();
    CU_ASSERT(offer(&model, 0, 10, true) && offer(&model, 1, 10, false));
    CU_ASSERT(offer(&model, 1, 10, true) && offer(&model, 0, 10, false));
    CU_ASSERT(model_send(&model, 1, 1) && model_send(&model, 1, 2));
    CU_ASSERT(model_send(&model, 0, 3) && model_send(&model, 0, 4));
    static const size_t expected[] = {3, 1, 2, 4};
    for (size_t i = 0; i < 4; i++)
        CU_ASSERT_EQUAL(sends[buffers[i].send].size, expected[i]);
}

static void a_group_holds_a_tag_once(void)
{
    struct model model = fresh();
    CU_ASSERT_FALSE(offer(&model, 0, 10, false));
    CU_ASSERT(offer(&model, 0, 10, true) && offer(&model, 1, 10, false));
    CU_ASSERT_FALSE(offer(&model, 0, 10, false));
    CU_ASSERT(offer(&model, 2, 10, true) && offer(&model, 0, 10, false));
}

static void a_send_needs_a_buffer_that_holds_it(void)
{
    struct model model = fresh();
    CU_ASSERT(offer(&model, 0, 10, true));
    CU_ASSERT_FALSE(model_send(&model, 1, 0));
    CU_ASSERT_FALSE(model_send(&model, 0, 11));
    CU_ASSERT(model_send(&model, 0, 10));
    CU_ASSERT_FALSE(model_send(&model, 0, 0));
    CU_ASSERT(offer(&model, 1, 0, true) && model_send(&model, 1, 0));
}

UNIT_TESTS(UNIT(sends_match_by_tag_and_then_by_order), UNIT(a_group_holds_a_tag_once),
           UNIT(a_send_needs_a_buffer_that_holds_it));
