/* What `random`, `random-rail` and the other such words stand for under a seed. */
#include "sim/faults/kinds.h"

#include <sys/param.h>

struct chooser {
    uint64_t stream;
    uint64_t ranks, rails;
    struct fault_list *list;
};

static uint64_t below(struct chooser *chooser, uint64_t limit)
{
    return fault_draw(&chooser->stream) % limit;
}

#define ONE_OF(chooser, ...)                                                                       \
    ((const uint64_t[]){                                                                           \
        __VA_ARGS__}[below(chooser, sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))])

/* As likely to fall in a connection's first steps as deep in a long run. */
static uint64_t some_event(struct chooser *chooser, unsigned bits)
{
    return below(chooser, (uint64_t)8 << below(chooser, bits - 2));
}

static void add(struct chooser *chooser, struct fault fault)
{
    if (chooser->list->count < FAULT_LIST_MAX)
        chooser->list->faults[chooser->list->count++] = fault;
}

/* Strengths stay far below any sensible time-out, and leave every call a chance to succeed. */
static void choose_strength(struct chooser *chooser, struct fault *fault)
{
    switch (fault->kind) {
    case FAULT_REORDER:
        fault->amount = ONE_OF(chooser, 2000, 10000, 50000, 200000);
        fault->percent = ONE_OF(chooser, 10, 50, 100);
        break;
    case FAULT_DELAY:
        fault->amount = ONE_OF(chooser, 50000, 200000, 1000000, 5000000);
        fault->count = ONE_OF(chooser, 1, 3, 20);
        fault->percent = ONE_OF(chooser, 5, 25, 100);
        fault->after = some_event(chooser, 8);
        break;
    case FAULT_EAGAIN:
        fault->calls = ONE_OF(chooser, FAULT_CALL_TRANSFER, FAULT_CALL_TRANSMIT, FAULT_CALL_SEND,
                              FAULT_CALL_WRITE, FAULT_CALL_RECV);
        fault->percent = ONE_OF(chooser, 5, 30, 70, 100);
        if (fault->percent == 100) {
            fault->count = ONE_OF(chooser, 1, 10, 200);
            fault->after = some_event(chooser, 8);
        }
        break;
    case FAULT_SMALL_QUEUE:
        fault->amount = ONE_OF(chooser, 1, 2, 4, 16);
        break;
    case FAULT_SLOW_RAIL:
        fault->rail = below(chooser, chooser->rails);
        fault->amount = ONE_OF(chooser, 2, 5, 20);
        break;
    case FAULT_SLOW_CQ:
    case FAULT_TEAR:
        fault->percent = ONE_OF(chooser, 10, 50, 90);
        break;
    case FAULT_STALL:
        fault->rank = below(chooser, chooser->ranks);
        fault->after = some_event(chooser, 10);
        fault->for_ns = ONE_OF(chooser, 100000, 1000000, 20000000);
        break;
    default:
        break;
    }
}

/* Each seed switches on only some kinds: with all at once, one fault hides what another finds. */
static void choose_survivable(struct chooser *chooser)
{
    uint64_t odds = ONE_OF(chooser, 2, 3, 6);
    for (enum fault_kind kind = 0; kind <= FAULT_STALL; kind++) {
        if (below(chooser, kind == FAULT_REORDER ? 2 : odds))
            continue;
        struct fault fault = fault_default(kind);
        if (!below(chooser, 4))
            fault.rank = below(chooser, chooser->ranks);
        choose_strength(chooser, &fault);
        add(chooser, fault);
    }
}

static void break_rail(struct chooser *chooser, uint64_t rail)
{
    struct fault fault = fault_default(
        ONE_OF(chooser, FAULT_RAIL_DOWN, FAULT_RAIL_SILENT, FAULT_RAIL_LATE, FAULT_NIC_GONE));
    fault.rail = rail;
    if (below(chooser, 4))
        fault.rank = below(chooser, chooser->ranks);
    /* A NIC that is missing from the start is a host's defect, and `doctor`'s to find. */
    fault.after = some_event(chooser, 11) + (fault.kind == FAULT_NIC_GONE);
    if (fault.kind == FAULT_RAIL_LATE || !below(chooser, 4))
        fault.for_ns = ONE_OF(chooser, 1000000, 100000000, 1000000000, 3000000000);
    add(chooser, fault);
}

/* Often one, sometimes more, so that a rail also dies during recovery; never all. */
static void choose_rail(struct chooser *chooser)
{
    uint64_t first = below(chooser, chooser->rails);
    for (uint64_t i = 0; i + 1 < chooser->rails && (!i || below(chooser, 2)); i++)
        break_rail(chooser, (first + i) % chooser->rails);
}

