#include "common/unit/unit.h"
#include "sim/faults/kinds.h"

#include <stdio.h>
#include <string.h>

static char error[FAULT_ERROR_MAX], text[FAULT_TEXT_MAX];

static struct fault_list parsed(const char *spec)
{
    struct fault_list list = {0};
    if (!fault_list_parse(&list, spec, error)) {
        printf("\n%s: %s\n", spec, error);
        CU_FAIL("refused");
    }
    return list;
}

static const char *reprinted(const char *spec)
{
    struct fault_list list = parsed(spec);
    fault_list_print(&list, text);
    return text;
}

static bool refused(const char *spec, const char *reason)
{
    struct fault_list list = {0};
    return !fault_list_parse(&list, spec, error) && strstr(error, reason) && !list.count;
}

static void settings_reach_their_fields(void)
{
    struct fault_list list =
        parsed("lazy,delay:rank=3:rail=1:call=send+read:by=1.5ms:percent=7:at=2s:after=9:count=4");
    const struct fault *delay = &list.faults[1];
    CU_ASSERT(list.count == 2 && delay->kind == FAULT_DELAY);
    CU_ASSERT(delay->rank == 3 && delay->rail == 1);
    CU_ASSERT(delay->calls == (FAULT_CALL_SEND | FAULT_CALL_READ));
    CU_ASSERT(delay->amount == 1500000 && delay->at_ns == 2000000000);
    CU_ASSERT(delay->percent == 7 && delay->after == 9 && delay->count == 4);
    CU_ASSERT(delay->for_ns == FAULT_FOREVER);
}

static void a_count_alone_hits_every_event(void)
{
    CU_ASSERT_EQUAL(parsed("eagain").faults[0].percent, 30);
    CU_ASSERT_EQUAL(parsed("eagain:count=5").faults[0].percent, 100);
    CU_ASSERT_STRING_EQUAL(reprinted("eagain:count=5:percent=30"), "eagain:percent=30:count=5");
    CU_ASSERT_STRING_EQUAL(reprinted("eagain:count=all"), "eagain:percent=100");
}

static void typing_habits_do_not_matter(void)
{
    CU_ASSERT_STRING_EQUAL(reprinted(" Kill : RANK = 1 : at=2 MS ;fail:call=fi_mr_reg,\r\n"),
                           "kill:rank=1:at=2ms,fail:call=mr_reg");
    CU_ASSERT_STRING_EQUAL(reprinted(""), "none");
    CU_ASSERT_STRING_EQUAL(reprinted("random-rail,none,random"), "random,random-rail");
}

static void mistakes_are_named(void)
{
    CU_ASSERT(refused("lazy,reorderr", "unknown fault 'reorderr'"));
    CU_ASSERT(refused("x", "unchecked"));
    CU_ASSERT(refused("x", "stranger"));
    CU_ASSERT(refused("odd:trait=lids", "is not one of: one-device"));
    CU_ASSERT(refused("kill", "needs rank="));
    CU_ASSERT(refused("delay,by=1ms", "after colons"));
    CU_ASSERT(refused("kill:rank=1:rail=0", "'rail' is not one of its settings"));
    CU_ASSERT(refused("kill:rank=1:rank=2", "twice"));
    CU_ASSERT(refused("kill:rank", "needs = and a value"));
    CU_ASSERT(refused("kill:rank=-1", "whole number"));
    CU_ASSERT(refused("kill:rank=1.5", "whole number"));
    CU_ASSERT(refused("kill:rank=0x1", "whole number"));
    CU_ASSERT(refused("kill:rank=99999999999999999999999", "whole number"));
    CU_ASSERT(refused("delay:by=5", "unit"));
    CU_ASSERT(refused("delay:by=4000s", "3600s"));
    CU_ASSERT(refused("delay:percent=101", "1 to 100"));
    CU_ASSERT(refused("eagain:call=mr_reg", "is not one of: transfer"));
    CU_ASSERT(refused("random:rank=1", "no settings"));

    static char many[2 * FAULT_TEXT_MAX];
    char *end = many;
    for (int i = 0; i <= FAULT_LIST_MAX; i++)
        end = stpcpy(end, "lazy,");
    CU_ASSERT(refused(many, "more than 32"));
    memset(many, ' ', FAULT_TEXT_MAX);
    CU_ASSERT(refused(many, "characters"));
}

static void absent_targets_are_refused(void)
{
    struct fault_list list = parsed("rail-down:rank=1:rail=3");
    CU_ASSERT(fault_list_fits(&list, 2, 4, error));
    CU_ASSERT(!fault_list_fits(&list, 1, 4, error) && strstr(error, "ranks are 0 to 0"));
    CU_ASSERT(!fault_list_fits(&list, 2, 3, error) && strstr(error, "rails are 0 to 2"));
}

static void severity_is_the_worst_in_the_list(void)
{
    struct fault_list list = parsed("reorder,stall:rank=0:for=ever,rail-down:rail=1");
    CU_ASSERT(fault_list_severity(&list) == FAULT_FATAL);
    fault_list_remove(&list, 1);
    CU_ASSERT(fault_list_severity(&list) == FAULT_FAILOVER);
    fault_list_remove(&list, 1);
    CU_ASSERT(fault_list_severity(&list) == FAULT_SURVIVABLE);
}

static void chosen_lists_survive_printing(void)
{
    static const char *const words[] = {"random,random-load,random-device,random-socket",
                                        "random,random-rail", "random,random-fatal"};
    uint64_t seen = 0;
    for (uint64_t seed = 0; seed < 900; seed++) {
        struct fault_list list = parsed(words[seed % 3]);
        fault_list_choose(&list, seed, 3, 4);
        CU_ASSERT_EQUAL(fault_list_severity(&list), seed % 3);
        CU_ASSERT(fault_list_fits(&list, 3, 4, error));
        fault_list_print(&list, text);
        struct fault_list again = parsed(text);
        CU_ASSERT_FATAL(again.count == list.count);
        for (size_t i = 0; i < list.count; i++) {
            CU_ASSERT(list.faults[i].kind == again.faults[i].kind);
            CU_ASSERT(!memcmp(&list.faults[i].rank, &again.faults[i].rank,
                              sizeof(struct fault) - offsetof(struct fault, rank)));
            seen |= 1ULL << list.faults[i].kind;
        }
    }
    /* The seed chooses no fault of a switch, which most platforms lack. `check` adds priorities. */
    seen |= (1U << (FAULT_SWITCH_DOWN + 1)) - (1U << FAULT_SLOW_UPLINK);
    seen |= 1U << FAULT_PRIORITIES | 1U << FAULT_GARBLE;
    CU_ASSERT_EQUAL(seen | 1U << FAULT_LOSE | 1U << FAULT_PHANTOM_ERROR | 1ULL << FAULT_UNCHECKED,
                    (1ULL << FAULT_QP_FATAL) - 1);
}

UNIT_TESTS(UNIT(settings_reach_their_fields), UNIT(a_count_alone_hits_every_event),
           UNIT(typing_habits_do_not_matter), UNIT(mistakes_are_named),
           UNIT(absent_targets_are_refused), UNIT(severity_is_the_worst_in_the_list),
           UNIT(chosen_lists_survive_printing));
