#include "conformance/native/rig.h"

#include "common/random.h"

#define RY_DEVICE_C
#define RY_DEVICE_PAUSE() rank_idle(rank_current())
#include "core/include/railyard_device.h"

#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    UPDATES = 200,
};

static uint64_t model_update(char *word, size_t width, ry_atomic_op op, uint64_t operand,
                             uint64_t compare)
{
    uint64_t old = 0;
    memcpy(&old, word, width);
    const uint64_t results[] = {
        [RY_ATOMIC_ADD] = old + operand,
        [RY_ATOMIC_SWAP] = operand,
        [RY_ATOMIC_COMPARE_SWAP] = old == compare ? operand : old,
        [RY_ATOMIC_AND] = old & operand,
        [RY_ATOMIC_OR] = old | operand,
        [RY_ATOMIC_XOR] = old ^ operand,
    };
    memcpy(word, &results[op], width);
    return old;
}

/* Atomics of both widths among large puts and signals, with no wait between them. */
NATIVE_CASE(atomics_in_order)
{
    bool on_device = rig->trial->check->variant;
    if (on_device && !(rig->info.capabilities & RY_CAN_DEVICE_MEMORY && rank_has_device(rig->rank)))
        rank_skip(rig->rank, "there is no GPU");
    ry_window *window =
        rig_window(rig, (on_device ? rig_device_buffer : rig_buffer)(rig, LARGE, 1), LARGE);
    char *model = rig_buffer(rig, LARGE, 1);
    uint64_t *expected = rig_zeroed(rig, (size_t)UPDATES * WORD),
             *got = rig_zeroed(rig, (size_t)UPDATES * WORD);
    struct random random = random_seeded(rank_seed(rig->rank), rig->me);
    int peer = !rig->me;
    for (int i = 0; i < UPDATES; i++) {
        size_t width = random_chance(&random, 0.5) ? WORD : WORD / 2;
        size_t at = LARGE - width * (1 + random_below(&random, 4));
        uint64_t mask = UINT64_MAX >> (64 - 8 * width), compare = 0;
        uint64_t operand = random_below(&random, UINT64_MAX) & mask;
        ry_atomic_op op = (ry_atomic_op)random_below(&random, RY_ATOMIC_XOR + 1);
        if (i % 50 == 25) {
            MUST(put(rig->comm, rig_buffer(rig, LARGE, i), LARGE, window, peer, 0, NULL, NULL));
            payload_fill(model, LARGE, i, 0);
        } else if (i % 10 == 0) {
            MUST(signal(rig->comm, window, peer, LARGE - WORD, i, NULL, NULL));
            model_update(model + LARGE - WORD, WORD, RY_ATOMIC_ADD, i, 0);
        }
        if (random_chance(&random, 0.5))
            memcpy(&compare, model + at, width);
        void *previous = i % 7 ? &got[i] : NULL;
        uint64_t old = model_update(model + at, width, op, operand, compare);
        expected[i] = previous ? old : 0;
        if (width == WORD)
            MUST(atomic64(rig->comm, op, operand, compare, previous, window, peer, at, NULL, NULL));
        else
            MUST(atomic32(rig->comm, op, operand, compare, previous, window, peer, at, NULL, NULL));
    }
    MUST(flush(rig->comm, peer, BLOCKING, NULL));
    for (int i = 0; i < UPDATES; i++)
        REQUIRE(got[i] == expected[i], "an atomic sees the accesses before it and none after",
                "atomic %d saw %#llx, not %#llx", i, (unsigned long long)got[i],
                (unsigned long long)expected[i]);
    EXPECT(RY_INVALID, atomic64(rig->comm, RY_ATOMIC_ADD, 1, 0, NULL, window, peer, 4, NULL, NULL));
    EXPECT(RY_INVALID,
           atomic32(rig->comm, (ry_atomic_op)256, 1, 0, NULL, window, peer, 0, NULL, NULL));
    EXPECT(RY_OUT_OF_RANGE,
           atomic32(rig->comm, RY_ATOMIC_ADD, 1, 0, NULL, window, peer, LARGE, NULL, NULL));
}

