#include "conformance/native/rig.h"

#include "common/random.h"

#include <string.h>

NATIVE_CASE(ranges)
{
    size_t mine = rig->me == 0 ? 0 : LARGE;
    char *memory = rig_buffer(rig, mine, UNTOUCHED), *buffer = rig_buffer(rig, LARGE + 1, 1);
    ry_window *window = rig_window(rig, mine ? memory : NULL, mine);
    if (rig->me == 0) {
        size_t length = rig->ry.window_length(window, 1);
        REQUIRE(length == LARGE, "a peer's window has its length", "it has %zu B", length);
        EXPECT(RY_OUT_OF_RANGE, put(rig->comm, buffer, LARGE + 1, window, 1, 0, NULL, NULL));
        rig_expect_error(rig, "rank 1");
        EXPECT(RY_OUT_OF_RANGE, put(rig->comm, buffer, 1, window, 1, LARGE, UNORDERED, NULL));
        EXPECT(RY_OUT_OF_RANGE, get(rig->comm, buffer, 2, window, 1, SIZE_MAX, NULL, NULL));
        EXPECT(RY_OUT_OF_RANGE, get(rig->comm, buffer, 1, window, 0, 0, NULL, NULL));
        EXPECT(RY_OUT_OF_RANGE, signal(rig->comm, window, 1, LARGE, 1, NULL, NULL));
        EXPECT(RY_INVALID, put(rig->comm, buffer, 1, window, 2, 0, NULL, NULL));
        MUST(put(rig->comm, NULL, 0, window, 1, LARGE, BLOCKING, NULL));
        MUST(get(rig->comm, NULL, 0, window, 0, 0, BLOCKING, NULL));
        MUST(put(rig->comm, buffer, SMALL, window, 1, LARGE - SMALL, BLOCKING, NULL));
    }
    rig_meet(rig);
    if (rig->me == 1) {
        rig_holds(rig, memory, LARGE - SMALL, UNTOUCHED, "the window before the put");
        rig_holds(rig, memory + LARGE - SMALL, SMALL, 1, "the end of the window");
    }
}

/* Passes one payload through every pairing of local and remote, without waiting in between. */
static void copy_around(struct rig *rig, ry_window *window, size_t size)
{
    char *result = rig_zeroed(rig, size);
    const ry_place places[] = {
        {.address = rig_buffer(rig, size, size)},
        {.address = rig_zeroed(rig, size)},
        {window, 1, 0, NULL},
        {window, 2, LARGE, NULL},
        {window, 2, 0, NULL},
        {window, 0, 0, NULL},
        {.address = result},
    };
    for (size_t i = 1; i < COUNT_OF(places); i++) {
        bool waits = i == 1 || i == COUNT_OF(places) - 1;
        MUST(copy(rig->comm, &places[i], &places[i - 1], size, waits ? BLOCKING : NULL, NULL));
    }
    MUST(flush(rig->comm, RY_ALL_PEERS, BLOCKING, NULL));
    rig_holds(rig, result, size, size, "the last of the copies");
}

NATIVE_CASE(copies)
{
    char *memory = rig_zeroed(rig, 2 * LARGE);
    ry_window *window = rig_window(rig, memory, 2 * LARGE);
    if (rig->me == 0) {
        copy_around(rig, window, SMALL);
        copy_around(rig, window, LARGE);
    }
    rig_meet(rig);
    rig_holds(rig, memory, LARGE, LARGE, "the window");
}

/* The target stops driving as soon as it hears, so what it sees was there already. */
static void watch_window(struct rig *rig, const char *memory, size_t size, uint64_t key)
{
    rig_hear(rig, 0);
    rig_holds(rig, memory, size, key, "the window, once the put is said to be visible,");
    rig_tell(rig, 0, 0);
}

