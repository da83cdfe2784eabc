#include "conformance/native/rig.h"

#include "common/random.h"
#include "sim/platform/platform.h"

#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    SEVERAL_PARTS = (2 << 20) + 1000, /* of those that a staged access goes in */
};

#define PAUSE (3 * SECOND)

static void need_direct_access(struct rig *rig)
{
    if (!(rig->info.capabilities & RY_CAN_DIRECT_ACCESS))
        rank_skip(rig->rank, "on %s the target applies each access", rig->info.provider);
}

static enum rank_memory memory_of(struct rig *rig)
{
    if (rig->trial->check->variant && !(rig->info.capabilities & RY_CAN_DEVICE_DIRECT))
        rank_skip(rig->rank, "the NICs do not reach GPU memory");
    return rig->trial->check->variant ? RANK_DEVICE : RANK_HOST;
}

static char *buffer_in(struct rig *rig, enum rank_memory kind, size_t size, uint64_t key)
{
    return kind == RANK_DEVICE ? rig_device_buffer(rig, size, key) : rig_buffer(rig, size, key);
}

/* As a kernel that is already running sees it. */
static void shows(struct rig *rig, enum rank_memory kind, const char *buffer, size_t size,
                  uint64_t key, const char *what)
{
    char *seen = rig_zeroed(rig, size);
    rank_peek(rig->rank, kind, seen, buffer, size);
    rig_holds(rig, seen, size, key, what);
}

static void put_and_get(struct rig *rig, ry_window *window, size_t size, const ry_options *options)
{
    enum rank_memory kind = memory_of(rig);
    char *back = buffer_in(rig, kind, size, UNTOUCHED);
    MUST(put(rig->comm, buffer_in(rig, kind, size, size), size, window, 1, 0, options, NULL));
    MUST(fence(rig->comm, 1));
    MUST(get(rig->comm, back, size, window, 1, 0, options, NULL));
    MUST(flush(rig->comm, 1, BLOCKING, NULL));
    shows(rig, kind, back, size, size, "what was put and got");
}

/* Such puts may be combined. Now and then one is left for later, which breaks the run. */
static void put_in_pieces(struct rig *rig, ry_window *window)
{
    enum {
        PIECE = 24,
        PIECES = 1500,
        GAP = 700,
    };
    const size_t size = (size_t)PIECES * PIECE;
    char *source = rig_buffer(rig, size, 1), *back = rig_zeroed(rig, size);
    for (int later = 0; later < 2; later++)
        for (size_t i = 0; i < PIECES; i++)
            if ((i % GAP == 2) == later)
                MUST(put(rig->comm, source + i * PIECE, PIECE, window, 1, i * PIECE, UNORDERED,
                         NULL));
    MUST(fence(rig->comm, 1));
    MUST(get(rig->comm, back, size, window, 1, 0, BLOCKING, NULL));
    rig_holds(rig, back, size, 1, "what was put in small pieces");
}

NATIVE_CASE(stopped_target)
{
    static const size_t sizes[] = {1, WORD, 5000, 9000, LARGE};
    need_direct_access(rig);
    enum rank_memory kind = memory_of(rig);
    char *memory = buffer_in(rig, kind, SEVERAL_PARTS, UNTOUCHED);
    ry_window *window = rig_window(rig, memory, SEVERAL_PARTS);
    rig_meet(rig);
    if (rig->me == 1) {
        rank_pause(rig->rank, PAUSE);
        rig_hear_idle(rig, 0);
        shows(rig, kind, memory, SEVERAL_PARTS, SEVERAL_PARTS, "the window");
        return;
    }
    uint64_t start = rank_now_ns(rig->rank);
    rank_sleep(rig->rank, PAUSE / 10);
    const ry_options *timed = RY_OPTIONS(.flags = RY_BLOCKING, .timeout_ns = PAUSE);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        put_and_get(rig, window, sizes[i], i % 2 ? NULL : UNORDERED);
    put_in_pieces(rig, window);
    put_and_get(rig, window, SEVERAL_PARTS, timed);
    uint64_t taken = rank_now_ns(rig->rank) - start;
    REQUIRE(taken < PAUSE * 9 / 10, "puts and gets finish while their target is stopped",
            "they took %s, until it went on", duration_text((double)taken).text);
    rig_tell(rig, 1, 0);
}