/* Every ticket from rank 0's counter must be drawn once. */
NATIVE_CASE(drawn_tickets)
{
    uint64_t *counter = rig_zeroed(rig, WORD), *tickets = rig_zeroed(rig, (size_t)UPDATES * WORD);
    ry_window *window = rig_window(rig, counter, WORD);
    for (int i = 0; i < UPDATES; i++) {
        /* In turn: whichever rail the records take is lost under them. */
        if (rig->me == 0 && i == 20 && rig->info.rails > 1)
            for (uint64_t rail = 0; rail + 1 < rig->info.rails; rail++)
                rank_inject(rig->rank, phrase("rail-down:rank=0:rail=%d:after=%d", (int)rail,
                                              10 + 30 * (int)rail)
                                           .text);
        MUST(atomic64(rig->comm, RY_ATOMIC_ADD, 1, 0, &tickets[i], window, 0, 0,
                      i % 4 ? NULL : BLOCKING, NULL));
    }
    MUST(flush(rig->comm, 0, BLOCKING, NULL));
    size_t total = (size_t)rig->ranks * UPDATES;
    uint64_t *all = rig_zeroed(rig, total * WORD);
    bool *drawn = rig_zeroed(rig, total);
    MUST(all_gather(rig->comm, tickets, all, (size_t)UPDATES * WORD, BLOCKING, NULL));
    for (size_t i = 0; i < total; i++) {
        REQUIRE(all[i] < total && !drawn[all[i]], "each fetch-and-add takes effect once",
                "ticket %llu of %zu was drawn twice, or is no ticket", (unsigned long long)all[i],
                total);
        drawn[all[i]] = true;
    }
}

#define DEVICE(wanted, call)                                                                       \
    rig_expect(rig, wanted, (ry_result)ry_device_##call, "ry_device_" #call)

NATIVE_CASE(kernel_atomics)
{
    uint64_t *words = rig_zeroed(rig, 2 * (size_t)WORD), wide[2] = {0};
    uint32_t window = rig->ry.window_id(rig_window(rig, words, 2 * (size_t)WORD)),
             narrow[2] = {1, 1};
    const uint64_t large = UINT64_C(1) << 40;
    if (rig->me == 1) {
        rig_hear(rig, 0);
        rank_die(rig->rank);
    }
    ry_queue *queue;
    MUST(queue_create(rig->context, 2, &queue));
    DEVICE(RY_OK, atomic64(queue, RY_DEVICE_ADD, large, 0, NULL, window, 1, 0));
    DEVICE(RY_OK, atomic64(queue, RY_DEVICE_COMPARE_SWAP, 7, large, &wide[0], window, 1, 0));
    DEVICE(RY_OK, atomic64(queue, RY_DEVICE_OR, 0, 0, &wide[1], window, 1, 0));
    DEVICE(RY_OK, atomic32(queue, RY_DEVICE_SWAP, UINT32_MAX, 0, NULL, window, 1, WORD));
    DEVICE(RY_OK, atomic32(queue, RY_DEVICE_ADD, 1, 0, &narrow[0], window, 1, WORD));
    DEVICE(RY_OK, atomic32(queue, RY_DEVICE_XOR, 0, 0, &narrow[1], window, 1, WORD + 4));
    DEVICE(RY_OK, flush(queue, 1, -1));
    REQUIRE(wide[0] == large && wide[1] == 7 && narrow[0] == UINT32_MAX && narrow[1] == 0,
            "a kernel's atomics give 2^40, 7, 2^32 - 1 and 0", "they give %llu, %llu, %u and %u",
            (unsigned long long)wide[0], (unsigned long long)wide[1], narrow[0], narrow[1]);
    REQUIRE(ry_device_lost_rank(queue) == -1, "no rank is lost yet", "one is");
    rig_tell(rig, 1, 0);
    while (ry_device_wait(queue, words, 1, 0) == RY_DEVICE_TIMED_OUT) {
        rank_waiting(rig->rank, 1, "its loss to be noticed");
        rank_sleep(rig->rank, 10 * MILLISECOND);
    }
    REQUIRE(ry_device_lost_rank(queue) == 1, "the kernel learns that rank 1 is lost",
            "it is told %d", ry_device_lost_rank(queue));
    MUST(queue_destroy(queue, RY_FOREVER));
}

static const struct rule rules[] = {
    {"ATOM-1", RULE_MUST, "an atomic gives the old value, in order",
     "Add, swap, compare-and-swap, and, or and xor work on 32 and 64 bits, in host and GPU memory "
     "and "
     "from a kernel. Each keeps its place among the accesses that it overlaps."},
    {"ATOM-2", RULE_MUST, "an atomic takes effect exactly once",
     "That holds when many ranks contend for a word, and when rails fail under them."},
    {0},
};

static const struct check_case cases[] = {
    {"ATOM-1", "atomics-in-order",
     "Mixes every atomic with large puts and signals to the same words.", atomics_in_order, STORMY},
    {"ATOM-1", "atomics-on-gpu", "The same in a window of GPU memory.", atomics_in_order, STORMY,
     .variant = 1},
    {"ATOM-1", "kernel-atomics",
     "Posts atomics through a device queue, which then names a lost rank.", kernel_atomics, STORMY},
    {"ATOM-2", "drawn-tickets", "Three ranks fetch and add while all rails but one fail.",
     drawn_tickets, .flags = CASE_SEEDED, .faults = "reorder,delay,eagain", .ranks = 3},
    {0},
};

CHECK_TOPIC(.order = 111, .title = "Native API: atomics", .native = true, .rules = rules,
            .cases = cases);