static void put_visibly(struct rig *rig, ry_window *window, size_t size, int way)
{
    ry_request *request;
    char *source = rig_buffer(rig, size, way), *back = rig_zeroed(rig, size);
    MUST(put(rig->comm, source, size, window, 1, 0, way ? NULL : BLOCKING, &request));
    rig_finish(rig, request, RY_OK);
    memset(source, 0, size);
    if (way)
        MUST(flush(rig->comm, way == 1 ? 1 : RY_ALL_PEERS, BLOCKING, NULL));
    rig_tell(rig, 1, 0);
    rig_hear(rig, 1);
    MUST(get(rig->comm, back, size, window, 1, 0, NULL, &request));
    rig_finish(rig, request, RY_OK);
    rig_holds(rig, back, size, way, "the finished get");
}

NATIVE_CASE(visibility)
{
    static const size_t sizes[] = {8, 5000, LARGE};
    char *memory = rig_zeroed(rig, LARGE);
    ry_window *window = rig_window(rig, memory, LARGE);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (int way = 0; way < 3; way++) {
            if (rig->me == 0)
                put_visibly(rig, window, sizes[i], way);
            else
                watch_window(rig, memory, sizes[i], way);
        }
    }
}

enum {
    ARENA = 200 * 1000
};

struct expectation {
    char *got, *wanted;
    size_t size;
};

/* Overlapping accesses with no wait between them, beside a copy that takes them one by one. */
NATIVE_CASE(issue_order)
{
    ry_window *window = rig_window(rig, rig_zeroed(rig, ARENA), ARENA);
    if (rig->me != 0)
        return;
    struct random random = random_seeded(rank_seed(rig->rank), 0);
    uint64_t count = rig->trial->messages;
    char *model = rig_zeroed(rig, ARENA);
    struct expectation *gets = rig_zeroed(rig, count * sizeof *gets);
    for (uint64_t i = 0; i < count; i++) {
        size_t size = random_between(&random, 1, random_chance(&random, 0.5) ? ARENA : 4000);
        size_t offset = random_between(&random, 0, ARENA - size);
        char *buffer = rig_buffer(rig, size, i);
        if (random_chance(&random, 0.6)) {
            memcpy(model + offset, buffer, size);
            MUST(put(rig->comm, buffer, size, window, 1, offset, NULL, NULL));
        } else {
            gets[i] = (struct expectation){buffer, rig_zeroed(rig, size), size};
            memcpy(gets[i].wanted, model + offset, size);
            MUST(get(rig->comm, buffer, size, window, 1, offset, NULL, NULL));
        }
    }
    MUST(flush(rig->comm, 1, BLOCKING, NULL));
    for (uint64_t i = 0; i < count; i++)
        REQUIRE(!gets[i].size || !memcmp(gets[i].got, gets[i].wanted, gets[i].size),
                "a get sees the puts before it and none after",
                "access %llu, a get of %zu B, saw other bytes", (unsigned long long)i,
                gets[i].size);
}

NATIVE_CASE(fences)
{
    enum {
        WORDS = 1500,
        STRIDE = LARGE / WORDS /* so that every stripe has some */
    };
    ry_window *window = rig_window(rig, rig_zeroed(rig, LARGE), LARGE);
    uint64_t *words = rig_buffer(rig, WORDS * 8, 2), *back = rig_zeroed(rig, WORDS * 8);
    if (rig->me == 0) {
        MUST(put(rig->comm, rig_buffer(rig, LARGE, 1), LARGE, window, 1, 0, UNORDERED, NULL));
        MUST(fence(rig->comm, 1));
        for (size_t i = 0; i < WORDS; i++)
            MUST(put(rig->comm, &words[i], 8, window, 1, i * STRIDE, UNORDERED, NULL));
        MUST(fence(rig->comm, RY_ALL_PEERS));
    }
    rank_barrier(rig->rank); /* the fences did not wait for the idle target */
    if (rig->me != 0)
        return;
    for (size_t i = 0; i < WORDS; i++)
        MUST(get(rig->comm, &back[i], 8, window, 1, i * STRIDE, UNORDERED, NULL));
    MUST(flush(rig->comm, 1, BLOCKING, NULL));
    rig_holds(rig, back, WORDS * 8, 2, "what was got after the second fence");
    char *whole = rig_zeroed(rig, LARGE);
    MUST(get(rig->comm, whole, LARGE, window, 1, 0, BLOCKING, NULL));
    for (size_t i = 0; i < WORDS; i++)
        memcpy(&back[i], whole + i * STRIDE, 8);
    rig_holds(rig, back, WORDS * 8, 2, "what was put after the first fence");
}

