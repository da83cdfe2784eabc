#include "bench/bench.h"

#include "common/quantile.h"
#include "common/terminal.h"
#include "common/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct reported_sample {
    struct bench_metric metric;
    double value;
};

struct bench_extra *bench_extras;

struct bench_sheet *bench_sheet_create(const struct bench_options *options)
{
    struct bench_sheet *sheet = calloc(1, sizeof *sheet);
    if (sheet)
        sheet->options = *options;
    return sheet;
}

void bench_sheet_destroy(struct bench_sheet *sheet)
{
    for (int i = 0; i < sheet->problem_count; i++)
        world_outcome_free(&sheet->problems[i].outcome);
    free(sheet);
}

struct bench_subject *bench_add_subject(struct bench_sheet *sheet, const char *name,
                                        struct error *error)
{
    if (sheet->subject_count == BENCH_MAX_SUBJECTS) {
        error_set(error, "at most %d subjects fit in one run", BENCH_MAX_SUBJECTS);
        return NULL;
    }
    struct bench_subject *subject = &sheet->subjects[sheet->subject_count++];
    snprintf(subject->name, sizeof subject->name, "%s", name);
    subject->tests = sheet->options.tests;
    return subject;
}

const char *bench_test_name(unsigned test)
{
    static const char *const names[] = {"latency", "rate", "bandwidth",   "sweep",
                                        "connect", "idle", "instructions"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (test == 1U << i)
            return names[i];
    return NULL;
}

void bench_record(struct bench_sheet *sheet, const struct bench_subject *subject,
                  const struct bench_metric *metric, double value)
{
    int index = 0;
    while (index < sheet->metric_count && strcmp(sheet->metrics[index].key, metric->key) != 0)
        index++;
    if (index == BENCH_MAX_METRICS || !isfinite(value))
        return;
    if (index == sheet->metric_count) {
        sheet->metrics[sheet->metric_count++] = *metric;
        for (int row = 0; row < BENCH_MAX_SUBJECTS; row++)
            for (int round = 0; round < BENCH_MAX_ROUNDS; round++)
                sheet->rows[index][row].samples[round] = NAN;
    }
    sheet->rows[index][subject - sheet->subjects].samples[sheet->round] = value;
}

void bench_report(struct rank *rank, const struct bench_metric *metric, double value)
{
    rank_result(rank, &(struct reported_sample){*metric, value}, sizeof(struct reported_sample));
}

static void note_fabric(struct bench_sheet *sheet, const struct world_outcome *outcome)
{
    const char *platform = world_outcome_setting(outcome, "platform");
    const char *profile = world_outcome_setting(outcome, "profile");
    struct world_library library = world_outcome_library(outcome);
    if (platform && *library.text)
        snprintf(sheet->fabric, sizeof sheet->fabric, "%s%s", platform, library.text);
    else if (platform && profile)
        snprintf(sheet->fabric, sizeof sheet->fabric, "%s, %s", platform, profile);
}

static unsigned tests_to_blame(const struct world_outcome *outcome)
{
    for (unsigned test = 1; bench_test_name(test); test <<= 1)
        if (strcmp(bench_test_name(test), outcome->label) == 0)
            return test;
    return BENCH_ALL_TESTS;
}

bool bench_run_ranks(struct bench_sheet *sheet, struct bench_subject *subject, unsigned tests,
                     world_function *function, struct error *error)
{
    struct world_options world = sheet->options.world;
    world.ranks = 2;
    world.interface = plugin_interface(&subject->plugin, world.net);
    world.environment = subject->settings;
    world.seed += sheet->round;
    struct bench_job job = {&sheet->options, subject, tests};
    struct world_outcome outcome;
    if (!world_run(&world, function, &job, &outcome, error))
        return false;

    note_fabric(sheet, &outcome);
    for (int rank = 0; rank < outcome.ranks; rank++) {
        const struct reported_sample *reports = outcome.results[rank].data;
        for (size_t i = 0; i < outcome.results[rank].size / sizeof *reports; i++)
            bench_record(sheet, subject, &reports[i].metric, reports[i].value);
    }
    if (outcome.verdict != WORLD_PASSED)
        subject->tests &= ~tests_to_blame(&outcome);
    if (outcome.verdict != WORLD_PASSED && sheet->problem_count < BENCH_MAX_PROBLEMS)
        sheet->problems[sheet->problem_count++] = (struct bench_problem){subject, outcome};
    else
        world_outcome_free(&outcome);
    return true;
}

bool bench_run(struct bench_sheet *sheet, struct error *error)
{
    int count = sheet->subject_count, rounds = (int)sheet->options.rounds;
    bool runnable = true;
    for (int turn = 0; runnable && turn < rounds * count; turn++) {
        /* The order rotates, so that nobody always follows the same subject. */
        sheet->round = turn / count;
        struct bench_subject *subject = &sheet->subjects[(turn + sheet->round) % count];
        progress_show(turn, (uint64_t)rounds * count, "%s", subject->name);
        if (subject->tests)
            runnable = (subject->measure ? subject->measure
                                         : bench_measure_standard)(sheet, subject, error);
    }
    progress_clear();
    return runnable;
}

/* Moves the finite values to the front, and counts them. */
static int keep_finite(double *values, int count)
{
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (isfinite(values[i]))
            values[kept++] = values[i];
    return kept;
}

struct bench_summary bench_summarise(const struct bench_sheet *sheet, int metric, int subject)
{
    const struct bench_row *rows = sheet->rows[metric];
    int rounds = (int)sheet->options.rounds;
    struct bench_summary summary = {.ratio = NAN};
    struct bench_row row = rows[0];
    while (summary.baseline < subject && keep_finite(row.samples, rounds) == 0)
        row = rows[++summary.baseline];

    for (int round = 0; round < rounds; round++)
        row.samples[round] = rows[summary.baseline].samples[round] / rows[subject].samples[round];
    if (summary.baseline != subject)
        summary.ratio = median_of(row.samples, keep_finite(row.samples, rounds));

    row = rows[subject];
    summary.count = keep_finite(row.samples, rounds);
    summary.median = median_of(row.samples, summary.count);
    summary.least = row.samples[0];
    summary.most = row.samples[summary.count ? summary.count - 1 : 0];
    return summary;
}