NATIVE_CASE(signals_into_gpu)
{
    enum {
        PUTS = 6
    };
    need_direct_access(rig);
    enum rank_memory kind = memory_of(rig);
    char *memory = buffer_in(rig, kind, (size_t)PUTS * LARGE, UNTOUCHED);
    ry_window *window = rig_window(rig, memory, (size_t)PUTS * LARGE);
    ry_window *signals = rig_window(rig, rig_zeroed(rig, WORD), WORD);
    for (size_t i = 0; i < PUTS; i++) {
        size_t size = i % 3 == 2 ? SMALL : LARGE >> 2 * (i % 3);
        if (rig->me == 0) {
            MUST(put(rig->comm, rig_buffer(rig, size, i), size, window, 1, i * LARGE,
                     RY_OPTIONS(.signal_window = signals, .signal_add = 1), NULL));
        } else {
            MUST(signal_wait(rig->comm, signals, 0, i + 1, RY_FOREVER, NULL));
            shows(rig, kind, memory + i * LARGE, size, i, "a put whose signal has come");
        }
    }
}

/* Few places, so that most accesses overlap one that went the other way. */
NATIVE_CASE(records_and_direct)
{
    enum {
        WINDOWS = 6,
        PLACES = 8,
        SPACING = 8 * WORD,
    };
    ry_window *windows[WINDOWS];
    for (size_t i = 0; i < WINDOWS; i++)
        windows[i] =
            rig_window(rig, rig_zeroed(rig, (size_t)PLACES * SPACING), (size_t)PLACES * SPACING);
    if (rig->me != 0)
        return;
    struct random random = random_seeded(rank_seed(rig->rank), 0);
    uint64_t count = rig->trial->messages, model[WINDOWS][PLACES] = {0};
    uint64_t *words = rig_zeroed(rig, count * WORD), *wanted = rig_zeroed(rig, count * WORD);
    for (uint64_t i = 0; i < count; i++) {
        size_t which = random_below(&random, i < count / 2 ? 1 : WINDOWS);
        size_t place = random_below(&random, PLACES), offset = place * SPACING;
        ry_window *window = windows[which];
        uint64_t *word = &model[which][place], choice = random_below(&random, 5);
        if (choice == 0) {
            *word = words[i] = wanted[i] = i << 20;
            MUST(put(rig->comm, &words[i], WORD, window, 1, offset, NULL, NULL));
        } else if (choice == 1) {
            *word += 1;
            MUST(signal(rig->comm, window, 1, offset, 1, NULL, NULL));
        } else if (choice == 2) {
            wanted[i] = (*word)++;
            MUST(
                atomic64(rig->comm, RY_ATOMIC_ADD, 1, 0, &words[i], window, 1, offset, NULL, NULL));
        } else {
            wanted[i] = *word;
            MUST(fence(rig->comm, choice == 3 ? 0 : 1));
            MUST(get(rig->comm, &words[i], WORD, window, 1, offset, choice == 3 ? NULL : UNORDERED,
                     NULL));
            MUST(fence(rig->comm, choice == 3 ? 0 : 1));
        }
    }
    MUST(flush(rig->comm, 1, BLOCKING, NULL));
    for (uint64_t i = 0; i < count; i++)
        REQUIRE(words[i] == wanted[i], "an access sees the puts, signals and atomics before it",
                "access %llu saw %#llx, not %#llx", (unsigned long long)i,
                (unsigned long long)words[i], (unsigned long long)wanted[i]);
}