static void await_word(struct rig *rig, const uint64_t *word, uint64_t value)
{
    rank_waiting(rig->rank, 0, "put %llu", (unsigned long long)value);
    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != value)
        rig_drive(rig);
    rig_tell(rig, 0, 0);
}

NATIVE_CASE(not_held)
{
    static const uint64_t values[] = {0, 1, 2, 3, 4};
    uint64_t *word = rig_zeroed(rig, 8);
    ry_window *window = rig_window(rig, word, 8);
    ry_comm *other;
    MUST(comm_create(rig->context, &other));
    if (rig->me == 1) {
        await_word(rig, word, 3);
        await_word(rig, word, 4);
        return;
    }
    for (int i = 1; i <= 3; i++)
        MUST(put(other, &values[i], 8, window, 1, 0, NULL, NULL));
    rig_hear(rig, 1); /* never drives `other` */
    MUST(put(other, &values[4], 8, window, 1, 0, UNORDERED, NULL));
    MUST(progress(other));
    rig_hear(rig, 1);
}

static void access_late(struct rig *rig, ry_window *window)
{
    char *buffer = rig_buffer(rig, LARGE, UNTOUCHED), *source = rig_buffer(rig, LARGE, 1);
    EXPECT(RY_CLOSED, put(rig->comm, source, SMALL, window, 0, 0, BLOCKING, NULL));
    EXPECT(RY_CLOSED, get(rig->comm, buffer, SMALL, window, 0, 0, BLOCKING, NULL));
    EXPECT(RY_CLOSED, get(rig->comm, buffer, LARGE, window, 0, 0, BLOCKING, NULL));
    EXPECT(RY_CLOSED, signal(rig->comm, window, 0, 0, 1, BLOCKING, NULL));
    rig->ry.flush(rig->comm, 0, BLOCKING, NULL); /* repeats one of those failures */
    MUST(put(rig->comm, source, 8, window, 0, 0, UNORDERED, NULL));
    EXPECT(RY_CLOSED, flush(rig->comm, 0, BLOCKING, NULL));
    MUST(flush(rig->comm, 0, BLOCKING, NULL));
    rig_holds(rig, buffer, LARGE, UNTOUCHED, "the buffer of a late get");
}

static bool close_window_after(struct rig *rig, uint64_t delay_ns)
{
    char *memory = rig_buffer(rig, LARGE, rig->me == 0 ? UNTOUCHED : 1);
    ry_window *window = rig_window(rig, memory, LARGE);
    if (rig->me == 1) {
        rig_hear(rig, 0);
        rig_drive_for(rig, 500 * MICROSECOND); /* a direct put is in as soon as it has begun */
        ry_result result = rig->ry.put(rig->comm, memory, LARGE, window, 0, 0, BLOCKING, NULL);
        rig_expect(rig, result == RY_OK ? RY_OK : RY_CLOSED, result, "ry_put");
        rig_hear(rig, 0);
        access_late(rig, window);
        rig_tell(rig, 0, result == RY_OK);
        MUST(window_destroy(window, RY_FOREVER));
        EXPECT(RY_CLOSED, put(rig->comm, memory, SMALL, window, 0, 0, NULL, NULL));
        return false;
    }
    rig_tell(rig, 1, 0);
    rig_drive_for(rig, delay_ns);
    MUST(window_destroy(window, RY_FOREVER));
    bool written = payload_check(memory, LARGE, 1, 0) == LARGE;
    rig_tell(rig, 1, 0);
    bool succeeded = rig_hear(rig, 1);
    REQUIRE(succeeded == written, "a put succeeds if and only if it was in before the close",
            "it %s", succeeded ? "succeeded without" : "failed after all");
    rig_holds(rig, memory, LARGE, written ? 1 : UNTOUCHED, "the closed window");
    return written;
}

