#include "conformance/native/rig.h"

#define RY_DEVICE_C
#define RY_DEVICE_PAUSE() rank_idle(rank_current())
#include "core/include/railyard_device.h"

enum {
    WORD = sizeof(uint64_t)
};

/* A window that starts with two signals. */
struct signalled {
    uint64_t first, second;
    char earlier[LARGE], own[LARGE];
};

#define OFFSET(member) offsetof(struct signalled, member)

static void check_when_signalled(struct rig *rig, ry_window *window, struct signalled *memory)
{
    MUST(signal_wait(rig->comm, window, OFFSET(first), 1, RY_FOREVER, NULL));
    rig_holds(rig, memory->earlier, LARGE, 1, "the put before the signal");
    MUST(signal_wait(rig->comm, window, OFFSET(second), 1, RY_FOREVER, NULL));
    rig_holds(rig, memory->own, LARGE, 2, "the signal's own payload");
}

static bool signal_after(struct rig *rig, uint64_t delay_ns)
{
    struct signalled *memory = rig_zeroed(rig, sizeof *memory);
    ry_window *window = rig_window(rig, memory, sizeof *memory);
    bool landed = false;
    if (rig->me == 1) {
        check_when_signalled(rig, window, memory);
    } else {
        ry_request *put;
        payload_fill(memory->earlier, LARGE, 1, 0);
        payload_fill(memory->own, LARGE, 2, 0);
        MUST(put(rig->comm, memory->earlier, LARGE, window, 1, OFFSET(earlier), NULL, &put));
        rig_drive_for(rig, delay_ns);
        landed = rig->ry.request_status(put, NULL) == RY_OK;
        MUST(signal(rig->comm, window, 1, OFFSET(first), 1, NULL, NULL));
        MUST(put(rig->comm, memory->own, LARGE, window, 1, OFFSET(own),
                 RY_OPTIONS(.flags = RY_BLOCKING, .signal_window = window,
                            .signal_offset = OFFSET(second), .signal_add = 1),
                 NULL));
        rig_finish(rig, put, RY_OK);
    }
    MUST(window_destroy(window, RY_FOREVER));
    return landed;
}

NATIVE_CASE(signal_race)
{
    rig_race(rig, signal_after, "signalled while stripes were in flight", "after they landed");
}

NATIVE_CASE(contended_signal)
{
    const uint64_t adds = rig->trial->messages, step = UINT64_C(1) << 33;
    const uint64_t total = adds * (step + 1) * rig->ranks, start = -(total / 2);
    uint64_t *word = rig_zeroed(rig, WORD), value;
    *word = start;
    ry_window *window = rig_window(rig, word, WORD);
    EXPECT(RY_TIMED_OUT, signal_wait(rig->comm, window, 0, start + total, 0, NULL));
    rig_meet(rig);
    for (uint64_t i = 0; i < adds; i++)
        MUST(signal(rig->comm, window, 0, 0, step + 1, NULL, NULL));
    for (int round = 0; rig->me == 0 && round < 2; round++) {
        MUST(signal_wait(rig->comm, window, 0, start + total, RY_FOREVER, &value));
        REQUIRE(value == start + total, "the signal has the exact sum, and keeps it",
                "it is off by %lld", (long long)(value - start - total));
        MUST(signal_wait(rig->comm, window, 0, start + 1, 0, NULL));
    }
}