/* The first put's bytes come out of the failed rail long after the second has replaced them. */
NATIVE_CASE(late_write)
{
    static const char *const faults[] = {"rail-late:rank=0:rail=1:for=6s",
                                         "rail-down:rank=1:rail=0:for=6s",
                                         "rail-silent:rank=0:rail=1:for=6s",
                                         "nic-gone:rank=1:rail=1:for=6s", "lose:rank=0:call=write"};
    if (rig->info.rails < 2)
        rank_skip(rig->rank, "there is one rail");
    need_direct_access(rig);
    char *memory = rig_zeroed(rig, LARGE), *back = rig_zeroed(rig, LARGE);
    ry_window *window = rig_window(rig, memory, LARGE);
    if (rig->me == 1) {
        while (rank_try_receive(rig->rank, 0, back, 1) < 0) {
            rank_advanced(rig->rank);
            rank_sleep(rig->rank, 100 * MILLISECOND);
        }
        rank_pause(rig->rank, PAUSE);
        return;
    }
    rank_inject(rig->rank, faults[(rank_seed(rig->rank) - 1) % COUNT_OF(faults)]);
    for (int key = 1; key <= 2; key++)
        MUST(put(rig->comm, rig_buffer(rig, LARGE, key), LARGE, window, 1, 0, BLOCKING, NULL));
    for (int i = 0; i < 4; i++) {
        MUST(get(rig->comm, back, LARGE, window, 1, 0, BLOCKING, NULL));
        rig_holds(rig, back, LARGE, 2, "the window, after a rail failed under a put,");
        rank_sleep(rig->rank, 4 * SECOND);
    }
    rank_send(rig->rank, 1, back, 1);
    rank_sleep(rig->rank, PAUSE / 10);
    MUST(get(rig->comm, back, LARGE, window, 1, 0,
             RY_OPTIONS(.flags = RY_BLOCKING, .timeout_ns = PAUSE / 2), NULL));
}

NATIVE_CASE(closed_midway)
{
    need_direct_access(rig);
    char *memory = rig_buffer(rig, SEVERAL_PARTS, rig->me == 0 ? 1 : UNTOUCHED);
    ry_window *window = rig_window(rig, memory, SEVERAL_PARTS);
    if (rig->me == 0) {
        ry_request *put;
        rank_inject(rig->rank, "slow-rail:rail=0:factor=100");
        MUST(put(rig->comm, memory, SEVERAL_PARTS, window, 1, 0, NULL, &put));
        rig_tell(rig, 1, 0);
        rig_finish(rig, put, RY_OK);
        return;
    }
    rig_hear(rig, 0);
    if (rig->trial->check->variant) {
        MUST(context_destroy(rig->context));
        rig->context = NULL;
        rig->comm = NULL;
    } else {
        MUST(window_destroy(window, RY_FOREVER));
    }
    rig_holds(rig, memory, SEVERAL_PARTS, 1, "a put that had begun before the close");
}

/* Peers that do not answer cannot keep a window open. */
NATIVE_CASE(closed_unanswered)
{
    char *memory = rig_buffer(rig, LARGE, rig->me == 0 ? 1 : UNTOUCHED);
    ry_memory *heap;
    MUST(memory_register(rig->context, memory, LARGE, &heap));
    ry_window *window = rig_window(rig, memory, LARGE);
    ry_window *inside = rig_window(rig, memory + LARGE - WORD, WORD);
    rig_meet(rig);
    if (rig->me == 0) {
        rank_pause(rig->rank, PAUSE);
        EXPECT(RY_CLOSED, put(rig->comm, memory, LARGE, window, 1, 0, BLOCKING, NULL));
        MUST(get(rig->comm, memory, WORD, inside, 1, 0, BLOCKING, NULL));
        rig_tell(rig, 1, 0);
        return;
    }
    rank_sleep(rig->rank, PAUSE / 10);
    uint64_t start = rank_now_ns(rig->rank);
    MUST(window_destroy(window, RY_FOREVER));
    uint64_t taken = rank_now_ns(rig->rank) - start;
    REQUIRE(taken < PAUSE / 2, "a window closes although a peer is stopped", "it took %s",
            duration_text((double)taken).text);
    rig_hear(rig, 0);
    rig_holds(rig, memory, LARGE, UNTOUCHED, "the closed window");
}