NATIVE_CASE(close_race)
{
    rig_race(rig, close_window_after, "closed before the put", "closed after it");
}

NATIVE_CASE(capabilities)
{
    if (rig->me == 0)
        rank_note(rig->rank, "by default the target %s drive, and local peers get %s",
                  rig->info.capabilities & RY_CAN_PASSIVE_TARGET ? "need not" : "must",
                  rig->info.capabilities & RY_CAN_PEER_POINTERS ? "pointers" : "no pointers");
}

static const struct rule rules[] = {
    {"RMA-1", RULE_MUST, "accesses stay inside windows",
     "An access names a window, a peer and an offset. The caller refuses one that leaves the "
     "window. An empty one succeeds."},
    {"RMA-2", RULE_MUST, "either side of a copy may be remote",
     "The source of a copy, its destination or both may be in a window on any rank."},
    {"RMA-3", RULE_MUST, "finished means landed, reusable or visible",
     "When a get finishes its data is there. When a put finishes its source may be reused. After "
     "a blocking put, or a flush of its peer or of all, the target sees the data."},
    {"RMA-4", RULE_MUST, "overlapping accesses keep their order",
     "Accesses of one communicator to the same bytes of a peer take effect in the order of "
     "posting, unless they are marked unordered."},
    {"RMA-5", RULE_MUST, "a fence orders unordered accesses",
     "Unordered accesses may be batched and reordered up to the next fence or flush. A fence puts "
     "earlier accesses to a peer before later ones, and does not block."},
    {"RMA-6", RULE_MUST, "ordered accesses are not held back",
     "Outside a group no ordered access waits for a batch to fill. Driving submits all that is "
     "held, unordered accesses too."},
    {"RMA-7", RULE_MUST, "a closed window is not touched",
     "An access that reaches a window after it was closed fails, and changes nothing."},
    {"RMA-8", RULE_UNSPECIFIED, "progress without the target, and direct pointers",
     "Open are the order of bytes within a put, the outcome of racing writers, whether accesses "
     "advance while the target does not drive, and pointers into the windows of local peers. "
     "`ry_context_info` answers the last two."},
    {0},
};

static const struct check_case cases[] = {
    {"RMA-1", "window-ranges", "Accesses at, just past and far past the end of unequal windows.",
     ranges, STORMY},
    {"RMA-2", "chained-copies", "Passes a payload through every pairing of local and remote.",
     copies, STORMY, .ranks = 3},
    {"RMA-3", "put-visibility", "Has the target look as soon as a blocking put or a flush returns.",
     visibility, STORMY},
    {"RMA-3", "put-visibility-by-records", "The same where the target applies each access.",
     visibility, STORMY, .environment = rig_by_records},
    {"RMA-4", "overlapping-accesses", "Compares seeded puts and gets with a sequential model.",
     issue_order, STORMY, .messages = 60},
    {"RMA-4", "overlapping-by-records", "The same where the target applies each access.",
     issue_order, STORMY, .messages = 60, .environment = rig_by_records},
    {"RMA-5", "fenced-batches", "Fences small unordered puts and gets from a large one.", fences,
     .flags = CASE_SEEDED, .faults = "reorder,delay,eagain,slow-rail:rail=0:factor=1000"},
    {"RMA-6", "puts-not-held", "Puts on a communicator that is then not driven.", not_held, STORMY},
    {"RMA-7", "close-against-put", "Moves a window's close across a put, and sees both orders.",
     close_race, STORMY},
    {"RMA-8", "one-sided-capabilities", "Reads the capabilities.", capabilities,
     .flags = CASE_NO_FAULTS},
    {0},
};

CHECK_TOPIC(.order = 104, .title = "Native API: one-sided access", .native = true, .rules = rules,
            .cases = cases);
