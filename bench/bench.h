/*
 * Benchmarks. Subjects take turns, round after round, so that a change in the machine's mood
 * touches them all; each turn yields samples of some metrics, and a sheet collects them.
 *
 * A subject with a driver gets the standard tests. One with its own `measure` reports what it
 * likes.
 */
#ifndef RAILYARD_BENCH_BENCH_H
#define RAILYARD_BENCH_BENCH_H

#include "harness/plugin.h"
#include "harness/world.h"

enum {
    BENCH_MAX_SUBJECTS = 16,
    BENCH_MAX_METRICS = 80,
    BENCH_MAX_ROUNDS = 200,
    BENCH_MAX_SETTINGS = 16,
    BENCH_MAX_PROBLEMS = 64,
    BENCH_DEPTH = 8, /* messages in flight, as NCCL keeps */
    BENCH_HANDLE_BYTES = NCCL_NET_HANDLE_MAXSIZE,
};

enum bench_test {
    BENCH_LATENCY = 1 << 0,
    BENCH_RATE = 1 << 1,
    BENCH_BANDWIDTH = 1 << 2,
    BENCH_SWEEP = 1 << 3,
    BENCH_CONNECT = 1 << 4,
    BENCH_IDLE = 1 << 5,
    BENCH_INSTRUCTIONS = 1 << 6,
    BENCH_ALL_TESTS = (1 << 7) - 1,
};

struct bench_options {
    struct world_options world;
    unsigned tests;
    uint64_t rounds;
    uint64_t time_ns; /* for one sample, live */
    uint64_t small_bytes, large_bytes;
    uint64_t idle_connections;
    uint64_t device;
};

enum bench_unit {
    BENCH_MICROSECONDS,
    BENCH_PER_SECOND,
    BENCH_GIGABYTES_PER_SECOND,
    BENCH_BYTES,
    BENCH_COUNT,
    BENCH_FRACTION,
};

struct bench_metric {
    char key[48]; /* in JSON; samples with one key are compared */
    char title[96];
    enum bench_unit unit;
};

struct bench_subject;
struct bench_sheet;

/* One-way channels between two ranks. A call that cannot go on uses rank_fail. */
struct bench_driver {
    void *(*open)(struct rank *rank, const struct bench_subject *subject,
                  const struct bench_options *options);
    /* A receiver writes the handle, and a sender gets a copy. Neither waits for the other. */
    void *(*channel_open)(void *driver, bool sending, void *handle);
    bool (*channel_ready)(void *channel); /* polled until true */
    void (*channel_attach)(void *channel, void *memory, size_t size);
    /* At most BENCH_DEPTH transfers, in order, each in a slot. False means "try again". */
    bool (*post)(void *channel, int slot, void *data, size_t size);
    bool (*test)(void *channel, int slot);
    void (*channel_close)(void *channel);
};

struct bench_subject {
    char name[160];
    const char *settings[BENCH_MAX_SETTINGS + 1]; /* NAME=VALUE, for its ranks */
    unsigned tests;                               /* that it can take, and has not failed */
    struct plugin_file plugin;                    /* for bench_plugin_driver */
    int version;
    const struct bench_driver *driver;
    /* One turn, in the parent. NULL means the standard tests. False if nothing can be run. */
    bool (*measure)(struct bench_sheet *sheet, struct bench_subject *subject, struct error *error);
    const void *data; /* for its driver or `measure` */
};

struct bench_row {
    double samples[BENCH_MAX_ROUNDS]; /* by round; NAN where there is none */
};

struct bench_problem {
    const struct bench_subject *subject;
    struct world_outcome outcome;
};

struct bench_sheet {
    struct bench_options options;
    struct bench_subject subjects[BENCH_MAX_SUBJECTS];
    struct bench_metric metrics[BENCH_MAX_METRICS];
    struct bench_row rows[BENCH_MAX_METRICS][BENCH_MAX_SUBJECTS];
    struct bench_problem problems[BENCH_MAX_PROBLEMS];
    int subject_count, metric_count, problem_count;
    int round;
    char fabric[160]; /* what the simulator chose */
};

/* Subjects that `--with NAME` adds. A file in bench/ offers them with BENCH_EXTRA. */
struct bench_extra {
    const char *name;
    /* `argument` is what follows "NAME=", or NULL. */
    bool (*add)(struct bench_sheet *sheet, const char *argument, struct error *error);
    struct bench_extra *next;
};

extern struct bench_extra *bench_extras;

#define BENCH_EXTRA(extra_name, add_function)                                                      \
    __attribute__((constructor)) static void offer_##add_function(void)                            \
    {                                                                                              \
        static struct bench_extra extra = {extra_name, add_function, NULL};                        \
        extra.next = bench_extras;                                                                 \
        bench_extras = &extra;                                                                     \
    }                                                                                              \
    _Static_assert(true, "takes the semicolon")

/* sheet.c */

struct bench_sheet *bench_sheet_create(const struct bench_options *options);
void bench_sheet_destroy(struct bench_sheet *sheet);
/* Cleared but for its name and `tests`. NULL when the sheet is full. */
struct bench_subject *bench_add_subject(struct bench_sheet *sheet, const char *name,
                                        struct error *error);
bool bench_run(struct bench_sheet *sheet, struct error *error);

/* In the parent: this round's sample. */
void bench_record(struct bench_sheet *sheet, const struct bench_subject *subject,
                  const struct bench_metric *metric, double value);
/* In a rank of bench_run_ranks: the same. */
void bench_report(struct rank *rank, const struct bench_metric *metric, double value);

struct bench_job {
    const struct bench_options *options;
    const struct bench_subject *subject;
    unsigned tests;
};

/* Runs `function` on two ranks with a struct bench_job, and records what they report. A run that
 * does not pass becomes a problem, and the test named by rank_label, or else every test, leaves
 * the subject's list. */
bool bench_run_ranks(struct bench_sheet *sheet, struct bench_subject *subject, unsigned tests,
                     world_function *function, struct error *error);

/* "latency" and so on; NULL for what is not one test. */
const char *bench_test_name(unsigned test);

struct bench_summary {
    int count;
    double median, least, most;
    int baseline; /* the first subject with this metric */
    double ratio; /* the baseline's value over this one, the median of the rounds; or NAN */
};

struct bench_summary bench_summarise(const struct bench_sheet *sheet, int metric, int subject);

/* tests.c */

/* The metric that a standard test yields: latency, rate or bandwidth. */
struct bench_metric bench_standard_metric(const struct bench_options *options,
                                          enum bench_test test);
bool bench_measure_standard(struct bench_sheet *sheet, struct bench_subject *subject,
                            struct error *error);

/* plugin_driver.c */

extern const struct bench_driver bench_plugin_driver;

/* NULL means ours. A version of 0 means the newest. */
struct bench_subject *bench_add_plugin(struct bench_sheet *sheet, const char *path, int version,
                                       struct error *error);

#endif