NATIVE_CASE(direct_speed)
{
    enum {
        GETS = 20,
        PUTS = 16,
        PUT_SIZE = 2 << 20,
    };
    need_direct_access(rig);
    const struct platform *platform = rig->trial->platform;
    char *memory = rig_zeroed(rig, (size_t)PUTS * PUT_SIZE);
    ry_window *window = rig_window(rig, memory, (size_t)PUTS * PUT_SIZE);
    if (rig->me == 1) {
        rank_pause(rig->rank, PAUSE);
        return;
    }
    uint64_t word, start = 0;
    for (int i = -(int)rig->info.rails; i < GETS; i++) {
        start = i ? start : rank_now_ns(rig->rank);
        MUST(get(rig->comm, &word, WORD, window, 1, 0, BLOCKING, NULL));
    }
    double trips = (double)(rank_now_ns(rig->rank) - start) / GETS / (2e3 * platform->latency_us);
    start = rank_now_ns(rig->rank);
    for (size_t i = 0; i < PUTS; i++)
        MUST(put(rig->comm, memory, PUT_SIZE, window, 1, i * PUT_SIZE, NULL, NULL));
    MUST(flush(rig->comm, 1, BLOCKING, NULL));
    double taken = (double)(rank_now_ns(rig->rank) - start);
    double ideal = 8.0 * PUTS * PUT_SIZE / (platform->nic_gbps * (double)rig->info.rails);
    double share = ideal / taken;
    rank_note(rig->rank,
              "in simulated time a get takes %.2f round trips, and 32 MiB of puts use %.1f%% of %d "
              "rails",
              trips, 100 * share, (int)rig->info.rails);
    REQUIRE(trips <= 1.2 && ideal >= 0.95 * (taken - 2e3 * platform->latency_us),
            "at most 1.2 round trips, and after one of them 95% of the rails", "%.2f, and %.1f%%",
            trips, 100 * share);
}

static const struct rule rules[] = {
    {"RMA-9", RULE_MUST, "direct access needs nothing of its target",
     "With `RY_CAN_DIRECT_ACCESS`, puts, gets, fences and flushes finish while all threads of the "
     "target are stopped, in about the time that the network takes."},
    {"RMA-10", RULE_MUST, "a failed put does not come back",
     "When a rail fails under a put, no byte of it lands after a later put to the same place. "
     "Direct access then goes on."},
    {0},
};

/* Other faults may well need the target, or outlast its pause. */
#define TIMED .flags = CASE_NO_FAULTS, .faults = "reorder,delay,eagain"

static const struct check_case cases[] = {
    {"RMA-9", "stopped-target", "Puts and gets of many sizes, with the target frozen.",
     stopped_target, TIMED},
    {"RMA-9", "stopped-target-on-gpu", "The same between GPUs.", stopped_target, TIMED,
     .variant = 1},
    {"RMA-9", "direct-speed", "Compares gets with the round trip, and puts with the rails.",
     direct_speed, .flags = CASE_SIMULATED | CASE_NO_FAULTS},
    {"RMA-10", "late-write", "Fails a rail under a put, in the way that the seed picks.",
     late_write, .flags = CASE_SIMULATED | CASE_SEEDED},
    {"RMA-4", "records-and-direct", "Mixes puts, gets, signals and atomics on a few words.",
     records_and_direct, STORMY, .messages = 300},
    {"RMA-7", "closed-midway", "Closes a window while a slow put is on its way.", closed_midway,
     .flags = CASE_SIMULATED | CASE_NO_FAULTS},
    {"RMA-7", "context-closed-midway", "The same with the window's context.", closed_midway,
     .flags = CASE_SIMULATED | CASE_NO_FAULTS, .variant = 1},
    {"RMA-7", "closed-unanswered", "Closes a window while its peer is frozen, which then puts.",
     closed_unanswered, .flags = CASE_SIMULATED | CASE_NO_FAULTS},
    {"SIG-1", "signals-into-gpu", "Looks at GPU memory as each of a run of signals comes.",
     signals_into_gpu, .flags = CASE_SEEDED, .variant = 1},
    {0},
};

CHECK_TOPIC(.order = 113, .title = "Native API: direct access", .native = true, .rules = rules,
            .cases = cases);
