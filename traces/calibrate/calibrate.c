#include "traces/calibrate/calibrate.h"

#include "traces/calibrate/choices.h"
#include "traces/calibrate/fit.h"
#include "traces/replay/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define ALIKE_SHARE 0.75

enum {
    MOST_FITTED = 192, /* of one run: more distinct operations add time, and no knowledge */
    FEW_POINTS = 4,
};

static int by_size(const void *left, const void *right)
{
    const struct shape *a = ((const struct calibration_point *)left)->shape;
    const struct shape *b = ((const struct calibration_point *)right)->shape;
    if (a->op != b->op)
        return a->op < b->op ? -1 : 1;
    return a->bytes != b->bytes ? (a->bytes > b->bytes) - (a->bytes < b->bytes) : (a > b) - (a < b);
}

/* A sweep in even steps has most of its sizes in the last few doublings, and they must not outvote
 * the others. */
static bool are_alike(const struct calibration_point *smaller,
                      const struct calibration_point *larger)
{
    return smaller->shape->op == larger->shape->op && smaller->shape->comm == larger->shape->comm &&
           smaller->shape->bytes > ALIKE_SHARE * larger->shape->bytes;
}

static void add_points(struct calibration *calibration, const struct job *job, bool hold_out)
{
    size_t first = calibration->point_count;
    for (size_t i = 0; i < job->shape_count; i++)
        if (job->measured[i].count)
            *PUSH(calibration->points, calibration->point_count) = (struct calibration_point){
                job, &job->shapes[i], job->measured[i].total_ns / job->measured[i].count};
    struct calibration_point *points = calibration->points + first, *kept = NULL;
    size_t count = calibration->point_count - first, distinct = 0;
    qsort(points, count, sizeof *points, by_size);
    for (size_t i = count; i-- > 0;) {
        struct calibration_point *point = &points[i];
        point->held_out = kept && are_alike(point, kept);
        kept = point->held_out ? kept : point;
        distinct += !point->held_out;
    }
    size_t stride = distinct / MOST_FITTED + 1;
    if (stride == 1 && hold_out && distinct >= CALIBRATE_LEAST_TO_HOLD_OUT)
        stride = 2;
    for (size_t i = count, seen = 0; i-- > 0;)
        points[i].held_out = points[i].held_out || seen++ % stride != 0;
}

/* Three digits are all that the measurements support. */
static void round_figures(struct platform *platform)
{
    for (int i = 0; i < FIT_FIGURES; i++) {
        double value = figure_value(platform, i);
        double unit = value > 0 ? pow(10, floor(log10(value)) - 2) : 1;
        *figure_in(platform, i) = round(value / unit) * unit;
    }
}

static void note_sweep(struct platform *platform, const struct calibration_point *point)
{
    struct platform_sweep own = {.nodes = point->nodes,
                                 .ranks_per_node = howmany(point->ranks, point->nodes),
                                 .least_bytes = point->shape->bytes};
    snprintf(own.op, sizeof own.op, "%s", trace_op_name(point->shape->op));
    struct platform_sweep *sweep = platform->fitted_to, *end = sweep + platform->sweep_count;
    while (sweep < end &&
           (sweep->nodes != own.nodes || sweep->ranks_per_node != own.ranks_per_node ||
            strcmp(sweep->op, own.op) != 0))
        sweep++;
    if (sweep == platform->fitted_to + PLATFORM_MAX_SWEEPS)
        return;
    if (sweep == end)
        platform->fitted_to[platform->sweep_count++] = own;
    sweep->least_bytes = MIN(sweep->least_bytes, point->shape->bytes);
    sweep->most_bytes = MAX(sweep->most_bytes, point->shape->bytes);
}

static void estimate_points(struct calibration *calibration)
{
    struct fit fit;
    struct table ratios = TABLE_OF(double);
    struct speeds speeds = speeds_of(&calibration->platform);
    fit_open(&fit, calibration, &calibration->platform);
    for (size_t i = 0; i < calibration->point_count; i++) {
        struct calibration_point *point = &calibration->points[i];
        point->nodes = fit.traffic[i].site->graph.node_count;
        point->ranks = fit.traffic[i].site->graph.size;
        point->schedule = fit.traffic[i].schedule;
        point->estimate = quick_estimate(&fit.traffic[i], &speeds, timing_of(point->job), &ratios);
        note_sweep(&calibration->platform, point);
    }
    fit_close(&fit);
    table_free(&ratios);
}

/* As a factor either way. A regime with few sizes has shown little, and gets a usual figure. */
static double four_in_five(const struct calibration *calibration, enum regime regime)
{
    static const double usual[REGIMES] = {0.3, 0.3, 0.1};
    double *errors = store_zeroed(calibration->point_count, sizeof *errors);
    size_t count = 0;
    for (size_t i = 0; i < calibration->point_count; i++)
        if (regime_of(calibration->points[i].estimate) == regime)
            errors[count++] = expm1(fabs(log1p(point_error(&calibration->points[i]))));
    median_of(errors, count);
    double error = count ? errors[count * 4 / 5] : 0;
    free(errors);
    return ceil(1000 * MIN(count < FEW_POINTS ? MAX(error, usual[regime]) : error, 1000)) / 1000;
}

static double median_error(const struct calibration *calibration, bool held_out)
{
    double *errors = store_zeroed(calibration->point_count, sizeof *errors);
    size_t count = 0;
    for (size_t i = 0; i < calibration->point_count; i++)
        if (calibration->points[i].held_out == held_out)
            errors[count++] = fabs(point_error(&calibration->points[i]));
    double median = median_of(errors, count);
    free(errors);
    return median;
}

void calibration_judge(struct calibration *calibration)
{
    calibration->fitted_error = median_error(calibration, false);
    calibration->held_out_error = median_error(calibration, true);
    calibration->worst_error = 0;
    for (size_t i = 0; i < calibration->point_count; i++)
        calibration->worst_error =
            fmax(calibration->worst_error, fabs(point_error(&calibration->points[i])));
}

void calibrate(const struct runs *runs, const struct platform *base, bool guessed, bool hold_out,
               struct calibration *calibration)
{
    *calibration = (struct calibration){.platform = *base, .guessed = guessed};
    for (size_t i = 0; i < runs->count; i++)
        add_points(calibration, &runs->jobs[i], hold_out && runs->count == 1);
    start_take_from_runs(&calibration->platform, runs);
    choices_search(calibration);
    round_figures(&calibration->platform);
    estimate_points(calibration);
    calibration->platform.fit_error_small = four_in_five(calibration, REGIME_SMALL);
    calibration->platform.fit_error_middle = four_in_five(calibration, REGIME_MIDDLE);
    calibration->platform.fit_error_large = four_in_five(calibration, REGIME_LARGE);
    calibration_judge(calibration);
}

void calibration_free(struct calibration *calibration)
{
    free(calibration->points);
}
