/* The standard tests. */
#include "bench/counts.h"
#include "bench/instructions.h"
#include "bench/pair.h"
#include "common/descriptors.h"
#include "common/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define IDLE_SET_UP_LIMIT_NS (5 * SECOND)

enum {
    /* The simulator needs no long sample, and its counts must not depend on a calibration. */
    SIMULATED_MESSAGES = 256,
    SIMULATED_CONNECTIONS = 8,
    MAX_MESSAGES = 1 << 28,
    STEPPED_MESSAGES = 32, /* a step takes microseconds */
    MAX_CYCLES = 200,
    IDLE_BATCH = 25,
    SWEEP_FIRST = 256,
    SWEEP_FACTOR = 4,
};

/* Warms up with ever longer runs, and from the last finds how many fill a sample's time. */
static uint64_t calibrate(struct bench_pair *pair, pair_work *work, size_t size, uint64_t most)
{
    if (rank_is_simulated(pair->rank)) {
        work(pair, 2 * (uint64_t)BENCH_DEPTH, size);
        return most == MAX_MESSAGES ? SIMULATED_MESSAGES : SIMULATED_CONNECTIONS;
    }
    uint64_t wanted = pair->options->time_ns, count = 1, spent;
    work(pair, 1, size); /* the first of a size may open what the others use */
    while ((spent = bench_pair_agree(pair, work(pair, count, size))) < wanted / 8 && count < most)
        count = MIN(2 * count, most);
    double fitting = (double)count * (double)wanted / (double)MAX(spent, 1);
    uint64_t least = most == MAX_MESSAGES ? 2 * BENCH_DEPTH : 1;
    return MAX((uint64_t)MIN(fitting, (double)most), least);
}

static double nanoseconds_each(struct bench_pair *pair, pair_work *work, size_t size, uint64_t most)
{
    uint64_t count = calibrate(pair, work, size, most);
    return (double)work(pair, count, size) / (double)count;
}

static void report(struct bench_pair *pair, struct bench_metric metric, double value)
{
    if (pair->leads)
        bench_report(pair->rank, &metric, value);
}

struct bench_metric bench_standard_metric(const struct bench_options *options, enum bench_test test)
{
    struct bench_metric metric = {.unit = test == BENCH_LATENCY ? BENCH_MICROSECONDS
                                          : test == BENCH_RATE  ? BENCH_PER_SECOND
                                                                : BENCH_GIGABYTES_PER_SECOND};
    uint64_t size = test == BENCH_BANDWIDTH ? options->large_bytes : options->small_bytes;
    snprintf(metric.key, sizeof metric.key, "%s", bench_test_name(test));
    snprintf(metric.title, sizeof metric.title, "%s, %s",
             test == BENCH_LATENCY ? "Half round trip"
             : test == BENCH_RATE  ? "Message rate with 8 in flight"
                                   : "Bandwidth with 8 in flight",
             size_text(size).text);
    return metric;
}

static double half_round_trip_us(struct bench_pair *pair)
{
    return nanoseconds_each(pair, pair_ping_pong, pair->options->small_bytes, MAX_MESSAGES) / 2e3;
}

static void run_test(struct bench_pair *pair, enum bench_test test)
{
    const struct bench_options *options = pair->options;
    struct bench_metric metric = bench_standard_metric(options, test);
    size_t size = test == BENCH_BANDWIDTH ? options->large_bytes : options->small_bytes;
    if (test == BENCH_LATENCY) {
        report(pair, metric, half_round_trip_us(pair));
    } else {
        uint64_t count = calibrate(pair, pair_stream, size, MAX_MESSAGES);
        struct counts before = counts_read(pair);
        double each_ns = (double)pair_stream(pair, count, size) / (double)count;
        report(pair, metric, (test == BENCH_RATE ? (double)SECOND : (double)size) / each_ns);
        if (rank_is_simulated(pair->rank))
            counts_report(pair, test, &before, count, size, each_ns);
    }
}

static void sweep_test(struct bench_pair *pair, enum bench_test test)
{
    struct bench_options at = *pair->options;
    for (size_t size = SWEEP_FIRST; size <= pair->options->large_bytes; size *= SWEEP_FACTOR) {
        at.small_bytes = at.large_bytes = size;
        struct bench_metric metric = bench_standard_metric(&at, test);
        snprintf(metric.key, sizeof metric.key, "%s_%zu", bench_test_name(test), size);
        bool streams = test == BENCH_BANDWIDTH;
        double each_ns =
            nanoseconds_each(pair, streams ? pair_stream : pair_ping_pong, size, MAX_MESSAGES);
        report(pair, metric, streams ? (double)size / each_ns : each_ns / 2e3);
    }
}

static void run_sweep(struct rank *rank, void *argument)
{
    struct bench_pair pair;
    bench_pair_open(&pair, rank, argument, ((struct bench_job *)argument)->options->large_bytes);
    rank_label(rank, bench_test_name(BENCH_SWEEP));
    bench_pair_connect(&pair);
    sweep_test(&pair, BENCH_LATENCY);
    sweep_test(&pair, BENCH_BANDWIDTH);
}

static void run_tests(struct rank *rank, void *argument)
{
    const struct bench_job *job = argument;
    const struct bench_options *options = job->options;
    struct bench_pair pair;
    bench_pair_open(
        &pair, rank, job,
        MAX(options->small_bytes, job->tests & BENCH_BANDWIDTH ? options->large_bytes : 0));
    bench_pair_connect(&pair);
    for (unsigned test = 1; test <= job->tests; test <<= 1) {
        if (!(test & job->tests))
            continue;
        rank_barrier(rank);
        rank_label(rank, bench_test_name(test));
        run_test(&pair, test);
    }
}