static void choose_fatal(struct chooser *chooser)
{
    struct fault fault = fault_default(ONE_OF(chooser, FAULT_KILL, FAULT_KILL, FAULT_ERROR,
                                              FAULT_ERROR, FAULT_FAIL, FAULT_FAIL, FAULT_OVERRUN));
    fault.rank = below(chooser, chooser->ranks);
    fault.after = some_event(chooser, 8);
    if (fault.kind == FAULT_ERROR)
        fault.count = ONE_OF(chooser, 1, 1, 4, 12);
    add(chooser, fault);
}

/* A rail that alone is held up for longer than a time-out cannot be told from a dead one, so only
 * what strikes every rail alike lasts for seconds. */
static void choose_load(struct chooser *chooser)
{
    if (below(chooser, 4)) {
        struct fault slow = fault_default(FAULT_SLOW_LINK);
        slow.amount = ONE_OF(chooser, 2, 5, 5, 20, 20, 100, 1000);
        /* A slow rail slows it further, and the two together stay at 2 Mbit/s or more. */
        for (size_t i = 0; i < chooser->list->count; i++)
            if (chooser->list->faults[i].kind == FAULT_SLOW_RAIL)
                slow.amount = MAX(slow.amount, 2 * chooser->list->faults[i].amount);
        if (!below(chooser, 4))
            slow.rank = below(chooser, chooser->ranks);
        if (!below(chooser, 4))
            slow.rail = below(chooser, chooser->rails);
        if (!below(chooser, 4))
            slow.after = some_event(chooser, 10);
        add(chooser, slow);
    }
    if (!below(chooser, 4)) {
        struct fault busy = fault_default(FAULT_CROSS_TRAFFIC);
        busy.amount = ONE_OF(chooser, 1000000, 50000000, 200000000, 1000000000, 3000000000);
        if (below(chooser, 2))
            busy.rank = below(chooser, chooser->ranks);
        if (busy.amount <= 200000000 && below(chooser, 2))
            busy.rail = below(chooser, chooser->rails);
        busy.after = some_event(chooser, 9);
        busy.for_ns = 10 * busy.amount;
        add(chooser, busy);
    }
    if (!below(chooser, 4)) {
        struct fault starve = fault_default(FAULT_STARVE);
        starve.amount = ONE_OF(chooser, 1000000, 30000000, 300000000, 2000000000);
        if (below(chooser, 2))
            starve.rank = below(chooser, chooser->ranks);
        starve.after = some_event(chooser, 9);
        starve.for_ns = 10 * starve.amount;
        add(chooser, starve);
    }
    if (!below(chooser, 6)) {
        struct fault stall = fault_default(FAULT_STALL);
        stall.rank = below(chooser, chooser->ranks);
        stall.after = some_event(chooser, 11);
        stall.for_ns = ONE_OF(chooser, 300000000, 1500000000, 3000000000, 8000000000);
        add(chooser, stall);
    }
}

/* A fault for each trait, so that shrinking finds the one that matters. Hosts often differ. */
static void choose_device(struct chooser *chooser)
{
    for (uint64_t left = ONE_OF(chooser, 0, 1, 1, 2, 3, 5); left; left--) {
        struct fault odd = fault_default(FAULT_ODD);
        odd.amount = below(chooser, ODD_ROUTED);
        if (below(chooser, 2))
            odd.rank = below(chooser, chooser->ranks);
        add(chooser, odd);
    }
    struct fault ethernet = fault_default(FAULT_ODD);
    ethernet.amount = ODD_ETHERNET;
    if (!below(chooser, 3))
        add(chooser, ethernet);
    if (!below(chooser, 4))
        add(chooser, fault_default(FAULT_NOTICE));
}

static void choose_socket(struct chooser *chooser)
{
    for (enum fault_kind kind = FAULT_SHORT; kind <= FAULT_INTERRUPT; kind++) {
        struct fault fault = fault_default(kind);
        fault.percent = ONE_OF(chooser, 10, 50, 90);
        if (!below(chooser, 3))
            add(chooser, fault);
    }
}

void fault_list_choose(struct fault_list *list, uint64_t seed, int ranks, int rails)
{
    static void (*const choose[FAULT_RANDOM_WORDS])(struct chooser *) = {
        choose_survivable, choose_rail, choose_fatal, choose_load, choose_device, choose_socket};
    for (size_t i = 0; i < FAULT_RANDOM_WORDS; i++) {
        uint64_t mixed = seed;
        struct chooser chooser = {fault_draw(&mixed) + i, ranks > 0 ? ranks : 1,
                                  rails > 0 ? rails : 1, list};
        if (list->random[i])
            choose[i](&chooser);
        list->random[i] = false;
    }
}