NATIVE_CASE(counters)
{
    char *memory = rig_zeroed(rig, LARGE + SMALL), *source = rig_buffer(rig, LARGE, 1);
    ry_window *window = rig_window(rig, memory, LARGE + SMALL);
    if (rig->me == 1) {
        rig_hear(rig, 0);
        rig_take(rig, LARGE, 0, 0, 1);
        rig_hear(rig, 0);
        rig_holds(rig, memory, LARGE, 1, "a put whose source was reused once counted");
        rig_holds(rig, memory + LARGE, SMALL, 1, "an unordered put");
        return;
    }
    ry_counter *counter;
    MUST(counter_create(rig->context, &counter));
    const ry_options *counted = RY_OPTIONS(.counter = counter);
    MUST(send(rig->comm, source, LARGE, 1, 0, counted, NULL));
    EXPECT(RY_TIMED_OUT, counter_wait(rig->comm, counter, 1, RY_MILLISECONDS(1)));
    EXPECT(RY_MISUSE, counter_destroy(counter));
    rig_tell(rig, 1, 0);
    MUST(counter_wait(rig->comm, counter, 1, RY_FOREVER));
    MUST(put(rig->comm, source, LARGE, window, 1, 0, counted, NULL));
    MUST(put(rig->comm, source, SMALL, window, 1, LARGE,
             RY_OPTIONS(.flags = RY_UNORDERED, .counter = counter), NULL));
    MUST(counter_wait(rig->comm, counter, 3, RY_FOREVER));
    payload_fill(source, LARGE, UNTOUCHED, 0);

    MUST(counter_set(counter, 0));
    char *back = rig_zeroed(rig, LARGE);
    MUST(get(rig->comm, back, LARGE, window, 1, 0, counted, NULL));
    MUST(counter_wait(rig->comm, counter, 1, RY_FOREVER));
    rig_holds(rig, back, LARGE, 1, "a counted get");
    MUST(flush(rig->comm, 1, BLOCKING, NULL));
    uint64_t count = rig->ry.counter_read(counter);
    REQUIRE(count == 1, "one operation since the reset counts once", "the counter is %llu",
            (unsigned long long)count);
    MUST(counter_destroy(counter));
    rig_tell(rig, 1, 0);
}

static void enter_early(struct rig *rig, int late)
{
    ry_request *barrier;
    MUST(barrier(rig->comm, NULL, &barrier));
    EXPECT(RY_TIMED_OUT, wait(rig->comm, barrier, RY_MILLISECONDS(3), NULL));
    rig_tell(rig, late, 0);
    rig_finish(rig, barrier, RY_OK);
}

NATIVE_CASE(barriers)
{
    char *memory = rig_zeroed(rig, LARGE), *source = rig_zeroed(rig, LARGE);
    ry_window *window = rig_window(rig, memory, LARGE);
    for (int round = 0; round < 6; round++) {
        int late = round % rig->ranks, target = (late + 1) % rig->ranks;
        size_t size = round % 2 ? LARGE : SMALL;
        if (rig->me != late) {
            enter_early(rig, late);
            if (rig->me == target)
                rig_holds(rig, memory, size, round, "what a peer put before the barrier");
            continue;
        }
        for (int peer = 0; peer < rig->ranks; peer++)
            if (peer != late)
                rig_hear(rig, peer);
        payload_fill(source, size, round, 0);
        MUST(put(rig->comm, source, size, window, target, 0, UNORDERED, NULL));
        MUST(barrier(rig->comm, BLOCKING, NULL));
    }
}

enum {
    KERNEL_THREADS = 3,
    KERNEL_ROUNDS = 4,
    SLICE = 70000,
};

struct kernel_memory {
    uint64_t signals[KERNEL_THREADS];
    char inbox[KERNEL_THREADS][SLICE], outbox[KERNEL_THREADS][SLICE];
};

struct kernel_thread {
    struct rig *rig;
    ry_queue *queue;
    struct kernel_memory *memory;
    uint32_t window;
    int index, round;
};