static double cycle_us(struct bench_pair *pair)
{
    return nanoseconds_each(pair, pair_cycle_connections, pair->options->small_bytes, MAX_CYCLES) /
           1e3;
}

/* Some plugins set much up for their first connection, and drop it with their last. */
static void run_connect_test(struct rank *rank, void *argument)
{
    static const struct bench_metric alone = {"connect", "Connect, one message, close",
                                              BENCH_MICROSECONDS};
    static const struct bench_metric beside = {
        "connect_beside", "The same, beside an open connection to that peer", BENCH_MICROSECONDS};
    struct bench_pair pair;
    bench_pair_open(&pair, rank, argument, ((struct bench_job *)argument)->options->small_bytes);
    rank_label(rank, bench_test_name(BENCH_CONNECT));
    report(&pair, alone, cycle_us(&pair));
    bench_pair_connect(&pair);
    report(&pair, beside, cycle_us(&pair));
}

static void count_instructions(struct bench_pair *pair, const char *key, size_t size)
{
    const struct bench_driver *plain = pair->driver;
    calibrate(pair, pair_stream, size, MAX_MESSAGES);
    pair->driver = instructions_counted(plain);
    if (!pair->driver)
        rank_skip(pair->rank, "instructions are counted on x86-64 only");
    uint64_t before = bench_pair_agree(pair, instructions_so_far());
    pair_stream(pair, STEPPED_MESSAGES, size);
    rank_barrier(pair->rank);
    pair->driver = plain;

    struct bench_metric metric = {.unit = BENCH_COUNT};
    snprintf(metric.key, sizeof metric.key, "%s", key);
    snprintf(metric.title, sizeof metric.title,
             "Instructions above the provider for a message of %s, both ends",
             size_text(size).text);
    report(pair, metric, (double)(instructions_so_far() - before) / STEPPED_MESSAGES);
}

static void run_instruction_test(struct rank *rank, void *argument)
{
    const struct bench_options *options = ((struct bench_job *)argument)->options;
    struct bench_pair pair;
    bench_pair_open(&pair, rank, argument, MAX(options->small_bytes, options->large_bytes));
    rank_label(rank, bench_test_name(BENCH_INSTRUCTIONS));
    bench_pair_connect(&pair);
    count_instructions(&pair, "rate_instructions", options->small_bytes);
    count_instructions(&pair, "bandwidth_instructions", options->large_bytes);
}

static double resident_bytes(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    const char *second_field = file && fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    if (file)
        fclose(file);
    return second_field ? strtod(second_field, NULL) * getpagesize() : 0;
}

static void add_idle_connections(struct bench_pair *pair)
{
    uint64_t wanted = pair->options->idle_connections, spent = 0;
    for (uint64_t made = 0; made < wanted; made += IDLE_BATCH) {
        if (bench_pair_agree(pair, spent) > IDLE_SET_UP_LIMIT_NS)
            rank_skip(pair->rank, "it made only %" PRIu64 " of %" PRIu64 " connections in %s", made,
                      wanted, duration_text(IDLE_SET_UP_LIMIT_NS).text);
        spent += pair_add_connections(pair, MIN(wanted - made, IDLE_BATCH), sizeof(uint64_t));
    }
}

static double on_the_costlier_side(struct bench_pair *pair, double growth)
{
    double theirs = bench_pair_swap(pair, growth);
    return MAX(growth, theirs) / (double)pair->options->idle_connections;
}

/* In processes of its own, so that no earlier test has left memory to reuse. */
static void run_idle_test(struct rank *rank, void *argument)
{
    struct bench_pair pair;
    bench_pair_open(&pair, rank, argument, ((struct bench_job *)argument)->options->small_bytes);
    rank_label(rank, bench_test_name(BENCH_IDLE));
    bench_pair_connect(&pair);
    double alone = half_round_trip_us(&pair);
    double memory = resident_bytes(), descriptors = count_descriptors();
    add_idle_connections(&pair);
    memory = on_the_costlier_side(&pair, resident_bytes() - memory);
    descriptors = on_the_costlier_side(&pair, count_descriptors() - descriptors);
    double crowded = half_round_trip_us(&pair);

    struct bench_metric latency = {"idle_latency", .unit = BENCH_MICROSECONDS};
    snprintf(latency.title, sizeof latency.title,
             "Half round trip beside %" PRIu64 " idle connections", pair.options->idle_connections);
    report(&pair, latency, crowded);
    report(
        &pair,
        (struct bench_metric){"idle_slowdown", "The same, over the time without them", BENCH_COUNT},
        crowded / alone);
    report(
        &pair,
        (struct bench_metric){"idle_memory", "Resident memory of an idle connection", BENCH_BYTES},
        memory);
    report(
        &pair,
        (struct bench_metric){"idle_descriptors", "Descriptors of an idle connection", BENCH_COUNT},
        descriptors);
}

bool bench_measure_standard(struct bench_sheet *sheet, struct bench_subject *subject,
                            struct error *error)
{
    static const struct {
        unsigned tests;
        world_function *function;
    } runs[] = {
        {BENCH_LATENCY | BENCH_RATE | BENCH_BANDWIDTH, run_tests},
        {BENCH_SWEEP, run_sweep},
        {BENCH_CONNECT, run_connect_test},
        {BENCH_IDLE, run_idle_test},
        {BENCH_INSTRUCTIONS, run_instruction_test},
    };
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        unsigned tests = subject->tests & runs[i].tests;
        if (tests && !bench_run_ranks(sheet, subject, tests, runs[i].function, error))
            return false;
    }
    return true;
}
