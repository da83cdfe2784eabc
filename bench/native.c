/* `--with native`: the native API's messages, one-sided access and matching. */
#include "bench/bench.h"
#include "bench/messenger.h"
#include "common/units.h"
#include "harness/native_api.h"

#include <sys/param.h>

enum {
    WORD = 8,
    PUTS_A_FLUSH = 1024,
    FEW = 100,
    MANY = 100 * 1000,
};

_Static_assert((int)MESSENGER_DEPTH == BENCH_DEPTH, "the rows' titles name this depth");

struct native {
    struct messenger messenger; /* first */
    struct rank *rank;
    struct native_api ry;
    ry_context *context;
    ry_comm *comm;
    ry_window *window;
    ry_request *requests[MESSENGER_DEPTH];
    int peer;
    uint32_t put_flags;
    uint64_t words[PUTS_A_FLUSH];
};

#define BLOCKING RY_OPTIONS(.flags = RY_BLOCKING)
#define MUST(call)                                                                                 \
    ((native->ry.call) == RY_OK ? (void)0 : give_up(&native->messenger, native->ry.last_error()))

static void give_up(struct messenger *messenger, const char *why)
{
    rank_fail(((struct native *)messenger)->rank, "every call succeeds, with the right bytes", "%s",
              why);
}

static void transfer(struct messenger *messenger, bool sending, void *data, size_t size)
{
    struct native *native = (struct native *)messenger;
    if (sending)
        MUST(send(native->comm, data, size, native->peer, 0, BLOCKING, NULL));
    else
        MUST(recv(native->comm, data, size, native->peer, 0, BLOCKING, NULL));
    rank_advanced(native->rank);
}

static void post(struct messenger *messenger, bool sending, void *data, size_t size, int slot)
{
    struct native *native = (struct native *)messenger;
    if (sending)
        MUST(send(native->comm, data, size, native->peer, 0, NULL, &native->requests[slot]));
    else
        MUST(recv(native->comm, data, size, native->peer, 0, NULL, &native->requests[slot]));
}

static void wait_all(struct messenger *messenger)
{
    struct native *native = (struct native *)messenger;
    MUST(wait_all(native->comm, native->requests, MESSENGER_DEPTH, RY_FOREVER, NULL));
    for (int slot = 0; slot < MESSENGER_DEPTH; slot++)
        MUST(request_release(native->requests[slot]));
    rank_advanced(native->rank);
}

static uint64_t now_ns(struct messenger *messenger)
{
    return rank_now_ns(((struct native *)messenger)->rank);
}

static void put_words(struct messenger *messenger, uint64_t count, size_t size)
{
    struct native *native = (struct native *)messenger;
    const ry_options options = {.size = sizeof options, .flags = native->put_flags};
    for (uint64_t round = 1; messenger->leads && round <= count; round++) {
        for (size_t i = 0; i < PUTS_A_FLUSH; i++)
            MUST(put(native->comm, &round, size, native->window, native->peer, i * WORD, &options,
                     NULL));
        MUST(flush(native->comm, native->peer, BLOCKING, NULL));
        rank_advanced(native->rank);
    }
    transfer(messenger, messenger->leads, NULL, 0);
    for (size_t i = 0; !messenger->leads && i < PUTS_A_FLUSH; i++) {
        if (native->words[i] != count)
            give_up(messenger, "a word of the window is not the last that was put");
        native->words[i] = 0;
    }
}

static double puts_a_second(struct native *native, uint32_t flags)
{
    native->put_flags = flags;
    return PUTS_A_FLUSH * 1e9 / messenger_time_ns(&native->messenger, put_words, WORD);
}

static void post_many(struct native *native, bool sends, bool backwards, int64_t count,
                      const ry_options *options)
{
    int me = rank_index(native->rank);
    for (int64_t i = 0; i < count; i++) {
        int64_t tag = backwards ? count - i : i + 1;
        if (sends)
            MUST(send(native->comm, NULL, 0, me, tag, options, NULL));
        else
            MUST(recv(native->comm, NULL, 0, tag % 2 ? me : RY_ANY_SOURCE, tag, options, NULL));
    }
}

/* Within one rank, so that no network hides the cost: `count` wait, and are matched last first. */
static double matching_us(struct native *native, int64_t count, bool sends_first)
{
    ry_counter *counter;
    MUST(counter_create(native->context, &counter));
    const ry_options counted = {.size = sizeof counted, .counter = counter};
    uint64_t start = 0, done = 0;
    for (int64_t round = -1; round < MANY / count; round++) { /* the first grows the pools */
        if (round == 0)
            start = monotonic_ns();
        post_many(native, sends_first, false, count, &counted);
        MUST(counter_wait(native->comm, counter, done + sends_first * count, RY_FOREVER));
        MUST(progress(native->comm));
        post_many(native, !sends_first, true, count, &counted);
        MUST(counter_wait(native->comm, counter, done += 2 * count, RY_FOREVER));
        rank_advanced(native->rank);
    }
    MUST(counter_destroy(counter));
    return (double)(monotonic_ns() - start) / MANY / 1e3;
}