#define DEVICE(wanted, call)                                                                       \
    rig_expect(rig, wanted, (ry_result)ry_device_##call, "ry_device_" #call)

static void run_kernel_thread(void *argument)
{
    const struct kernel_thread *thread = argument;
    struct rig *rig = thread->rig;
    struct kernel_memory *memory = thread->memory;
    ry_queue *queue = thread->queue;
    int i = thread->index, peer = !rig->me;
    uint64_t key = 100 * thread->round + 10 * i;
    size_t size = i ? SLICE : WORD, inbox = memory->inbox[i] - (char *)memory;

    payload_fill(memory->outbox[i], size, key + rig->me, 0);
    DEVICE(RY_OK, put(queue, memory->outbox[i], size, thread->window, peer, inbox));
    DEVICE(RY_OK, signal(queue, thread->window, peer, i * WORD, 1));
    DEVICE(RY_OK, wait(queue, &memory->signals[i], thread->round + 1, -1));
    rig_holds(rig, memory->inbox[i], size, key + peer, "what a kernel put before its signal");
    DEVICE(RY_OK, flush(queue, peer, -1));
    payload_fill(memory->outbox[i], size, UNTOUCHED, 0);
    DEVICE(RY_OK, get(queue, memory->outbox[i], size, thread->window, peer, inbox));
    DEVICE(RY_OK, flush(queue, RY_ALL_PEERS, -1));
    rig_holds(rig, memory->outbox[i], size, key + rig->me, "what a kernel got");
}

NATIVE_CASE(kernel_queue)
{
    struct kernel_memory *memory = rig_zeroed(rig, sizeof *memory);
    uint32_t window = rig->ry.window_id(rig_window(rig, memory, sizeof *memory));
    ry_queue *queue;
    MUST(queue_create(rig->context, 4, &queue));
    for (int round = 0; round < KERNEL_ROUNDS; round++) {
        struct kernel_thread arguments[KERNEL_THREADS];
        struct rank_thread *threads[KERNEL_THREADS];
        for (int i = 0; i < KERNEL_THREADS; i++) {
            arguments[i] = (struct kernel_thread){rig, queue, memory, window, i, round};
            threads[i] = rank_thread_start(rig->rank, run_kernel_thread, &arguments[i]);
        }
        for (int i = 0; i < KERNEL_THREADS; i++)
            rank_thread_join(rig->rank, threads[i]);
        DEVICE(RY_OK, barrier(queue, -1));
    }
    DEVICE(RY_TIMED_OUT, wait(queue, memory->signals, KERNEL_ROUNDS + 1, RY_MILLISECONDS(1)));
    ry_device_put(queue, memory, WORD, window, !rig->me, sizeof *memory);
    DEVICE(RY_OUT_OF_RANGE, flush(queue, RY_ALL_PEERS, -1));
    EXPECT(RY_OUT_OF_RANGE, queue_destroy(queue, RY_FOREVER));
    rig_expect_error(rig, "kernel");
}

static const struct rule rules[] = {
    {"SIG-1", RULE_MUST, "a signal follows the puts before it",
     "Whoever sees a signal also sees the payload that it came with, and that communicator's "
     "earlier ordered puts and signals to the same peer, whichever rails they took."},
    {"SIG-2", RULE_MUST, "signals add exactly, and wrap",
     "Adds from many ranks give the exact 64-bit sum. A wait for a threshold works across the "
     "wrap, and takes nothing from the signal."},
    {"SIG-3", RULE_MUST, "a counter counts reusable buffers",
     "A local counter goes up only when the operation's buffer may be used again."},
    {"SIG-4", RULE_MUST, "a barrier flushes, and waits for all",
     "No rank leaves a barrier until every rank has entered it, time after time. Accesses posted "
     "before it are visible after it."},
    {0},
};

static const struct check_case cases[] = {
    {"SIG-1", "signal-against-stripes",
     "Moves a signal across the landing of a striped put, and sees both orders.", signal_race,
     .flags = CASE_SEEDED, .faults = "reorder,delay,eagain,slow-rail"},
    {"SIG-1", "kernel-queue",
     "Puts, signals, waits, gets, flushes and meets from threads that share a short device queue.",
     kernel_queue, STORMY},
    {"SIG-2", "contended-signal", "Three ranks add to one signal until it wraps.", contended_signal,
     STORMY, .ranks = 3, .messages = 200},
    {"SIG-3", "counted-operations", "Overwrites each buffer as soon as it is counted.", counters,
     STORMY},
    {"SIG-4", "repeated-barriers", "Repeats an unordered put and a barrier, with a late rank.",
     barriers, STORMY, .ranks = 3},
    {0},
};

CHECK_TOPIC(.order = 105, .title = "Native API: signals and barriers", .native = true,
            .rules = rules, .cases = cases);