static void report(const struct native *native, struct bench_metric metric, double value)
{
    if (native->messenger.leads)
        bench_report(native->rank, &metric, value);
}

static void measure_own_rates(struct native *native)
{
    double ordered = puts_a_second(native, 0), unordered = puts_a_second(native, RY_UNORDERED);
    report(native, (struct bench_metric){"put_rate", "Non-blocking puts, 8 B", BENCH_PER_SECOND},
           ordered);
    report(native,
           (struct bench_metric){"unordered_put_rate", "Unordered puts, 8 B", BENCH_PER_SECOND},
           unordered);
    report(native,
           (struct bench_metric){"unordered_gain", "Unordered over non-blocking puts", BENCH_COUNT},
           unordered / ordered);
    if (rank_is_simulated(native->rank) || !native->messenger.leads)
        return;
    static const struct bench_metric matching[] = {
        {"match_few_posted", "A match among 100 posted receives", BENCH_MICROSECONDS},
        {"match_many_posted", "A match among 100,000 posted receives", BENCH_MICROSECONDS},
        {"match_few_unexpected", "A match among 100 unexpected messages", BENCH_MICROSECONDS},
        {"match_many_unexpected", "A match among 100,000 unexpected messages", BENCH_MICROSECONDS},
    };
    for (size_t i = 0; i < COUNT_OF(matching); i++)
        report(native, matching[i], matching_us(native, i % 2 ? MANY : FEW, i / 2));
}

static void measure(struct native *native, const struct bench_job *job)
{
    const struct bench_options *options = job->options;
    struct messenger *messenger = &native->messenger;
    if (job->tests & BENCH_LATENCY)
        report(native, bench_standard_metric(options, BENCH_LATENCY),
               messenger_half_round_trip_us(messenger, options->small_bytes));
    if (job->tests & BENCH_RATE)
        report(native, bench_standard_metric(options, BENCH_RATE),
               messenger_messages_a_second(messenger, options->small_bytes));
    if (job->tests & BENCH_BANDWIDTH)
        report(native, bench_standard_metric(options, BENCH_BANDWIDTH),
               messenger_messages_a_second(messenger, options->large_bytes) *
                   (double)options->large_bytes / 1e9);
    if (job->tests & BENCH_RATE)
        measure_own_rates(native);
}

static void run(struct rank *rank, void *argument)
{
    const struct bench_job *job = argument;
    size_t size = MESSENGER_DEPTH * MAX(job->options->small_bytes, job->options->large_bytes);
    struct native *native = rank_alloc(rank, RANK_HOST, sizeof *native);
    native->messenger = (struct messenger){
        .leads = rank_index(rank) == 0,
        .sample_ns = rank_is_simulated(rank) ? 0 : job->options->time_ns,
        .memory = rank_alloc(rank, RANK_HOST, size),
        .transfer = transfer,
        .post = post,
        .wait_all = wait_all,
        .now_ns = now_ns,
        .fail = give_up,
    };
    native->rank = rank;
    native->peer = !rank_index(rank);
    native_api_open(rank, &native->ry);
    ry_context_options options = native_context_options(rank);
    options.flags = RY_CONTEXT_HOST_ONLY;
    ry_memory *heap;
    MUST(context_create(&options, &native->context));
    MUST(comm_create(native->context, &native->comm));
    MUST(memory_register(native->context, native->messenger.memory, size, &heap));
    MUST(window_create(native->comm, native->words, sizeof native->words, RY_FOREVER,
                       &native->window));
    if (!rank_is_simulated(rank))
        messenger_take_a_cpu(&native->messenger);
    measure(native, job);
    MUST(barrier(native->comm, BLOCKING, NULL));
    MUST(context_destroy(native->context));
}

static bool take_turn(struct bench_sheet *sheet, struct bench_subject *subject, struct error *error)
{
    return bench_run_ranks(sheet, subject, subject->tests, run, error);
}

static bool add_native(struct bench_sheet *sheet, const char *argument, struct error *error)
{
    if (argument)
        return error_set(error, "--with native takes no value");
    struct bench_subject *subject = bench_add_subject(sheet, "Railyard native API", error);
    if (!subject)
        return false;
    subject->tests &= BENCH_LATENCY | BENCH_RATE | BENCH_BANDWIDTH;
    subject->measure = take_turn;
    return true;
}

BENCH_EXTRA("native", add_native);
